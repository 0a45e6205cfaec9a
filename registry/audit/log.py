"""The log itself: appending, and reading with proofs."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Self

from sqlalchemy import URL, Connection, insert, select, update

from sealmark.core.hookspecs import KeyEvent
from sealmark.core.io.files import replace_file, writing
from sealmark.registry.audit import entries, merkle, schema
from sealmark.registry.audit.database import Database, parse_url
from sealmark.registry.audit.entries import Entry
from sealmark.registry.audit.errors import AuditError, Contradiction
from sealmark.registry.audit.folder import AuditFolder
from sealmark.registry.audit.notes import Checkpoint, SigningKey
from sealmark.registry.audit.receipts import Proven, check_receipt, write_receipt

Beside = Callable[[Connection, int], object]
"""Further work in an append's transaction, given the index of its first entry. It may raise."""


class AuditLog:
    def __init__(self, folder: AuditFolder, url: str | None, key: SigningKey) -> None:
        self.folder, self.public_key, self._key = folder, key.public, key
        self._url, self.database = url, _database(folder, url)

    @classmethod
    def open(cls, home: Path) -> Self:
        folder = AuditFolder(home)
        log = cls(folder, folder.url(), folder.signing_key())
        log.database.migrate()
        return log

    @classmethod
    def enable(cls, home: Path, url: str | None = None, key: SigningKey | None = None) -> Self:
        """Start a log, or carry on with one that `key`, or this home's key, has signed."""
        folder, restored = AuditFolder(home), key is not None
        url = url and parse_url(url).render_as_string(hide_password=False)
        with folder.locked():
            url = url or (folder.url() if folder.settings_path.exists() else None)
            if key is None:
                own = folder.signing_key_path.exists() or folder.checkpoint_path.exists()
                key = folder.signing_key() if own else SigningKey.random()
            log = cls(folder, url, key)
            kept = folder.checkpoint(key.public) if folder.checkpoint_path.exists() else None
            # A key that has signed entries must never start a second tree: that is a fork.
            fresh = not kept.size if kept else not restored and not folder.enabled
            if fresh and (file := log.database.file):
                with writing(file):
                    file.touch(0o600)
            log.database.migrate(create=fresh)
            head = log.database.run(partial(log._adopt, kept=kept, fresh=fresh))
            replace_file(folder.checkpoint_path, head.note.encode())
            folder.save_url(url)
        return log

    def close(self) -> None:
        self.database.close()

    def follow(self) -> None:
        """Go on in another database, if it was moved under a running program."""
        if (url := self.folder.url()) != self._url:
            self.close()
            self._url, self.database = url, _database(self.folder, url)

    def append(self, batch: Sequence[Entry], beside: Beside | None = None) -> list[str]:
        """Commit the entries, and give a receipt for each."""
        self.follow()
        # Read first: after the transaction starts, a later writer's could be ahead of it.
        kept = self.folder.checkpoint(self.public_key)
        try:
            head, receipts = self.database.run(
                partial(self._append, batch=batch, kept=kept, beside=beside)
            )
            self._keep(head)
        except Contradiction as error:
            raise AuditError(
                f"the audit log will sign no more, as {error}; run `sealmark audit verify`"
            ) from None
        return receipts

    def head(self) -> Checkpoint:
        """The latest checkpoint, which agrees with the stored tree and with this home's."""
        kept = self.folder.checkpoint(self.public_key)
        return self.database.run(lambda connection: self._head(connection, kept))

    def receipt(self, index: int) -> str:
        """A receipt for an earlier entry, under the latest checkpoint."""
        head = self.head()
        if not 0 <= index < head.size:
            raise AuditError(f"there is no entry {index}; the log has {head.size}, counted from 0")
        body, proof = self.database.run(partial(_with_proof, index=index, head=head))
        return write_receipt(body, index, proof, head)

    def proven(self, index: int) -> Proven:
        return check_receipt(self.receipt(index), self.public_key)

    def consistency_proof(self, old: int, size: int) -> list[bytes]:
        return self.database.run(partial(_consistency_proof, old=old, size=size))

    def key_events(self) -> set[KeyEvent]:
        table = schema.entries
        query = select(table.c.key_id, table.c.event).where(
            table.c.event > "", table.c.kind == "key"
        )
        return self.database.run(lambda link: {KeyEvent(*row) for row in link.execute(query)})

    def _adopt(self, connection: Connection, kept: Checkpoint | None, fresh: bool) -> Checkpoint:
        if fresh and connection.scalar(select(schema.head.c.size)) is None:
            empty = self._key.sign(0, merkle.EMPTY_ROOT).note.encode()
            connection.execute(insert(schema.head).values(id=1, size=0, checkpoint=empty))
        try:
            head = self._head(connection, kept)
        except Contradiction as error:
            raise AuditError(
                f"that database doesn't continue this home's log, as {error}; "
                "give the right database, or its key with --signing-key"
            ) from None
        # Before the commit, or a crash would leave a log that no key can continue.
        replace_file(self.folder.signing_key_path, self._key.reveal())
        return head

    def _append(
        self,
        connection: Connection,
        batch: Sequence[Entry],
        kept: Checkpoint,
        beside: Beside | None,
    ) -> tuple[Checkpoint, list[str]]:
        # Writing first is what serialises writers, on SQLite and PostgreSQL alike.
        grow = update(schema.head).values(size=schema.head.c.size + len(batch))
        rows = connection.execute(grow.returning(schema.head.c.size, schema.head.c.checkpoint))
        old = self._open_head(rows.all(), grown=len(batch))
        known = self._frontier(connection, old)
        require_prefix(connection, kept, old)
        if beside:
            beside(connection, old.size)

        frontier = merkle.Frontier(old.size, list(known.values()))
        bodies = [entries.canonical(entry) for entry in batch]
        completed = [node for body in bodies for node in frontier.append(merkle.leaf_hash(body))]
        added = dict(enumerate(completed, merkle.stored_count(old.size)))
        head = self._key.sign(frontier.size, frontier.root())
        connection.execute(
            insert(schema.entries),
            [
                {"position": index, "body": body} | {f: entry.get(f) for f in entries.SEARCHABLE}
                for index, (entry, body) in enumerate(zip(batch, bodies, strict=True), old.size)
            ],
        )
        connection.execute(
            insert(schema.nodes), [{"position": p, "hash": h} for p, h in added.items()]
        )
        connection.execute(update(schema.head).values(checkpoint=head.note.encode()))

        known |= added  # a new leaf's siblings are all new, or on the old frontier
        paths = [merkle.inclusion_spans(index, head.size) for index in range(old.size, head.size)]
        spans = list({span for path in paths for span in path})
        hashes = dict(zip(spans, merkle.hashes_of(spans, lambda _: known), strict=True))
        return head, [
            write_receipt(body, index, [hashes[span] for span in path], head)
            for index, (body, path) in enumerate(zip(bodies, paths, strict=True), old.size)
        ]

    def _open_head(self, rows: Sequence[Sequence[object]], grown: int = 0) -> Checkpoint:
        """The checkpoint in the head table's (size, checkpoint) rows, if our signature is on it."""
        if len(rows) != 1 or not isinstance(note := rows[0][1], bytes):
            raise Contradiction("the database's head is missing or was changed")
        head = self.public_key.open(note.decode(errors="replace"), "the database's checkpoint")
        if head.size + grown != rows[0][0]:
            raise Contradiction(f"the database's size differs from the {head.size} that was signed")
        return head

    def signed_head(self, connection: Connection) -> Checkpoint:
        rows = connection.execute(select(schema.head.c.size, schema.head.c.checkpoint))
        return self._open_head(rows.all())

    def _head(self, connection: Connection, kept: Checkpoint | None) -> Checkpoint:
        head = self.signed_head(connection)
        self._frontier(connection, head)
        if kept:
            require_prefix(connection, kept, head)
        return head

    def _frontier(self, connection: Connection, head: Checkpoint) -> dict[int, bytes]:
        """Checked against the signed root, or the next signature would cover an intruder's edit."""
        nodes = fetch_nodes(connection, merkle.positions((0, head.size)))
        if merkle.fold(list(nodes.values())) != head.root:
            raise Contradiction("the stored tree doesn't match its signed checkpoint")
        return nodes

    def _keep(self, head: Checkpoint) -> None:
        """Replace the home's checkpoint, but only with a larger one that continues it."""
        with self.folder.locked():
            kept = self.folder.checkpoint(self.public_key)
            earlier, later = sorted((kept, head), key=lambda checkpoint: checkpoint.size)
            self.database.run(lambda connection: require_prefix(connection, earlier, later))
            if head.size > kept.size:
                replace_file(self.folder.checkpoint_path, head.note.encode())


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
    return entries.parse(_with_proof(connection, index, head)[0])


