"""The Content Credentials that are kept with records."""

import hashlib

from sqlalchemy import Connection, select

from sealmark.registry.audit import entries, schema
from sealmark.registry.audit.errors import Contradiction
from sealmark.registry.audit.log import AuditLog
from sealmark.registry.audit.stored_tree import signed_entry

_log, _manifests = schema.entries, schema.manifests


def ids_for(log: AuditLog, seal_id: str) -> list[str]:
    """Oldest first. A seeded call that is repeated signs the same picture again."""
    query = (
        select(_manifests.c.position, _manifests.c.id)
        .join(_log, _log.c.position == _manifests.c.position)
        .where(_log.c.seal == entries.seal_commitment(seal_id))
    )
    return log.database.run(lambda link: [row.id for row in sorted(link.execute(query))])


def fetch(log: AuditLog, manifest_id: str) -> bytes | None:
    def checked(connection: Connection) -> bytes | None:
        row = connection.execute(select(_manifests).where(_manifests.c.id == manifest_id)).first()
        if row is None:
            return None
        entry = signed_entry(connection, row.position, log.signed_head(connection))
        signed = {"id": manifest_id, "sha256": hashlib.sha256(row.data).hexdigest()}
        if entry.get("manifest") != signed:
            raise Contradiction(f"the manifest of entry {row.position} was changed")
        return bytes(row.data)

    return log.database.run(checked)
