"""Tests images in given poses against keys, with one inverter."""

import json
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from PIL.Image import Image

from sealmark.core.arrays import Floats, Mask
from sealmark.core.batches import batched, grouped
from sealmark.core.errors import ComputeError, UnavailableError
from sealmark.core.geometry.pose import Pose
from sealmark.core.profiles.inverters import ListedInverter
from sealmark.core.profiles.loaded_key import EMBEDDER, ImageMeaning, LoadedKey
from sealmark.core.roles import Detection, Judgement, ManyKeys, View
from sealmark.core.verdict import Finding
from sealmark.core.verifying.budget import Share

_NEVER_SCREENED = 4


@dataclass(frozen=True)
class Trial:
    """One image in one pose."""

    index: int
    """Of the image, in its batch."""
    image: Image
    pose: Pose
    origins: Sequence[tuple[int, int]]
    share: Share
    rough: bool = False
    """Whether the pose is from a grid too coarse to judge or describe by."""
    counts: bool = True
    """False for a second look at a mark that was found: that adds nothing to the p-value."""
    aligned: Image | None = None
    """The image on its canvas, where that is at hand."""
    fitted: bool = False
    """Whether the pose has been fitted to the mark."""
    hidden: Mask | None = None
    """The pixels of `aligned` that were filled in."""
    restored: str | None = None
    """What was undone in `aligned`, as a sentence. Such an image is not vouched for."""
    screened: bool = False
    """Whether, among many keys, only the likely ones are tested."""


@dataclass(frozen=True)
class Test:
    """What one key's detector said of one trial."""

    key: LoadedKey
    trial: Trial
    view: View
    detection: Detection


@dataclass(frozen=True)
class Match(Test):
    """A test that found the mark."""

    judgement: Judgement | None
    """None if the embedder is not available."""

    def has(self, finding: Finding) -> bool:
        judgement = self.judgement
        return judgement is not None and finding in (judgement.content, judgement.region)


@dataclass(frozen=True)
class Result:
    """What is known so far about one image."""

    match: Match | None = None
    log10_p: float = 0.0
    score: float = -math.inf
    """The best of any test."""
    poses: int = 0
    """How many were tried or screened."""
    stages: tuple[str, ...] = ()
    """Those that ran, in the order in which each first did."""
    skipped: Mapping[str, str] = field(default_factory=dict)
    """By name, each part that was called for and could not run, with the reason."""

    @property
    def in_doubt(self) -> bool:
        return self.match is None or self.match.has(Finding.UNDECIDED)

    def after(self, stage: str) -> "Result":
        return self if stage in self.stages else replace(self, stages=(*self.stages, stage))

    def without(self, part: str, reason: str) -> "Result":
        return replace(self, skipped={**self.skipped, part: reason})

    def counting(self, test: Test) -> "Result":
        trial, detection = test.trial, test.detection
        log10_p = trial.share.corrected(detection.log10_p) if trial.counts else 0.0
        return replace(
            self, log10_p=min(self.log10_p, log10_p), score=max(self.score, detection.score)
        )

    def is_beaten_by(self, test: Test) -> bool:
        """Once a mark is found, only a clearer view of that key's mark takes its place."""
        if self.match is None or not test.detection.found:
            return test.detection.found
        is_clearer = (
            test.detection.score > self.match.detection.score or test.trial.hidden is not None
        )
        return test.key is self.match.key and is_clearer


def run_trials(
    keys: Sequence[LoadedKey],
    inverter: ListedInverter,
    trials: Sequence[Trial],
    results: Sequence[Result],
    place: Callable[[Test], Test],
) -> tuple[list[Result], list[Trial]]:
    """Give every trial the first stage, and the later ones to each doubtful image's best trial.

    Each find goes through `place` before it is judged. Returns the new results, and each image's
    best trial.
    """
    results = list(results)
    leaders: dict[int, Test] = {}
    views = _first_views(keys[0], inverter, trials)
    for stage in range(inverter.plugin.stages):
        finds: dict[int, Test] = {}
        for test in _tests(keys, views):
            index, result = test.trial.index, results[test.trial.index]
            if result.match and result.match.key is not test.key:
                continue
            results[index] = result.after(inverter.stage_name(stage)).counting(test)
            leaders[index] = max(leaders.get(index, test), test, key=lambda t: t.detection.score)
            if result.is_beaten_by(test):
                finds[index] = min(finds.get(index, test), test, key=lambda t: t.detection.log10_p)
        for same_key in grouped(map(place, finds.values()), lambda test: test.key.key_id):
            results = _judged(same_key, results)
        doubted = [test for index, test in leaders.items() if results[index].in_doubt]
        views = _later_views(inverter, doubted, stage + 1)
    return results, [test.trial for test in leaders.values()]


def retest(inverter: ListedInverter, test: Test, pose: Pose, **changes: Any) -> Test:
    """A mark that was found, read again in another pose. If it is lost there, the test stays."""
    trial = replace(test.trial, pose=pose, rough=False, counts=False, **changes)
    if (pose, trial.origins) == (test.trial.pose, test.trial.origins):
        return replace(test, trial=trial)
    (again,) = _tests([test.key], _first_views(test.key, inverter, [replace(trial, aligned=None)]))
    return again if again.detection.found else test


