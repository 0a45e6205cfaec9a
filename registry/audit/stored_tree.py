"""Proofs from the tree's nodes in the database."""

from collections.abc import Iterable
from functools import partial

from sqlalchemy import Connection, select

from sealmark.registry.audit import entries, merkle, schema
from sealmark.registry.audit.entries import Entry
from sealmark.registry.audit.errors import Contradiction
from sealmark.registry.audit.notes import Checkpoint


def fetch_nodes(connection: Connection, positions: Iterable[int]) -> dict[int, bytes]:
    """In the order asked for."""
    wanted = list(positions)
    query = select(schema.nodes).where(schema.nodes.c.position.in_(wanted))
    found = {p: value for p, value in connection.execute(query) if isinstance(value, bytes)}
    if missing := set(wanted) - found.keys():
        raise Contradiction(f"node {min(missing)} of the tree is missing or was changed")
    return {position: found[position] for position in wanted}


def signed_entry(connection: Connection, index: int, head: Checkpoint) -> Entry:
    """Raises `Contradiction` unless the stored entry is the one under the checkpoint."""
    return entries.parse(with_proof(connection, index, head)[0])


def with_proof(connection: Connection, index: int, head: Checkpoint) -> tuple[bytes, list[bytes]]:
    table = schema.entries
    body = connection.scalar(select(table.c.body).where(table.c.position == index))
    if isinstance(body, bytes) and 0 <= index < head.size:
        spans = merkle.inclusion_spans(index, head.size)
        proof = merkle.hashes_of(spans, partial(fetch_nodes, connection))
        if merkle.proves_inclusion(merkle.leaf_hash(body), index, head.size, proof, head.root):
            return body, proof
    raise Contradiction(f"entry {index} is missing or was changed")


def consistency_proof(connection: Connection, old: int, size: int) -> list[bytes]:
    return merkle.hashes_of(merkle.consistency_spans(old, size), partial(fetch_nodes, connection))


def require_prefix(connection: Connection, earlier: Checkpoint, later: Checkpoint) -> None:
    if earlier.size > later.size:
        raise Contradiction(
            f"the log has {later.size} entries, and a checkpoint was signed for {earlier.size}"
        )
    if earlier.size and earlier != later:
        proof = consistency_proof(connection, earlier.size, later.size)
        if not merkle.proves_consistency(earlier.size, later.size, earlier.root, later.root, proof):
            raise Contradiction(f"the log's first {earlier.size} entries are not those once signed")
