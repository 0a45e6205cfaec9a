"""Model-holding actors, each with one task at a time."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sealmark.core.discovery import load_plugins
from sealmark.core.errors import ItemError, PluginError, SealmarkError, first_line
from sealmark.core.profiles.stack import StackBuilder
from sealmark.plugins.lib.ray.tasks import Out, Task

_AHEAD = 3
"""Tasks taken and not yet handed back, for each worker."""
_LIVES = 3
_PATIENCE_SECONDS = 60
_log = logging.getLogger(__name__)


class SealmarkWorker:
    def __init__(self, hardware: Mapping[str, str | None]) -> None:
        self._builder = StackBuilder(load_plugins(), **hardware)

    def run(
        self, work: Callable[..., Out], items: Sequence[Any], secrets: tuple[str, ...]
    ) -> Out | SealmarkError:
        try:
            return work(items, secrets, self._builder)
        except SealmarkError as error:  # as a value, so that it arrives as it was raised
            return error


@dataclass(frozen=True)
class _Attempt:
    """At some of a task's items."""

    task: Task[Any]
    results: dict[int, Any]
    """The whole task's, by the item's place."""
    places: Sequence[int]
    deaths: int = 0

    def after_a_death(self) -> list["_Attempt"]:
        """Each item goes on alone, so that only the one that kills its workers fails."""
        if len(self.places) > 1:
            return [replace(self, places=[place]) for place in self.places]
        if self.deaths + 1 < _LIVES:
            return [replace(self, deaths=self.deaths + 1)]
        self.results[self.places[0]] = ItemError(f"{_LIVES} workers died on it; check their memory")
        return []


class Pool:
    """Tasks have no effects, so one whose worker dies is simply given to another."""

    def __init__(
        self, size: int, resources: Mapping[str, int], hardware: Mapping[str, str | None]
    ) -> None:
        import ray

        self._ray, self._size, self._hardware = ray, size, dict(hardware)
        self._actor = ray.remote(SealmarkWorker).options(**resources, scheduling_strategy="SPREAD")
        self._idle: list[Any] = []
        self._starting: dict[Any, Any] = {}
        self._failed_starts = 0
        for _ in range(size):
            self._hire()

    def map(self, tasks: Iterable[Task[Out]]) -> Iterator[Sequence[Out | ItemError]]:
        source = (_Attempt(task, {}, range(len(task.items))) for task in tasks)
        taken: deque[_Attempt] = deque()
        waiting: deque[_Attempt] = deque()
        running: dict[Any, tuple[Any, _Attempt]] = {}
        while True:
            while len(taken) < _AHEAD * self._size and (attempt := next(source, None)):
                taken.append(attempt)
                waiting += [attempt] * bool(attempt.places)
            while waiting and self._idle:
                actor, attempt = self._idle.pop(), waiting.popleft()
                task, items = attempt.task, [attempt.task.items[place] for place in attempt.places]
                running[actor.run.remote(task.work, items, task.secrets)] = actor, attempt
            if not taken:
                return
            if len(taken[0].results) == len(taken[0].places):
                done = taken.popleft()
                yield [done.results[place] for place in done.places]
            elif (reference := self._wait(running)) is not None:
                waiting.extendleft(reversed(self._collect(reference, *running.pop(reference))))

    def _collect(self, reference: Any, actor: Any, attempt: _Attempt) -> list[_Attempt]:
        """Gives what has to be tried again."""
        try:
            results = self._ray.get(reference)
        except self._ray.exceptions.RayTaskError as error:
            raise PluginError(f"a worker failed ({first_line(error.cause)})") from error
        except self._ray.exceptions.RayError:
            _log.warning("A worker died. Its work goes to another.")
            self._ray.kill(actor)
            self._hire()
            while self._idle:  # they may have died with it, and would cost a life each
                self._await(self._idle.pop())
            return attempt.after_a_death()
        if isinstance(results, SealmarkError):
            raise results
        self._idle.append(actor)
        attempt.results.update(zip(attempt.places, results, strict=True))
        return []

    def _hire(self) -> None:
        self._await(self._actor.remote(self._hardware))

    def _await(self, actor: Any) -> None:
        self._starting[actor.__ray_ready__.remote()] = actor

    def _wait(self, running: Iterable[Any]) -> Any:
        """A task that has ended; or None, if it was a worker's start that did."""
        ready, _ = self._ray.wait([*self._starting, *running], timeout=_PATIENCE_SECONDS)
        if not ready and not running:
            _log.warning("Waiting for the cluster to find room for a worker.")
        if not ready or ready[0] not in self._starting:
            return next(iter(ready), None)
        actor = self._starting.pop(ready[0])
        try:
            self._ray.get(ready[0])
        except self._ray.exceptions.RayError as error:
            self._failed_starts += 1
            if self._failed_starts >= _LIVES * self._size:
                raise PluginError(
                    "workers fail to start; install Sealmark and its plugins on every machine"
                ) from error
            self._hire()
        else:
            self._failed_starts = 0
            self._idle.append(actor)
        return None
