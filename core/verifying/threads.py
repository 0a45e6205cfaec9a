"""Spreads batches over the cores. Pillow, NumPy and SciPy release Python's lock while they work."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import islice
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from sealmark.core.errors import RequestError
from sealmark.core.overrides import SharedOverride
from sealmark.core.profiles.loaded_key import LoadedKey

In = TypeVar("In")
Out = TypeVar("Out")

_LARGE_BLOCK = 32_000_000
_MOST_THREADS = 8
"""Beyond this they mostly wait for that lock, and further processes do better."""


def thread_count(keys: Sequence[LoadedKey], asked: int | None = None) -> int:
    if asked is not None:
        if not isinstance(asked, int) or asked < 1:
            raise RequestError(f"{asked!r} threads are out of range; use from 1 up")
        return asked
    if not all(key.stack.thread_safe for key in keys):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(_MOST_THREADS, cores or 1)


def share_of(waiting: int, most: int, threads: int) -> int:
    """How many to take as one batch. They shrink towards the end, so that threads end together."""
    return min(most, math.ceil(waiting / (2 * threads - 1)))


def tapering(items: Iterable[In], most: Callable[[], int], threads: int) -> Iterator[list[In]]:
    source, waiting = iter(items), deque[In]()
    fault: Exception | None = None
    while True:
        size = most()
        try:
            waiting.extend(
                islice(source, 0 if fault else max(0, size * (2 * threads - 1) - len(waiting)))
            )
        except Exception as error:  # what the caller's iterator gave before it failed still counts
            fault = error
        if not waiting:
            break
        yield [waiting.popleft() for _ in range(share_of(len(waiting), size, threads))]
    if fault:
        raise fault


def keep_freed_memory() -> None:
    """Once glibc has seen so large a block freed, it keeps smaller ones. Otherwise each image's
    arrays are fresh pages, which the kernel has to clear, and for one thread at a time.
    """
    np.empty(_LARGE_BLOCK, np.uint8)


_libraries = cache(ThreadpoolController)
ONE_THREAD_EACH = SharedOverride(lambda: _libraries().limit(limits=1, user_api="blas"))
"""NumPy would spread each matrix product over every core, and ours are too small to gain."""


def in_threads(work: Callable[[In], Out], items: Iterable[In], threads: int) -> Iterator[Out]:
    """Each item's result, in order. If the caller stops, work that has begun is waited for."""
    source = iter(items)
    keep_freed_memory()
    if threads == 1:
        for item in source:
            with ONE_THREAD_EACH:
                done = work(item)
            yield done
        return
    running: deque[Future[Out]] = deque()
    pool = ThreadPoolExecutor(threads, "verify")
    try:
        with ONE_THREAD_EACH:
            while True:
                try:
                    running.extend(
                        pool.submit(work, item)
                        for item in islice(source, 2 * threads - len(running))
                    )
                except Exception:
                    yield from (future.result() for future in running)
                    raise
                if not running:
                    return
                yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
