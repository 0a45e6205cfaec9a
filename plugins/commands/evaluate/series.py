"""Work kept on disk, so that a run can resume. Each folder is named for all that went into it."""

import hashlib
import json
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, overload

from PIL import Image

from sealmark.core.batches import BATCH_SIZE, batched, isolating
from sealmark.core.errors import ItemError
from sealmark.core.io.files import replace_file, writing
from sealmark.core.io.images import saved
from sealmark.core.profiles.stack import StackBuilder
from sealmark.plugins.lib.ray.tasks import Out, Task, Workers

Record = dict[str, Any]


@dataclass(frozen=True)
class Item:
    record: Record = field(default_factory=dict)
    images: dict[str, Image.Image] = field(default_factory=dict)


Job = Callable[[StackBuilder, Sequence[Any]], Sequence[Item]]
"""Makes an item from each row. It may run on another machine, so it must pickle."""


class Series:
    """Numbered items. Failures are not kept, so the next run tries them again."""

    def __init__(self, root: Path, *settings: object) -> None:
        self.digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
        self._folder = root / self.digest[:24]
        self._failures: dict[int, str] = {}

    def record(self, index: int) -> Record | None:
        if index in self._failures:
            return {"error": self._failures[index]}
        with suppress(FileNotFoundError, ValueError):
            record: Record = json.loads((self._folder / f"{index}.json").read_bytes())
            if all(self._path(index, name).is_file() for name in record["images"]):
                return record
        return None

    def records(self, count: int) -> list[Record]:
        return [record for index in range(count) if (record := self.record(index))]

    def has(self, index: int, name: str = "image") -> bool:
        return name in (self.record(index) or {}).get("images", ())

    def image(self, index: int, name: str = "image") -> Image.Image:
        """Raises the error that the item failed with."""
        if index in self._failures:
            raise ItemError(self._failures[index])
        with Image.open(self._path(index, name)) as file:
            return file.copy()

    def fill(
        self,
        count: int,
        row: Callable[[int], Any],
        job: Job,
        workers: Workers,
        advance: Callable[[], None] = lambda: None,
        batch_size: Callable[[], int] = lambda: BATCH_SIZE,
    ) -> None:
        """Make whichever of the first `count` items are missing, each from its `row`."""
        sent: deque[list[int]] = deque()

        def tasks() -> Iterator[Task[Item | ItemError]]:
            for batch in batched(range(count), batch_size):
                rows = {}
                for index in (index for index in batch if self.record(index) is None):
                    try:
                        rows[index] = row(index)
                    except ItemError as error:
                        self._failures[index] = str(error)
                for _ in range(len(batch) - len(rows)):
                    advance()
                if rows:
                    sent.append(list(rows))
                    yield Task(partial(_run, job), list(rows.values()))

        for answer in workers.map(tasks()):
            for index, item in zip(sent.popleft(), answer, strict=True):
                if isinstance(item, ItemError):
                    self._failures[index] = str(item)
                else:
                    self._keep(index, item)
                advance()

    def _keep(self, index: int, item: Item) -> None:
        with writing(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
        for name, image in item.images.items():
            replace_file(self._path(index, name), saved(image, "PNG"), private=False)
        record = item.record | {"images": list(item.images)}
        replace_file(self._folder / f"{index}.json", json.dumps(record).encode(), private=False)

    def _path(self, index: int, name: str) -> Path:
        return self._folder / f"{index}-{name}.png"


class StoredImages(Sequence[Image.Image]):
    """Some of a series' images, read as they are needed."""

    def __init__(self, series: Series, indices: Iterable[int]) -> None:
        self._series, self._indices = series, list(indices)

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, place: int) -> Image.Image: ...
    @overload
    def __getitem__(self, place: slice) -> "StoredImages": ...
    def __getitem__(self, place: int | slice) -> "Image.Image | StoredImages":
        if isinstance(place, slice):
            return StoredImages(self._series, self._indices[place])
        return self._series.image(self._indices[place])


class LocalWorkers:
    """Does the work in this process."""

    def __init__(self, builder: StackBuilder) -> None:
        self._builder = builder

    def map(self, tasks: Iterable[Task[Out]]) -> Iterator[Sequence[Out]]:
        return (task.work(task.items, task.secrets, self._builder) for task in tasks)


def _run(job: Job, rows: Sequence[Any], _: object, builder: StackBuilder) -> list[Item | ItemError]:
    def timed(batch: Sequence[Any]) -> list[Item]:
        start = time.perf_counter()
        items = job(builder, batch)
        seconds = {"seconds": (time.perf_counter() - start) / len(batch)}
        return [Item(item.record | seconds, item.images) for item in items]

    return isolating(timed, rows)
