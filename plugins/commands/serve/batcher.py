"""A thread for each core, which decides together its share of the requests that are waiting."""

import asyncio
import logging
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass

from sealmark.core.home import Home
from sealmark.core.io.images import Picture
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.verdict import Decision, Failure
from sealmark.core.verifying.options import Labels, Options
from sealmark.core.verifying.steps import decide
from sealmark.core.verifying.threads import ONE_THREAD_EACH, keep_freed_memory, thread_count

_log = logging.getLogger(__name__)


class Unavailable(Exception):
    """No decision could be made or recorded. The reason is for the operator, not the caller."""


@dataclass(frozen=True)
class _Job:
    picture: Picture
    labels: Labels
    answer: asyncio.Future[Decision | Failure]


class Batcher:
    def __init__(
        self, home: Home, options: Options, threads: int | None, observe: Callable[[int], None]
    ) -> None:
        self._home, self._options, self._observe = home, options, observe
        self._queue: asyncio.Queue[_Job] = asyncio.Queue()
        self._alone = threading.Lock()
        self._size, self._threads = home.batch_size(), thread_count(home.keys.load_all(), threads)

    async def verify(self, picture: Picture, actor: str, case: str | None) -> Decision | Failure:
        """It returns only once the decision is on record."""
        job = _Job(picture, Labels(actor, case), asyncio.get_running_loop().create_future())
        self._queue.put_nowait(job)
        return await job.answer

    async def run(self) -> None:
        keep_freed_memory()
        with ONE_THREAD_EACH, ThreadPoolExecutor(self._threads, "verify") as pool:
            # One more than the threads, so that none is idle while a batch goes to the disk.
            await asyncio.gather(*(self._serve(pool) for _ in range(self._threads + 1)))

    async def _serve(self, pool: ThreadPoolExecutor) -> None:
        while True:  # in a call of its own, or an idle service would keep the last upload
            await self._answer(pool, await self._queue.get())

    def _decide(
        self, pictures: Sequence[Picture]
    ) -> tuple[Sequence[LoadedKey], list[Decision | Failure]]:
        keys = self._home.keys.load_all()
        # A key whose plugins can't take threads may have come since the start.
        with nullcontext() if all(key.stack.thread_safe for key in keys) else self._alone:
            return keys, decide(keys, pictures, self._options)

    async def _answer(self, pool: ThreadPoolExecutor, first: _Job) -> None:
        count = min(self._size, math.ceil((1 + self._queue.qsize()) / self._threads))
        jobs = [first, *(self._queue.get_nowait() for _ in range(count - 1))]
        self._observe(count)
        pictures, labels = [job.picture for job in jobs], [job.labels for job in jobs]
        try:
            keys, decided = await asyncio.wrap_future(pool.submit(self._decide, pictures))
            results = await asyncio.to_thread(self._home.record, decided, labels, keys)
        except Exception as error:
            _log.warning("A batch got no verdicts: %s", error)
            results = None
        for place, job in enumerate(jobs):
            if job.answer.cancelled():
                continue
            if results is None:
                job.answer.set_exception(Unavailable())
            else:
                job.answer.set_result(results[place])
