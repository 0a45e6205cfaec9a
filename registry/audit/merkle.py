"""The Merkle tree of RFC 9162.

Only complete subtrees are stored, each at its position in the order in which they are completed.
Any other hash is folded from at most log n of them.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from hashlib import sha256

Span = tuple[int, int]
"""The leaves from one index up to, but not including, another."""
Fetch = Callable[[Iterable[int]], Mapping[int, bytes]]
"""Gives stored hashes by position."""

EMPTY_ROOT = sha256().digest()


def leaf_hash(entry: bytes) -> bytes:
    return sha256(b"\0" + entry).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


def stored_count(size: int) -> int:
    """How many hashes a tree of `size` leaves stores; also the position of leaf `size`."""
    return 2 * size - size.bit_count()


def positions(span: Span) -> list[int]:
    """Of the complete subtrees that tile a span, largest first."""
    start, end = span
    found = []
    while start < end:
        level = (end - start).bit_length() - 1
        start += 1 << level
        found.append(stored_count(start - 1) + level)
    return found


def fold(hashes: Sequence[bytes]) -> bytes:
    if not hashes:
        return EMPTY_ROOT
    return reduce(lambda right, left: node_hash(left, right), reversed(hashes))


def hashes_of(spans: Sequence[Span], fetch: Fetch) -> list[bytes]:
    tilings = [positions(span) for span in spans]
    stored = fetch({position for tiling in tilings for position in tiling})
    return [fold([stored[position] for position in tiling]) for tiling in tilings]


class Frontier:
    """The complete subtrees along a tree's right edge: all that appending needs."""

    def __init__(self, size: int = 0, hashes: Sequence[bytes] = ()) -> None:
        self.size, self._hashes = size, list(hashes)

    def append(self, leaf: bytes) -> list[bytes]:
        """Gives the hashes to store next: the leaf, then each subtree that it completes."""
        completed = [leaf]
        self.size += 1
        for _ in range((self.size & -self.size).bit_length() - 1):
            completed.append(node_hash(self._hashes.pop(), completed[-1]))
        self._hashes.append(completed[-1])
        return completed

    def root(self) -> bytes:
        return fold(self._hashes)


def inclusion_spans(index: int, size: int) -> list[Span]:
    """The siblings on the way from a leaf to the root."""
    start, end, spans = 0, size, []
    while end - start > 1:
        middle = _split(start, end)
        spans.append((middle, end) if index < middle else (start, middle))
        start, end = (start, middle) if index < middle else (middle, end)
    return spans[::-1]


def consistency_spans(old: int, size: int) -> list[Span]:
    """What proves that the tree of `old` leaves begins that of `size`, for 0 < old <= size."""
    start, end, spans = 0, size, []
    while end != old:
        middle = _split(start, end)
        spans.append((middle, end) if old <= middle else (start, middle))
        start, end = (start, middle) if old <= middle else (middle, end)
    if start:  # otherwise the old root itself starts the path, and the verifier has it
        spans.append((start, end))
    return spans[::-1]


def proves_inclusion(
    leaf: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes
) -> bool:
    if not 0 <= index < size or len(spans := inclusion_spans(index, size)) != len(proof):
        return False
    if not _are_hashes(leaf, *proof):
        return False
    for (start, _), sibling in zip(spans, proof, strict=True):
        leaf = node_hash(leaf, sibling) if start > index else node_hash(sibling, leaf)
    return leaf == root


def proves_consistency(
    old: int, size: int, old_root: bytes, root: bytes, proof: Sequence[bytes]
) -> bool:
    if not 0 < old <= size or len(spans := consistency_spans(old, size)) != len(proof):
        return False
    if proof and not _are_hashes(old_root, *proof):
        return False
    before = after = old_root
    for (start, end), sibling in zip(spans, proof, strict=True):
        if end == old:
            before = after = sibling
        elif start >= old:
            after = node_hash(after, sibling)
        else:
            before, after = node_hash(sibling, before), node_hash(sibling, after)
    return (before, after) == (old_root, root)


def _split(start: int, end: int) -> int:
    """After the largest power of two that leaves something on the right."""
    return start + (1 << (end - start - 1).bit_length() - 1)


def _are_hashes(*values: bytes) -> bool:
    return all(len(value) == len(EMPTY_ROOT) for value in values)
