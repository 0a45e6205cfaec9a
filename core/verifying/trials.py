"""Tests images in given poses against keys, with one inverter."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from PIL.Image import Image

from sealmark.core.arrays import Floats
from sealmark.core.batches import batched, grouped
from sealmark.core.errors import ComputeError, UnavailableError
from sealmark.core.geometry.pose import Pose
from sealmark.core.profiles.inverters import ListedInverter
from sealmark.core.profiles.loaded_key import EMBEDDER, ImageMeaning, LoadedKey
from sealmark.core.roles import Detection, Judgement, View
from sealmark.core.verdict import Finding
from sealmark.core.verifying.budget import Share


@dataclass(frozen=True)
class Trial:
    """One image in one pose."""

    index: int
    """Of the image, in its batch."""
    image: Image
    pose: Pose
    share: Share
    rough: bool = False
    """Whether the pose is from a grid too coarse to judge or describe by."""
    counts: bool = True
    """False for a second look at a mark that was found: that adds nothing to the p-value."""
    aligned: Image | None = None
    """The image on its canvas, where that is at hand."""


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
        return test.key is self.match.key and test.detection.score > self.match.detection.score


def run_trials(
    keys: Sequence[LoadedKey],
    inverter: ListedInverter,
    trials: Sequence[Trial],
    results: Sequence[Result],
) -> tuple[list[Result], list[Trial]]:
    """Give every trial the first stage, and the later ones to each doubtful image's best trial.

    Returns the new results, and each image's best trial.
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
        for same_key in grouped(finds.values(), lambda test: test.key.key_id):
            results = _judged(same_key, results)
        doubted = [test for index, test in leaders.items() if results[index].in_doubt]
        views = _later_views(inverter, doubted, stage + 1)
    return results, [test.trial for test in leaders.values()]


Views = Iterator[list[tuple[Trial, View]]]
"""In batches that are made as they are needed: at full size, each view takes megabytes."""


def _first_views(key: LoadedKey, inverter: ListedInverter, trials: Sequence[Trial]) -> Views:
    for same_size in grouped(trials, lambda trial: trial.pose.canvas):
        for batch in batched(same_size, 1 if inverter.reads_pixels else key.stack.batch_size):
            images = [trial.aligned or trial.pose.align(trial.image) for trial in batch]
            encoded = inverter.encode(images)
            valid = [trial.pose.covered(*encoded.shape[2:]) for trial in batch]
            view = partial(View, white=inverter.reads_pixels)
            views = map(view, inverter.estimate(encoded, 0), images, valid, encoded)
            yield list(zip(batch, views, strict=True))


def _later_views(inverter: ListedInverter, earlier: Sequence[Test], stage: int) -> Views:
    for batch in grouped(earlier, lambda test: test.trial.pose.canvas):
        encoded = np.stack([test.view.encoded for test in batch if test.view.encoded is not None])
        yield [
            (test.trial, replace(test.view, estimate=estimate, memo={}))
            for test, estimate in zip(batch, inverter.estimate(encoded, stage), strict=True)
        ]


def _tests(keys: Sequence[LoadedKey], batches: Views) -> Iterator[Test]:
    for batch in batches:
        for key in keys:
            detector = key.stack.detector
            if detector.needs_meaning == "to-find":
                _embed(key, [view for _, view in batch])
            for trial, view in batch:
                meaning = _meaning(key, view)
                detection = detector.find(key.sampler_key, view, meaning, trial.share.fpr)
                if math.isnan(detection.score + detection.log10_p):
                    raise ComputeError("the detector gave NaN; check that plugin")
                yield Test(key, trial, view, detection)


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
        result, judgement = results[test.trial.index], None
        if lacking is not None:
            result = result.without(EMBEDDER, lacking)
        else:
            meaning = _meaning(key, test.view)
            judgement = detector.judge(key.sampler_key, test.view, meaning, test.detection)
            result = result if detector.needs_meaning == "never" else result.after(EMBEDDER)
        match = Match(key, test.trial, test.view, test.detection, judgement)
        results[test.trial.index] = replace(result, match=match)
    return results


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
    return ImageMeaning(key, lambda: _embed(key, [view])[0])
