"""Verifying: look for each key's mark, cheapest estimate first, and stop once it is decided."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from PIL import Image

from sealmark.core.arrays import Floats, Integers, checked
from sealmark.core.errors import ComputeError
from sealmark.core.images import Picture
from sealmark.core.legibility import what_is_lost
from sealmark.core.roles import Judgement, Sighting, View
from sealmark.core.signet import Signet
from sealmark.core.sizes import nearest_in_aspect
from sealmark.core.verdict import Decision, Finding, Findings, Verdict

DEFAULT_FPR = 1e-6


@dataclass(frozen=True)
class Outcome:
    decision: Decision
    narrow: bool = False


@dataclass
class _Case:
    picture: Picture
    log10_p: float = 0.0
    best: tuple[Signet, View, Sighting, Judgement] | None = None
    settled: bool = False


@dataclass
class _Trial:
    case: _Case
    image: Image.Image
    tries: int
    vectors: list[Floats] = field(default_factory=list)


def examine(signets: Sequence[Signet], pictures: Sequence[Picture], fpr: float) -> list[Outcome]:
    cases = [_Case(picture) for picture in pictures]
    for signet in signets:
        stack = signet.stack
        for size in stack.generator.sizes:
            trials = []
            for case in cases:
                near = nearest_in_aspect(stack.generator.sizes, *case.picture.size)
                if size in near and not case.settled:
                    image = case.picture.image.resize(size, Image.Resampling.LANCZOS)
                    trials.append(_Trial(case, image, len(signets) * len(near)))
            if trials:
                _search(signet, trials, fpr)
    return [_conclude(case, fpr) for case in cases]


def _search(signet: Signet, trials: list[_Trial], fpr: float) -> None:
    inverter, detector = signet.stack.inverter, signet.stack.detector
    encoded = inverter.encode([trial.image for trial in trials])
    for stage in range(inverter.stages):
        rows = [row for row, trial in enumerate(trials) if not trial.case.settled]
        if not rows:
            return
        estimates = checked(
            inverter.estimate(encoded[rows], stage), encoded[rows].shape, "inverter"
        )
        if detector.needs_meaning == "to-find":
            _embed(signet, [trials[row] for row in rows])
        found = []
        for row, estimate in zip(rows, estimates, strict=True):
            trial, tries = trials[row], trials[row].tries * inverter.stages
            view = View(estimate, trial.image, np.ones(estimate.shape[1:], bool))
            meaning = partial(_meaning, signet, trial)
            sighting = detector.find(signet.sampler_key, view, meaning, fpr / tries)
            if math.isnan(sighting.score + sighting.log10_p):
                raise ComputeError("the detector gave NaN; check that plugin")
            trial.case.log10_p = min(trial.case.log10_p, sighting.log10_p + math.log10(tries))
            if sighting.found and not (
                trial.case.best and trial.case.best[2].score > sighting.score
            ):
                found.append((trial, view, sighting))
        if detector.needs_meaning == "to-judge":
            _embed(signet, [trial for trial, _, _ in found])
        for trial, view, sighting in found:
            meaning = partial(_meaning, signet, trial)
            judgement = detector.judge(signet.sampler_key, view, meaning, sighting)
            trial.case.best = signet, view, sighting, judgement
            trial.case.settled = Finding.UNDECIDED not in (judgement.content, judgement.region)


def _embed(signet: Signet, trials: Sequence[_Trial]) -> None:
    if trials := [trial for trial in trials if not trial.vectors]:
        for trial, vector in zip(
            trials, signet.stack.embed([t.image for t in trials]), strict=True
        ):
            trial.vectors.append(vector)


def _meaning(signet: Signet, trial: _Trial, context: bytes, patches: int) -> Integers:
    _embed(signet, [trial])
    return signet.symbols(trial.vectors[0], context, patches)


def _conclude(case: _Case, fpr: float) -> Outcome:
    picture = case.picture
    decision = Decision(
        picture.path, picture.sha256, Verdict.UNMARKED, Findings(Finding.FAIL), case.log10_p, fpr
    )
    if case.best is None:
        return Outcome(decision)
    signet, view, sighting, judgement = case.best
    findings = Findings(Finding.PASS, judgement.content, judgement.region)
    notes = []
    if findings.content == Finding.FAIL and (loss := what_is_lost(view.image)):
        findings = replace(findings, content=Finding.UNDECIDED)
        notes.append(f"The image {loss}, so its content can't be compared.")
    verdict = findings.verdict(signet.revoked)
    decision = replace(
        decision,
        verdict=verdict,
        findings=findings,
        ok=verdict == signet.stack.detector.best_verdict,
        angle=judgement.angle,
        key_id=signet.key_id,
        seal_id=sighting.seal_id,
        notes=tuple(notes),
    )
    return Outcome(decision, judgement.narrow)
