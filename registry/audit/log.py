"""The log itself: appending, and reading with proofs."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Self

from sqlalchemy import URL, Connection, insert, select, update

from sealmark.core.io.files import replace_file
from sealmark.registry.audit import entries, merkle, schema
from sealmark.registry.audit.database import Database, absolute_url, parse_url
from sealmark.registry.audit.entries import Entry
from sealmark.registry.audit.errors import RECOVER, AuditError, Contradiction
from sealmark.registry.audit.folder import AuditFolder
from sealmark.registry.audit.notes import Checkpoint, SigningKey
from sealmark.registry.audit.receipts import Proven, check_receipt, write_receipt
from sealmark.registry.audit.stored_tree import (
    consistency_proof,
    fetch_nodes,
    require_prefix,
    with_proof,
)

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
        folder = AuditFolder(home)
        with folder.locked():
            was_here = folder.settings_path.exists() or folder.signing_key_path.exists()
            was_disabled = folder.disabled
            url = absolute_url(url) or (folder.url() if folder.settings_path.exists() else None)
            is_new = key is None and not folder.exists
            log = cls(folder, url, key or (SigningKey.random() if is_new else folder.signing_key()))
            guards = folder.guards(log.public_key, required=False).values()
            # A key that has signed entries must never start a second tree: that is a fork.
            is_new |= bool(guards) and not any(guard.size for guard in guards)
            if is_new and log.database.file and not log.database.file.exists():
                log.database.start_file()
            elif was_here and not (
                url or folder.settings_path.exists() or folder.sqlite_path.exists()
            ):
                raise AuditError("nothing says where the log's database is; give its URL")
            log.database.migrate(create=is_new)
            head = log.database.run(partial(log.adopt, guards=guards, may_start=is_new))
            if was_here and head.size and not guards:
                raise AuditError(
                    "no checkpoint is left to show that the database is the latest; "
                    f"put a recent one in {folder.checkpoint_path}, or run `sealmark audit resume`"
                )
            if was_disabled:
                head, _ = log.commit([entries.log_entry("enabled", datetime.now(UTC))], guards)
            folder.set_guards(log.public_key, head)
            folder.save_url(url)
            folder.disabled_path.unlink(missing_ok=True)
        return log

    def close(self) -> None:
        self.database.close()

    def follow(self) -> None:
        """Go on with another database or signing key, if it changed under a running program."""
        url, key = self.folder.url(), self.folder.signing_key()
        self.public_key, self._key = key.public, key
        if url != self._url:
            self.close()
            self._url, self.database = url, _database(self.folder, url)

    def append(self, batch: Sequence[Entry], beside: Beside | None = None) -> list[str]:
        """Commit the entries, and give a receipt for each."""
        self.follow()
        # Read first: after the transaction starts, a later writer's could be ahead of it.
        guards = self.folder.guards(self.public_key).values()
        try:
            head, receipts = self.commit(batch, guards, beside)
            self._keep(head)
        except Contradiction as error:
            raise AuditError(f"the audit log will sign no more, as {error}; {RECOVER}") from None
        return receipts

    def commit(
        self, batch: Sequence[Entry], guards: Iterable[Checkpoint], beside: Beside | None = None
    ) -> tuple[Checkpoint, list[str]]:
        """The database's part of an append, if its tree continues these checkpoints."""
        return self.database.run(partial(self._append, batch=batch, guards=guards, beside=beside))

    def head(self) -> Checkpoint:
        """The latest checkpoint, which agrees with the stored tree and with this home's."""
        guards = self.folder.guards(self.public_key).values()
        return self.database.run(partial(self.checked_head, guards=guards))

    def receipt(self, index: int) -> str:
        """A receipt for an earlier entry, under the latest checkpoint."""
        head = self.head()
        if not 0 <= index < head.size:
            raise AuditError(f"there is no entry {index}; the log has {head.size}, counted from 0")
        body, proof = self.database.run(partial(with_proof, index=index, head=head))
        return write_receipt(body, index, proof, head)

    def proven(self, index: int) -> Proven:
        return check_receipt(self.receipt(index), self.public_key)

    def consistency_proof(self, old: int, size: int) -> list[bytes]:
        return self.database.run(partial(consistency_proof, old=old, size=size))

    def key_entries(self) -> dict[int, Entry]:
        """By index, oldest first: every key's states and profiles."""
        table = schema.entries
        query = select(table.c.position, table.c.body).where(table.c.event.in_(entries.KEY_NEWS))
        rows = self.database.run(lambda link: link.execute(query).all())
        return {index: entries.parse(body) for index, body in sorted(rows)}

    def revocations(self) -> list[tuple[int, str]]:
        """The index and key id of each."""
        table = schema.entries
        query = select(table.c.position, table.c.key_id).where(table.c.event == "revoked")
        return self.database.run(lambda link: [(i, key) for i, key in link.execute(query)])

    def adopt(
        self, connection: Connection, guards: Iterable[Checkpoint], may_start: bool
    ) -> Checkpoint:
        """Take the database for this home's, or raise if it is not."""
        if may_start and connection.scalar(select(schema.head.c.size)) is None:
            empty = self._key.sign(0, merkle.EMPTY_ROOT).note.encode()
            connection.execute(insert(schema.head).values(id=1, size=0, checkpoint=empty))
        try:
            head = self.checked_head(connection, guards)
        except Contradiction as error:
            raise AuditError(
                f"that database doesn't continue this home's log, as {error}; give the right "
                "database, or its key with --signing-key; "
                "or after a loss, run `sealmark audit resume`"
            ) from None
        # Before the commit, or a crash would leave a log that no key can continue.
        replace_file(self.folder.signing_key_path, self._key.reveal())
        return head

    def _append(
        self,
        connection: Connection,
        batch: Sequence[Entry],
        guards: Iterable[Checkpoint],
        beside: Beside | None,
    ) -> tuple[Checkpoint, list[str]]:
        # Writing first is what serialises writers, on SQLite and PostgreSQL alike.
        connection.execute(update(schema.head).values(size=schema.head.c.size + len(batch)))
        old = self.signed_head(connection, grown=len(batch))
        known = self._frontier(connection, old)
        for guard in set(guards):
            require_prefix(connection, guard, old)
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

    def signed_head(self, connection: Connection, grown: int = 0) -> Checkpoint:
        """The checkpoint in the head table, if our signature is on it."""
        rows = connection.execute(select(schema.head.c.size, schema.head.c.checkpoint)).all()
        if len(rows) != 1 or not isinstance(note := rows[0][1], bytes):
            raise Contradiction("the database's head is missing or was changed")
        head = self.public_key.open(note.decode(errors="replace"), "the database's checkpoint")
        if head.size + grown != rows[0][0]:
            raise Contradiction(f"the database's size differs from the {head.size} that was signed")
        return head

    def checked_head(self, connection: Connection, guards: Iterable[Checkpoint] = ()) -> Checkpoint:
        head = self.signed_head(connection)
        self._frontier(connection, head)
        for guard in set(guards):
            require_prefix(connection, guard, head)
        return head

    def _frontier(self, connection: Connection, head: Checkpoint) -> dict[int, bytes]:
        """Checked against the signed root, or the next signature would cover an intruder's edit."""
        nodes = fetch_nodes(connection, merkle.positions((0, head.size)))
        if merkle.fold(list(nodes.values())) != head.root:
            raise Contradiction("the stored tree doesn't match its signed checkpoint")
        return nodes

    def _keep(self, head: Checkpoint) -> None:
        """Replace the guards, but only with a larger checkpoint that continues them."""
        with self.folder.locked():
            guards = set(self.folder.guards(self.public_key).values())
            for guard in guards:
                earlier, later = sorted((guard, head), key=lambda checkpoint: checkpoint.size)
                self.database.run(partial(require_prefix, earlier=earlier, later=later))
            # An entry that was under way when the log was turned off must not turn it on again.
            if all(head.size > guard.size for guard in guards) and not self.folder.disabled:
                self.folder.set_guards(self.public_key, head)


def _database(folder: AuditFolder, url: str | None) -> Database:
    return Database(
        parse_url(url) if url else URL.create("sqlite", database=str(folder.sqlite_path))
    )
