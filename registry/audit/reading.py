"""Reads the database in pages, so that memory stays flat and writers are never kept waiting."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Table, func, select

from sealmark.registry.audit import entries, merkle, schema
from sealmark.registry.audit.errors import Contradiction
from sealmark.registry.audit.filters import Filter
from sealmark.registry.audit.log import AuditLog
from sealmark.registry.audit.notes import Checkpoint
from sealmark.registry.audit.recomputing import Record, recompute

_PAGE = 2000
_table = schema.entries


def signed_head(log: AuditLog) -> Checkpoint:
    """The database's checkpoint, unchecked against the tree: recomputing says more exactly why."""
    return log.database.run(log.signed_head)


def recomputed_head(log: AuditLog) -> Checkpoint:
    """The database's checkpoint, once every entry has been checked against it."""
    log.database.migrate()
    head = signed_head(log)
    recompute(records(log, head.size), head, {})
    return head


def records(log: AuditLog, size: int) -> Iterator[Record]:
    """The first `size` entries with their stored nodes, and then any that no checkpoint covers."""
    for page in pages(log, _table, [_table.c.position < size]):
        first = merkle.stored_count(max(0, page[0].position))
        nodes = log.database.run(partial(_nodes, first=first, count=2 * len(page) + 64))
        for row in page:
            span = range(*(merkle.stored_count(row.position + step) for step in (0, 1)))
            body = row.body if isinstance(row.body, bytes) else b""
            yield Record(row.position, body, [nodes.get(position) for position in span])
            # `list` searches these copies, so a changed one would hide the entry.
            entry = _entry(row)
            if any(entry.get(field) != row._mapping[field] for field in entries.SEARCHABLE):
                raise Contradiction(f"entry {row.position} has a search column that was changed")
    # Against the head of this very moment, since others may have appended meanwhile.
    stray = select(func.min(_table.c.position)).where(_table.c.position >= schema.head.c.size)
    last = select(func.max(schema.nodes.c.position))
    query = select(schema.head.c.size, stray.scalar_subquery(), last.scalar_subquery())
    for now, position, node in log.database.run(partial(_rows, query=query)):
        if position is not None:
            raise Contradiction(f"entry {position} was inserted: no checkpoint covers it")
        if node is not None and node >= merkle.stored_count(now):
            raise Contradiction(f"node {node} was inserted: no checkpoint covers it")


def search(log: AuditLog, wanted: Filter) -> Iterator[tuple[int, entries.Entry]]:
    """Oldest first."""
    conditions: list[ColumnElement[bool]] = [_table.c[f].in_(v) for f, v in wanted.any_of.items()]
    if wanted.key_prefix:
        conditions.append(_table.c.key_id.startswith(wanted.key_prefix, autoescape=True))
    if wanted.since:
        conditions.append(_table.c.time >= wanted.since)
    if wanted.before:
        conditions.append(_table.c.time < wanted.before)
    if wanted.owner:
        owned = select(schema.owners.c.position).where(schema.owners.c.owner == wanted.owner)
        conditions.append(_table.c.position.in_(owned))
    for page in pages(log, _table, conditions):
        for row in page:
            yield row.position, _entry(row)


def _entry(row: Row[Any]) -> entries.Entry:
    with suppress(ValueError, TypeError):
        return entries.parse(row.body)
    raise Contradiction(f"entry {row.position} is unreadable")


def pages(
    log: AuditLog, table: Table, conditions: Sequence[ColumnElement[bool]]
) -> Iterator[Sequence[Any]]:
    query = everything = select(table).where(*conditions).order_by(table.c.position).limit(_PAGE)
    while page := log.database.run(partial(_rows, query=query)):
        yield page
        query = everything.where(table.c.position > page[-1].position)


def _rows(connection: Connection, query: Any) -> Sequence[Any]:
    return connection.execute(query).all()


def _nodes(connection: Connection, first: int, count: int) -> dict[int, bytes]:
    query = select(schema.nodes).where(schema.nodes.c.position.between(first, first + count))
    return {row.position: row.hash for row in connection.execute(query)}