Views = Iterator[list[tuple[Trial, View]]]
"""In batches that are made as they are needed: at full size, each view takes megabytes."""


def _first_views(key: LoadedKey, inverter: ListedInverter, trials: Sequence[Trial]) -> Views:
    for same_size in grouped(trials, lambda trial: trial.pose.canvas):
        for batch in batched(same_size, 1 if inverter.reads_pixels else key.stack.batch_size):
            images = [trial.aligned or trial.pose.align(trial.image) for trial in batch]
            encoded = inverter.encode(images)
            rows = zip(batch, inverter.estimate(encoded, 0), images, encoded, strict=True)
            yield [(row[0], _view(inverter, *row)) for row in rows]


def _view(
    inverter: ListedInverter, trial: Trial, estimate: Floats, image: Image, encoded: Floats
) -> View:
    valid = trial.pose.covered(*estimate.shape[1:])
    if trial.hidden is not None:
        valid &= ~trial.hidden.reshape(len(valid), -1, valid.shape[1], round(inverter.cell())).any(
            axis=(1, 3)
        )
    return View(estimate, image, valid, encoded, white=inverter.reads_pixels, origins=trial.origins)


def _later_views(inverter: ListedInverter, earlier: Sequence[Test], stage: int) -> Views:
    for batch in grouped(earlier, lambda test: test.trial.pose.canvas):
        encoded = np.stack([test.view.encoded for test in batch if test.view.encoded is not None])
        yield [
            (test.trial, replace(test.view, estimate=estimate, memo={}))
            for test, estimate in zip(batch, inverter.estimate(encoded, stage), strict=True)
        ]


def _tests(keys: Sequence[LoadedKey], batches: Views) -> Iterator[Test]:
    for batch in batches:
        unlikely = [_unlikely(keys, view) if trial.screened else () for trial, view in batch]
        for key in keys:
            detector = key.stack.detector
            if detector.needs_meaning == "to-find":
                _embed(key, [view for _, view in batch])
            for (trial, view), passed_over in zip(batch, unlikely, strict=True):
                if key.key_id in passed_over:
                    continue
                meaning = _meaning(key, view)
                detection = detector.find(key.sampler_key, view, meaning, trial.share.fpr)
                if math.isnan(detection.score + detection.log10_p):
                    raise ComputeError("the detector gave NaN; check that plugin")
                yield Test(key, trial, view, detection)


def _unlikely(keys: Sequence[LoadedKey], view: View) -> Collection[str]:
    """The ids of those that a cheap test rules out. The newest few keys always get the full one."""
    ids: set[str] = set()
    for alike in grouped(keys[_NEVER_SCREENED:], lambda key: id(key.stack.detector)):
        if isinstance(detector := alike[0].stack.detector, ManyKeys):
            likely = detector.likely_keys([key.sampler_key for key in alike], view)
            ids.update(key.key_id for key in alike if key.sampler_key not in likely)
    return ids


def _judged(finds: Sequence[Test], results: Sequence[Result]) -> list[Result]:
    """The results with these finds as their matches. All are of one key."""
    key, results = finds[0].key, list(results)
    detector, lacking = key.stack.detector, None
    if detector.needs_meaning == "to-judge":
        try:
            _embed(key, [test.view for test in finds])
        except UnavailableError as error:
            lacking = str(error)
    for test in finds:
        result, detection, judgement = results[test.trial.index], test.detection, None
        if lacking is not None:
            result = result.without(EMBEDDER, lacking)
        elif detector.needs_meaning != "never":
            result = result.after(EMBEDDER)
        if lacking is None or key.stack.layout is not None:  # the layout needs no embedder
            detection, judgement = _best_judged(test)
        match = Match(key, test.trial, test.view, detection, judgement)
        results[test.trial.index] = replace(result, match=match)
    return results


def _best_judged(test: Test) -> tuple[Detection, Judgement]:
    """Of several marks in one picture, the one that fits it best is the last that went in."""
    key, meaning = test.key, _meaning(test.key, test.view)

    def misfit(pair: tuple[Detection, Judgement]) -> tuple[bool, bool, float]:
        _, judgement = pair
        accused = Finding.FAIL in (judgement.content, judgement.region)
        return judgement.layout_angle is None, accused, judgement.layout_angle or 0

    marks = test.detection, *test.detection.rivals
    judge = key.stack.detector.judge
    return min(((m, judge(key.sampler_key, test.view, meaning, m)) for m in marks), key=misfit)


def _embed(key: LoadedKey, views: Sequence[View]) -> list[Floats]:
    """Each view keeps its embedding, for every key that has this embedder."""
    key.run_drift_check(EMBEDDER)
    name = json.dumps(key.stack.profile.embedder)
    if new := [view for view in views if name not in view.embeddings]:
        vectors = key.stack.embed([view.image for view in new])
        for view, vector in zip(new, vectors, strict=True):
            view.embeddings[name] = vector
    return [view.embeddings[name] for view in views]


def _meaning(key: LoadedKey, view: View) -> ImageMeaning:
    return ImageMeaning(key, lambda: _embed(key, [view])[0], view.image)
