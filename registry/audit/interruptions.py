"""The two deliberate breaks in a log: turning it off, and going on after a loss. Each is logged."""

from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from sealmark.core.errors import RequestError
from sealmark.core.io.files import replace_file, set_aside
from sealmark.registry.audit import entries
from sealmark.registry.audit.database import absolute_url
from sealmark.registry.audit.errors import AuditError, Contradiction, LostDatabase
from sealmark.registry.audit.folder import AuditFolder
from sealmark.registry.audit.log import AuditLog
from sealmark.registry.audit.notes import Checkpoint, SigningKey
from sealmark.registry.audit.reading import recomputed_head


def disable(log: AuditLog, reason: str | None) -> None:
    with log.folder.locked():
        if not log.folder.disabled:
            entry = entries.log_entry("disabled", datetime.now(UTC), reason=reason)
            head, (receipt,) = log.commit([entry], log.folder.guards(log.public_key).values())
            log.folder.set_guards(log.public_key, head)
            replace_file(log.folder.disabled_path, receipt.encode())


def resume(home: Path, reason: str, url: str | None) -> entries.Entry:
    """Go on from whatever is left, with an entry that admits the loss. Gives that entry."""
    folder = AuditFolder(home)
    if not folder.exists:
        raise RequestError(f"{home} has had no audit log; run `sealmark audit enable`")
    with folder.locked():
        url, key = absolute_url(url), None
        with suppress(AuditError):
            key = folder.signing_key()
        try:
            url = url or folder.url()
        except AuditError:
            if key and not folder.sqlite_path.exists():  # it may well be whole, on a server
                raise AuditError(
                    "nothing says where the log's database was; run `sealmark audit enable URL`, "
                    "or if it is lost too, give `audit resume` the URL of a new one"
                ) from None
        with closing(AuditLog(folder, url, key or SigningKey.random())) as log:
            guards = folder.guards(log.public_key, required=False).values()
            if (left := _what_is_left(log)) is None:
                log.database.start_file()
            elif guards and _continues(log, list(guards)):
                raise RequestError(
                    "nothing was lost; run `sealmark audit enable` to repair the files"
                )
            if key is None and folder.signing_key_path.exists():
                set_aside(folder.signing_key_path)
            log.database.migrate(create=True)
            log.database.run(partial(log.adopt, guards=(), may_start=True))
            last = max(guards, key=lambda guard: guard.size, default=None)
            entry = entries.log_entry(
                "resumed",
                datetime.now(UTC),
                reason=reason,
                kept=str(left.size if left else 0),
                signed=str(last.size) if last else None,
                checkpoint=last.note if last else None,
            )
            folder.set_guards(log.public_key, log.commit([entry], ())[0])
            folder.save_url(url)
            folder.disabled_path.unlink(missing_ok=True)
    return entry


def _what_is_left(log: AuditLog) -> Checkpoint | None:
    """None if nothing can be continued. A database server must then be given an empty database."""
    try:
        return recomputed_head(log)
    except LostDatabase:
        return None
    except Contradiction as error:
        if log.database.file:
            return None
        raise AuditError(
            f"that database can't be continued, as {error}; give the URL of an empty one"
        ) from None


def _continues(log: AuditLog, guards: list[Checkpoint]) -> bool:
    with suppress(Contradiction):
        return bool(log.database.run(partial(log.checked_head, guards=guards)))
    return False
