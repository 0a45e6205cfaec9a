"""Decodes the next batch of images while the models work on this one."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from sealmark.core.errors import ImageError
from sealmark.core.io.images import (
    MAX_PIXELS,
    Attachment,
    Picture,
    Source,
    read_unmuted,
    source_path,
)
from sealmark.core.verdict import Failure

Out = TypeVar("Out")
Read = list[Picture | Failure]


def read_batch(
    sources: Sequence[Source],
    inspect: Callable[[bytes], Iterable[Attachment]] = lambda data: (),
    max_pixels: int = MAX_PIXELS,
) -> Read:
    """Any thread may call it, since it leaves Pillow's warnings to `muting_pillow`."""
    read: Read = []
    for source in sources:
        try:
            read.append(read_unmuted(source, inspect, max_pixels))
        except ImageError as error:
            read.append(Failure(source_path(source), error))
    return read


@contextmanager
def muting_pillow() -> Iterator[None]:
    """It holds for all threads, so only one may enter it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        yield


def reading_ahead(
    batches: Iterator[Sequence[Source]],
    read: Callable[[Sequence[Source]], Read],
    work: Callable[[Read], Out],
) -> Iterator[Out]:
    """No thread outlives a step, so the caller may stop at any point."""
    first = next(batches, ())
    with muting_pillow():
        current = read(first)
    while current:
        try:
            following = next(batches, ())
        except Exception:
            yield work(current)  # what the caller's iterator gave before it failed still counts
            raise
        with muting_pillow(), ThreadPoolExecutor(1) as reader:
            coming = reader.submit(read, following)
            result = work(current)
        yield result  # first: it may be on record, whatever became of the next batch
        current = coming.result()