def _with_proof(connection: Connection, index: int, head: Checkpoint) -> tuple[bytes, list[bytes]]:
    table = schema.entries
    body = connection.scalar(select(table.c.body).where(table.c.position == index))
    if isinstance(body, bytes) and 0 <= index < head.size:
        spans = merkle.inclusion_spans(index, head.size)
        proof = merkle.hashes_of(spans, partial(fetch_nodes, connection))
        if merkle.proves_inclusion(merkle.leaf_hash(body), index, head.size, proof, head.root):
            return body, proof
    raise Contradiction(f"entry {index} is missing or was changed")


def _consistency_proof(connection: Connection, old: int, size: int) -> list[bytes]:
    return merkle.hashes_of(merkle.consistency_spans(old, size), partial(fetch_nodes, connection))


def require_prefix(connection: Connection, earlier: Checkpoint, later: Checkpoint) -> None:
    if earlier.size > later.size:
        raise Contradiction(
            f"the log has {later.size} entries, and a checkpoint was signed for {earlier.size}"
        )
    if earlier.size and earlier != later:
        proof = _consistency_proof(connection, earlier.size, later.size)
        if not merkle.proves_consistency(earlier.size, later.size, earlier.root, later.root, proof):
            raise Contradiction(f"the log's first {earlier.size} entries are not those once signed")


def _database(folder: AuditFolder, url: str | None) -> Database:
    return Database(
        parse_url(url) if url else URL.create("sqlite", database=str(folder.sqlite_path))
    )
