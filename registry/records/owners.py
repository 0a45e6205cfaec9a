"""Whom images were made for. No entry holds a name, so erasing one leaves the log as signed."""

from datetime import datetime

from sqlalchemy import Connection, delete

from sealmark.core.errors import RequestError
from sealmark.registry.audit import entries, schema
from sealmark.registry.audit.log import AuditLog


def erase(log: AuditLog, owner: str, now: datetime) -> int:
    """Gives the number of records that named this owner. The log notes only that it was done."""
    erased = 0

    def beside(connection: Connection, _: int) -> None:
        nonlocal erased
        erased = connection.execute(
            delete(schema.owners).where(schema.owners.c.owner == owner)
        ).rowcount
        if not erased:
            raise RequestError(f"no record names the owner {owner!r}; check the spelling")

    log.append([entries.log_entry("owner-erased", now)], beside)
    return erased
