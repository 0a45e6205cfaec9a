"""Puts sealed images on record, and finds the record of a verified one."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from sqlalchemy import ColumnElement, Connection, insert, select

from sealmark.core.errors import ItemError, KeyringError
from sealmark.core.sealing.sealed import Sealed
from sealmark.core.verdict import Decision, SealRecord, Verdict
from sealmark.registry.audit import entries, schema
from sealmark.registry.audit.entries import Entry
from sealmark.registry.audit.errors import Contradiction
from sealmark.registry.audit.log import AuditLog
from sealmark.registry.audit.stored_tree import signed_entry

_log, _owners = schema.entries, schema.owners


def add(
    log: AuditLog, sealed: Sequence[Sealed], model: str, now: datetime, news: Sequence[Entry] = ()
) -> None:
    """In one transaction, after any other `news`, with the owners and manifests."""
    made = [entries.seal_entry(one, model, now) for one in sealed]

    def beside(connection: Connection, first: int) -> None:
        # These checks run under the writers' lock, so that they hold among hosts too.
        for key_id in {entry["key_id"] for entry in made}:
            if _revocation(connection, key_id) is not None:
                raise KeyringError(f"key {key_id[:8]} was revoked; run `sealmark keys rotate`")
        for index, (one, entry) in enumerate(zip(sealed, made, strict=True), first + len(news)):
            _require_no_other_owner(connection, entry, one.owner)
            if one.owner is not None:
                connection.execute(insert(_owners).values(position=index, owner=one.owner))
            if one.manifest:
                row = {"position": index, **one.manifest._asdict()}
                connection.execute(insert(schema.manifests).values(row))

    log.append([*news, *made], beside)


def find(log: AuditLog, decisions: Sequence[Decision]) -> list[SealRecord | None]:
    if not any(decision.key_id for decision in decisions):
        return [None] * len(decisions)
    return log.database.run(lambda link: [_record(log, link, one) for one in decisions])


def _require_no_other_owner(connection: Connection, entry: Entry, owner: str | None) -> None:
    # The owner goes into the nonce, so the same pixels are the same owner's, erased or not.
    others = (
        select(_log.c.position)
        .outerjoin(_owners, _owners.c.position == _log.c.position)
        .where(_log.c.seal == entry["seal"], _log.c.sha256 != entry["sha256"])
        .where(_owners.c.owner.is_distinct_from(owner))
    )
    if entry["seal"] and connection.scalar(others.limit(1)) is not None:
        raise ItemError(
            "the image's mark is on record for another owner, or an erased one; "
            "use another seed, or if it retouches one of their images, change more of it"
        )


def _record(log: AuditLog, connection: Connection, decision: Decision) -> SealRecord | None:
    """The first record of these very pixels, or else of this mark."""
    if decision.key_id is None:
        return None
    recorded = partial(_positions, connection, decision.key_id)
    pixels, seal_id = decision.evidence.pixels, decision.seal_id or decision.evidence.likely_seal_id
    commitment = seal_id and entries.seal_commitment(seal_id)
    found = recorded(_log.c.sha256 == pixels) if pixels else []
    identical = bool(found)
    if decision.verdict == Verdict.REVOKED:
        # A thief can give any picture any seal id, so only pixels on record beforehand count.
        revoked = _revocation(connection, decision.key_id)
        found = [index for index in found if revoked is None or index < revoked]
    elif commitment and not found:
        found = recorded(_log.c.seal == commitment)
    if not found:
        return None
    index = min(found)
    entry = signed_entry(connection, index, log.signed_head(connection))
    field, expected = ("sha256", pixels) if identical else ("seal", commitment)
    if (entry["kind"], entry["key_id"], entry.get(field)) != ("seal", decision.key_id, expected):
        raise Contradiction(f"entry {index} has a search column that was changed")
    # An owner who was erased may have made the same picture again since.
    theirs = _owners.c.position.in_([index, max(found)])
    owner = connection.scalar(select(_owners.c.owner).where(theirs).order_by(_owners.c.position))
    manifest_id = (entry["manifest"] or {}).get("id")
    return SealRecord(entry["time"], owner, entry["model"], entry["made"], identical, manifest_id)


def _positions(connection: Connection, key_id: str, indexed: ColumnElement[bool]) -> list[int]:
    # Asked for a minimum, a database may walk the whole log in order, and not use the index.
    query = select(_log.c.position).where(indexed, _log.c.kind == "seal", _log.c.key_id == key_id)
    return list(connection.scalars(query))


def _revocation(connection: Connection, key_id: str) -> int | None:
    query = select(_log.c.position).where(_log.c.event == "revoked", _log.c.key_id == key_id)
    return min(connection.scalars(query), default=None)
