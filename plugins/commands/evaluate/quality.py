"""What a mark does to the pictures, measured in DINOv2 features."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image
from scipy.spatial.distance import pdist

from sealmark.core.profiles.stack import Stack, StackBuilder
from sealmark.plugins.commands.evaluate.clip import ClipScorer
from sealmark.plugins.commands.evaluate.dataset import Dataset, Split
from sealmark.plugins.commands.evaluate.series import Item, Job, Record, Series
from sealmark.plugins.lib.weights.source import ModelSource

FEATURES = "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056"
_ONE_PROMPT_COUNT = 16

Rows = NDArray[np.float64]


def frechet_distance(one: Rows, other: Rows) -> float | None:
    """Between Gaussians fitted to two sets of rows. Small sets inflate it: compare like sizes."""
    if min(len(one), len(other)) < 2:
        return None
    a, b = ((rows - rows.mean(axis=0)) / np.sqrt(len(rows) - 1) for rows in (one, other))
    shift = np.sum((one.mean(axis=0) - other.mean(axis=0)) ** 2)
    return float(shift + np.sum(a**2) + np.sum(b**2) - 2 * np.linalg.norm(a @ b.T, "nuc"))


def diversity(rows: Rows) -> float | None:
    """The mean angle between two rows, in degrees."""
    if len(rows) < 2:
        return None
    return float(np.degrees(np.arccos((1 - pdist(rows, "cosine")).clip(-1, 1))).mean())


class Quality:
    def __init__(self, dataset: Dataset, clip: str | None) -> None:
        self._dataset = dataset
        ModelSource(FEATURES).files()  # if it is out of reach, say so before any work
        self.clip_model = ClipScorer(clip).source.pin() if clip else None

    def measure(self, stack: Stack) -> Record:
        """Each figure for marked images, and for unmarked ones of the same seeds."""
        dataset, count = self._dataset, self._dataset.plan.count
        few = min(count, _ONE_PROMPT_COUNT)
        reference = self._embedded(dataset.unmarked(stack, count, Split.REFERENCE), count)
        prompts = [dataset.request(stack, Split.MAIN, index).prompt for index in range(count)]
        sides = {
            "marked": (dataset.marked(stack, count), dataset.marked(stack, few, Split.ONE_PROMPT)),
            "unmarked": (
                dataset.unmarked(stack, count),
                dataset.unmarked(stack, few, Split.ONE_PROMPT),
            ),
        }
        return {
            side: {
                "distance": frechet_distance(self._embedded(main, count), reference),
                "diversity": diversity(self._embedded(alike, few)),
                "clip_score": self._clip_score(main, prompts),
            }
            for side, (main, alike) in sides.items()
        }

    def _embedded(self, images: Series, count: int) -> Rows:
        return self._rows(FEATURES, images, count, images.image, _features)

    def _clip_score(self, images: Series, prompts: Sequence[str]) -> float | None:
        if (model := self.clip_model) is None or not all(prompts):
            return None
        job, count = partial(_scores, model), len(prompts)
        rows = self._rows(
            f"score {model}", images, count, lambda i: (images.image(i), prompts[i]), job
        )
        return float(rows.mean()) if len(rows) else None

    def _rows(
        self, name: str, images: Series, count: int, row: Callable[[int], object], job: Job
    ) -> Rows:
        series = self._dataset.series("Measuring quality", (name, images.digest), count, row, job)
        return np.array([record["row"] for record in series.records(count) if "row" in record])


_clip = cache(ClipScorer)


@cache
def _dinov2(builder: StackBuilder) -> Any:
    table = {"name": "dinov2", "model": FEATURES}
    return builder.factory("embedder", table).build(table, builder.hardware)


def _features(builder: StackBuilder, images: Sequence[Image]) -> list[Item]:
    rows = _dinov2(builder).embed(images)
    return [Item({"row": row}) for row in rows.tolist()]


def _scores(model: str, builder: StackBuilder, rows: Sequence[tuple[Image, str]]) -> list[Item]:
    scores = _clip(model, builder.hardware["device"]).score(*zip(*rows, strict=True))
    return [Item({"row": score}) for score in scores.tolist()]
