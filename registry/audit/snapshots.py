"""Copies the log into a SQLite file for a backup, and from there into any database."""

from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from sqlalchemy import URL, Connection, delete, insert

from sealmark.core.errors import RequestError
from sealmark.registry.audit import entries, merkle, schema
from sealmark.registry.audit.database import absolute_url
from sealmark.registry.audit.errors import AuditError, Contradiction, LostDatabase
from sealmark.registry.audit.folder import AuditFolder
from sealmark.registry.audit.log import AuditLog
from sealmark.registry.audit.notes import Checkpoint
from sealmark.registry.audit.reading import pages, recomputed_head


def take(log: AuditLog, path: Path) -> Checkpoint:
    """The copy is checked entry by entry. Writers go on meanwhile."""
    head = log.head()
    with closing(_in_file(log.folder, path)) as copy:
        copy.database.start_file()
        copy.database.migrate(create=True)
        copy.database.run(partial(_copy, source=log, head=head, start=0))
        return recomputed_head(copy)


def is_same_log(folder: AuditFolder, backup: AuditFolder) -> bool:
    with suppress(AuditError):
        return folder.signing_key().public == backup.signing_key().public
    return True


def continues(folder: AuditFolder, note: str) -> bool:
    """Whether the home's log has all that this checkpoint covers."""
    if not folder.exists:
        return False
    with closing(AuditLog.open(folder.home)) as log, suppress(Contradiction):
        return bool(log.database.run(partial(log.checked_head, guards=[log.public_key.open(note)])))
    return False


def require_no_other_database(folder: AuditFolder, url: str) -> None:
    """A restore must not lead a working home away from its log."""
    with suppress(AuditError), closing(AuditLog.open(folder.home)) as log:
        if log.head() and folder.url() != absolute_url(url):
            raise RequestError(
                "this home's log is whole where it is; leave out --database, or set SEALMARK_HOME "
                "to another folder"
            )


def put_back(folder: AuditFolder, snapshot: Path, url: str | None, made: datetime) -> str:
    """Add the entries that the home's database lacks, and say what was done."""
    url, key = absolute_url(url) or folder.url(), folder.signing_key()
    with (
        folder.locked(),
        closing(AuditLog(folder, url, key)) as log,
        closing(_in_file(folder, snapshot)) as old,
    ):
        guards = folder.guards(key.public, required=False).values()
        old.database.migrate()
        saved, present = old.database.run(old.signed_head), _present(log)
        start = present.size if present else 0
        lacks = present is None or start < saved.size
        try:
            if lacks:
                old.database.run(partial(old.checked_head, guards=[present] if present else []))
            else:
                log.database.run(partial(log.checked_head, guards=[saved]))
        except Contradiction:
            raise AuditError(
                "the other files are restored, but this home's log and the backup's have forked; "
                "keep both, and to go on with the backup's, restore it into a new home"
            ) from None
        if lacks:
            log.database.run(partial(_copy, source=old, head=saved, start=start))
        folder.save_url(url)
        try:
            head = log.database.run(partial(log.checked_head, guards=guards))
        except Contradiction as error:
            raise AuditError(
                f"the home is restored, but its log will sign no more, as {error}; "
                "restore a newer backup, or run `sealmark audit resume`"
            ) from None
        outcome = f"The audit log has all its {head.size} entries."
        if lacks and not guards:  # nothing here knows whether the log once went further
            entry = entries.log_entry("restored", datetime.now(UTC), backup=entries.timestamp(made))
            if not folder.disabled:
                head, _ = log.commit([entry], [head])
            outcome = (
                f"The audit log goes on from the backup's {saved.size} entries, and says so. "
                "If it had more, tell your auditors."
            )
        folder.set_guards(key.public, saved if folder.disabled else head)
    return outcome


def _present(log: AuditLog) -> Checkpoint | None:
    """The database's head. If it has none that holds, the database is made ready to be filled."""
    try:
        return recomputed_head(log)
    except (LostDatabase, Contradiction) as error:
        log.database.start_file()
        log.database.migrate(create=True)
        if any(pages(log, schema.entries, [])):
            raise AuditError(
                f"the log's database is spoilt, as {error}; give --database an empty one"
            ) from None
        return None


def _copy(target: Connection, source: AuditLog, head: Checkpoint, start: int) -> None:
    target.execute(delete(schema.head))
    target.execute(insert(schema.head).values(id=1, size=head.size, checkpoint=head.note.encode()))
    for table in (schema.entries, schema.nodes, schema.owners, schema.manifests):
        count = merkle.stored_count if table is schema.nodes else int
        span = [table.c.position >= count(start), table.c.position < count(head.size)]
        for page in pages(source, table, span):
            target.execute(insert(table), [row._mapping for row in page])


def _in_file(folder: AuditFolder, path: Path) -> AuditLog:
    url = URL.create("sqlite", database=str(path)).render_as_string()
    return AuditLog(folder, url, folder.signing_key())
