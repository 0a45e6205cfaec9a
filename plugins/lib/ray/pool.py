"""Model-holding actors, each with one task at a time."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from sealmark.core.discovery import load_plugins
from sealmark.core.errors import ItemError, PluginError, SealmarkError, first_line
from sealmark.core.profiles.stack import StackBuilder
from sealmark.plugins.lib.ray.tasks import Out, TaskWithSecrets

_AHEAD = 3
"""Tasks taken and not yet handed back, for each worker."""
_LIVES = 3
_PATIENCE_SECONDS = 60
_log = logging.getLogger(__name__)


class SealmarkWorker:
    def __init__(self, hardware: Mapping[str, str | None]) -> None:
        self._builder = StackBuilder(load_plugins(), **hardware)

    def run(self, task: Callable[..., Out], *secrets: tuple[str, ...]) -> Out | SealmarkError:
        try:
            return task(*secrets, self._builder)
        except SealmarkError as error:  # as a value, so that it arrives as it was raised
            return error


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

    def map(self, tasks: Iterable[Callable[[StackBuilder], Out]]) -> Iterator[Out | ItemError]:
        source = enumerate(tasks)
        taken: dict[int, Callable[[StackBuilder], Out]] = {}  # in order
        waiting: deque[int] = deque()
        running: dict[Any, tuple[Any, int]] = {}
        done: dict[int, Out | ItemError] = {}
        deaths: Counter[int] = Counter()
        while True:
            while len(taken) < _AHEAD * self._size and (entry := next(source, None)):
                taken[entry[0]] = entry[1]
                waiting.append(entry[0])
            while waiting and self._idle:
                actor, index = self._idle.pop(), waiting.popleft()
                task = taken[index]
                parts = (task.task, task.secrets) if isinstance(task, TaskWithSecrets) else (task,)
                running[actor.run.remote(*parts)] = actor, index
            if not taken:
                return
            if (first := next(iter(taken))) in done:
                del taken[first]
                yield done.pop(first)
            elif (reference := self._wait(running)) is not None:
                actor, index = running.pop(reference)
                try:
                    result = self._ray.get(reference)
                except self._ray.exceptions.RayTaskError as error:
                    raise PluginError(f"a worker failed ({first_line(error.cause)})") from error
                except self._ray.exceptions.RayError:
                    _log.warning("A worker died. Its work goes to another.")
                    self._ray.kill(actor)
                    self._hire()
                    while self._idle:  # they may have died with it, and would cost a life each
                        self._await(self._idle.pop())
                    deaths[index] += 1
                    if deaths[index] < _LIVES:
                        waiting.appendleft(index)
                    else:
                        done[index] = ItemError(
                            f"{_LIVES} workers died on its batch; check their memory"
                        )
                    continue
                if isinstance(result, SealmarkError):
                    raise result
                self._idle.append(actor)
                done[index] = result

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
