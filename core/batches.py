"""Runs work in batches, so that one bad item doesn't take its neighbours with it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from sealmark.core.errors import ItemError

BATCH_SIZE = 8

In = TypeVar("In")
Out = TypeVar("Out")


def batched(items: Iterable[In], size: int = BATCH_SIZE) -> Iterator[list[In]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def isolating(
    work: Callable[[Sequence[In]], Sequence[Out]], batch: Sequence[In]
) -> list[Out | ItemError]:
    """`work(batch)`; if an item spoils it, each item alone, with errors in place of results."""
    try:
        return list(work(batch)) if batch else []
    except ItemError as error:
        if len(batch) == 1:
            return [error]
    return [result for item in batch for result in isolating(work, [item])]
