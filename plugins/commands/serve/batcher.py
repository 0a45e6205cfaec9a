"""One thread holds the models, and decides together whatever requests are waiting."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from sealmark.core.home import Home
from sealmark.core.io.images import Picture
from sealmark.core.verdict import Decision, Effort, Failure
from sealmark.core.verifying.options import Labels, Options
from sealmark.core.verifying.reading import Read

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
        self, home: Home, fpr: float, effort: Effort, observe: Callable[[int], None]
    ) -> None:
        self._home, self._options, self._observe = home, Options(fpr, effort), observe
        self._queue: asyncio.Queue[_Job] = asyncio.Queue()
        self._size = home.batch_size()

    async def verify(self, picture: Picture, actor: str, case: str | None) -> Decision | Failure:
        """It returns only once the decision is on record."""
        job = _Job(picture, Labels(actor, case), asyncio.get_running_loop().create_future())
        self._queue.put_nowait(job)
        return await job.answer

    async def run(self) -> None:
        with ThreadPoolExecutor(1, "models") as models:
            while True:
                jobs = [await self._queue.get()]
                jobs += [
                    self._queue.get_nowait()
                    for _ in range(min(self._queue.qsize(), self._size - 1))
                ]
                self._observe(len(jobs))
                try:
                    results = await asyncio.wrap_future(models.submit(self._decide, jobs))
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
                del jobs, job, results  # or an idle service would keep the last upload

    def _decide(self, jobs: Sequence[_Job]) -> list[Decision | Failure]:
        pictures: Read = [job.picture for job in jobs]
        return self._home.verify_batch(pictures, self._options, [job.labels for job in jobs])
