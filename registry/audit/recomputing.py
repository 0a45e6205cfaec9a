"""Recomputes a whole tree from its entries, in constant memory."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from sealmark.registry.audit import merkle
from sealmark.registry.audit.errors import Contradiction
from sealmark.registry.audit.notes import Checkpoint


@dataclass(frozen=True)
class Record:
    """One entry, as a database or an export has it."""

    index: int
    body: bytes
    hashes: Sequence[bytes | None]
    """Its leaf hash, then as many of the subtrees that it completes as were stored."""


def recompute(
    records: Iterable[Record],
    head: Checkpoint,
    earlier: Mapping[str, Checkpoint],
    passed: Callable[[Record], object] = lambda _: None,
) -> None:
    """Raises `Contradiction` at the first fault. `earlier` names checkpoints that must agree."""
    frontier, by_size = merkle.Frontier(), defaultdict(list)
    for name, checkpoint in earlier.items():
        by_size[checkpoint.size].append((name, checkpoint))
    for record in records:
        index = frontier.size
        if record.index > index:
            raise Contradiction(f"entry {index} is missing or out of place")
        if record.index < index or index >= head.size:
            raise Contradiction(f"entry {record.index} was inserted: no checkpoint covers it")
        completed = frontier.append(merkle.leaf_hash(record.body))
        for level, (stored, true) in enumerate(zip(record.hashes, completed, strict=False)):
            if stored != true and not level:
                raise Contradiction(f"entry {index} or its hash was changed or moved")
            if stored != true:
                raise Contradiction(
                    f"entries {index + 1 - (1 << level)} to {index}, or the node over them, changed"
                )
        for name, checkpoint in by_size.get(frontier.size, ()):
            if checkpoint.root != frontier.root():
                raise Contradiction(
                    f"the first {checkpoint.size} entries differ from those signed in {name}: "
                    "history was rewritten"
                )
        passed(record)
    if frontier.size < head.size:
        raise Contradiction(f"entry {frontier.size} is missing: {head.size} were signed")
    if frontier.root() != head.root:
        raise Contradiction("the entries don't add up to the signed root: history was rewritten")
    for name, checkpoint in earlier.items():
        if checkpoint.size > head.size:
            raise Contradiction(
                f"entry {head.size} is missing: {name} was signed for {checkpoint.size}, "
                "so the log was cut or rolled back"
            )
