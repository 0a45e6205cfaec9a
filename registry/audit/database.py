"""The connection to the log's database. Its password gets no further than this module."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy
from sqlalchemy import URL, Connection, event, exc, text, update

from sealmark.core.errors import first_line
from sealmark.core.io.files import set_aside, writing
from sealmark.registry.audit import schema
from sealmark.registry.audit.errors import RECOVER, AuditError, LostDatabase

T = TypeVar("T")
_VERSION_TABLE = "sealmark_schema"
_PATIENCE_SECONDS = 60
_DAMAGE = "SQLITE_CORRUPT", "SQLITE_NOTADB"


def parse_url(given: str) -> URL:
    """With the driver spelt out, and a SQLite path made absolute."""
    try:
        url = sqlalchemy.make_url(given)
    except (exc.ArgumentError, ValueError):
        url = None
    if url is None or given.count("@") > 1:  # part of the password would be read as the host
        raise AuditError(
            "the database URL is malformed; write sqlite:///FILE or "
            "postgresql://USER:PASSWORD@HOST/NAME, with %40 for an @ in the password"
        )
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        return URL.create("sqlite", database=str(Path(str(url.database)).expanduser().absolute()))
    raise AuditError("the log needs a SQLite file or PostgreSQL; give a URL of either")


def absolute_url(given: str | None) -> str | None:
    """As it is stored, with any password."""
    return parse_url(given).render_as_string(hide_password=False) if given else None


class Database:
    def __init__(self, url: URL) -> None:
        self.name = URL.create(url.drivername, url.username, None, url.host, url.port, url.database)
        passwords = [url.password, *url.normalized_query.get("password", ())]
        self._passwords = [str(password) for password in passwords if password]
        self.file = Path(url.database or "") if url.drivername == "sqlite" else None
        self._inode: int | None = None
        options: dict[str, Any] = {"connect_args": {"timeout": _PATIENCE_SECONDS}}
        if not self.file:
            patience = {"connect_timeout": url.query.get("connect_timeout", 10)}
            options = {"connect_args": patience, "isolation_level": "READ COMMITTED"}
        try:
            self.engine = sqlalchemy.create_engine(
                url, pool_pre_ping=not self.file, hide_parameters=True, **options
            )
        except ImportError:
            raise AuditError(
                "PostgreSQL needs its driver; install Sealmark with the extra `postgresql`"
            ) from None
        event.listen(self.engine, "connect", self._prepare)
        if self.file:  # the driver would leave schema changes outside the transaction
            event.listen(self.engine, "begin", lambda link: link.exec_driver_sql("BEGIN"))

    def run(self, work: Callable[[Connection], T]) -> T:
        """Do `work` in one transaction, committed by the time this returns."""
        if self.file:
            self._follow_file(self.file)
        try:
            with self.engine.begin() as connection:
                return work(connection)
        except exc.SQLAlchemyError as error:
            cause = getattr(error, "orig", None) or error
            reason = first_line(cause)
            if getattr(cause, "sqlite_errorname", None) in _DAMAGE or "no such table" in reason:
                raise LostDatabase(f"the audit log {self.file} is damaged; {RECOVER}") from None
        for password in self._passwords:
            reason = reason.replace(password, "***")
        # Raised out here, so that no chained error holds the password.
        raise AuditError(
            f"the audit log at {self.file or self.name} failed ({reason}); "
            "check that it is reachable and has space, then try again"
        )

    def migrate(self, create: bool = False) -> None:
        """Bring the schema up to date. Unless `create`, there must be one already."""
        revision = self.run(_revision)
        if revision is None and not create:
            raise LostDatabase(f"there is no audit log in {self.file or self.name}; {RECOVER}")
        if revision != schema.REVISION:
            self.run(partial(_upgrade, exists=revision is not None))

    def close(self) -> None:
        self.engine.dispose()
        self._inode = None

    def start_file(self) -> None:
        """Give a SQLite log an empty file, and keep any that was there under another name."""
        if self.file:
            self.close()
            for path in (self.file, self.file.with_name(f"{self.file.name}-journal")):
                if path.exists() and path.stat().st_size:
                    set_aside(path)
            with writing(self.file):
                self.file.touch(0o600)

    def _follow_file(self, file: Path) -> None:
        """A connection stays with its file, even when another has taken that file's name."""
        try:
            inode = file.stat().st_ino
        except OSError:  # connecting would start an empty one
            raise LostDatabase(f"the audit log {file} is missing; {RECOVER}") from None
        if self._inode not in (None, inode):
            self.close()
            self._inode = inode
            self.migrate()
        self._inode = inode

    def _prepare(self, link: Any, _: object) -> None:
        if self.file:
            link.isolation_level = None
            link.execute("PRAGMA synchronous = EXTRA")  # a commit must outlast a power cut
            link.execute("PRAGMA secure_delete = ON")  # an erased owner must leave the file
        else:
            link.execute("SET synchronous_commit = on")
            link.execute(f"SET lock_timeout = '{_PATIENCE_SECONDS}s'")
            link.commit()


def _revision(connection: Connection) -> str | None:
    if not sqlalchemy.inspect(connection).has_table(_VERSION_TABLE):
        return None
    revision: str | None = connection.scalar(text(f"SELECT version_num FROM {_VERSION_TABLE}"))
    return revision


def _upgrade(connection: Connection, exists: bool) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    if exists:  # a write takes the writers' lock, so processes that start together take turns
        connection.execute(update(schema.head).values(size=schema.head.c.size))
    config = Config(attributes={"connection": connection, "version_table": _VERSION_TABLE})
    config.set_main_option("script_location", f"{__package__}:migrations")
    try:
        command.upgrade(config, "head")
    except CommandError:
        raise AuditError("the audit log's schema is too new; upgrade Sealmark") from None
