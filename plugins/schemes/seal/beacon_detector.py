"""The detector of `seal-beacon`: read the nonce, then see whether the mark fits the image."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.special import log_ndtr, ndtri_exp

from sealmark.core.arrays import Floats, Mask, unit
from sealmark.core.errors import ProfileError
from sealmark.core.keys import Key
from sealmark.core.profiles.profile import Calibration
from sealmark.core.roles import Detection, Hasher, Judgement, Meaning, Sampler, View
from sealmark.core.verdict import Finding, Verdict
from sealmark.plugins.lib.collision_law import collision_law
from sealmark.plugins.schemes.seal import whitening
from sealmark.plugins.schemes.seal.beacon import BeaconSampler, patch_grid
from sealmark.plugins.schemes.seal.content import Agreement
from sealmark.plugins.schemes.seal.excuses import Excuses
from sealmark.plugins.schemes.seal.region import Regions
from sealmark.plugins.schemes.seal.screening import Screener
from sealmark.plugins.schemes.seal.tapes import SURE_WORD, Nonce
from sealmark.plugins.schemes.seal.thresholds import Thresholds

_SPARE_DEGREES = 3.0
_SUSPECT_SHARE = 0.7
_UNTESTABLE = 0.02
"""Of the mark's strength. Where less is expected, its absence would not show."""


@dataclass(frozen=True)
class _Clues:
    nonce: Nonce
    unit: Floats
    """The filtered estimate that shows the mark best."""
    even: Floats
    """The one that shows it most evenly over the image."""
    layers: Floats
    cut: float


class BeaconDetector(Excuses):
    """A new image is released only if its z is `margin` times what presence needs."""

    needs_meaning: Literal["to-judge"] = "to-judge"

    def __init__(
        self,
        sampler: Sampler,
        hasher: Hasher,
        calibration: Calibration | None,
        margin: Annotated[float, Field(ge=1)] = 2.0,
        device: str | None = None,
    ) -> None:
        if not isinstance(sampler, BeaconSampler):
            raise ProfileError("detector 'beacon' reads only sampler 'beacon'; use them both")
        self._sampler, self._limits = sampler, Thresholds.of(calibration)
        self._alphabet, self._law = hasher.alphabet, collision_law(hasher)
        self._margin, self._screener = margin, Screener(device)
        self.best_verdict = Verdict.AUTHENTIC if self._limits.accept else Verdict.MARKED

    def find(self, key: Key, view: View, meaning: Meaning, fpr: float) -> Detection:
        beacons = self._sampler.beacons(key, view.estimate.shape)
        if self._sampler not in view.memo:
            filtered = self._sampler.above_anchor(whitening.candidates(view))
            view.memo[self._sampler] = unit(filtered)
        units = view.memo[self._sampler]
        # Any nonce may be picked, under any filter: a union bound pays for them all.
        log_tries = beacons.words * beacons.word_bits * math.log(2) + math.log(len(units))
        cut = -float(ndtri_exp(math.log(fpr) - log_tries))
        reading = beacons.read(units, cut, hasty=view.white)
        nonce = reading.nonce
        if len(nonce) < beacons.words:
            return Detection(False, reading.total / len(nonce) * math.sqrt(beacons.words), 0.0)
        layers = beacons.layers(nonce)
        scores = np.einsum("fchw,kchw->f", units, layers, dtype=np.float64)
        z, best = float(scores.max()) / math.sqrt(beacons.words), units[scores.argmax()]
        log10_p = min(0.0, (float(log_ndtr(-z)) + log_tries) / math.log(10))
        if z < cut:
            return Detection(False, z, log10_p)
        # Presence can pass on the first words alone. A misread last word gives the wrong code,
        # which must not be taken for a forgery.
        sure = float(np.vdot(best, layers[-1])) >= SURE_WORD
        seal_id = self._sampler.seal_id(key, nonce) if sure else None
        return Detection(True, z, log10_p, seal_id, _Clues(nonce, best, units[0], layers, cut))

    def judge(self, key: Key, view: View, meaning: Meaning, detection: Detection) -> Judgement:
        if detection.seal_id is None:
            return Judgement(Finding.UNDECIDED, Finding.UNDECIDED, narrow=True)
        clues: _Clues = detection.clues
        code = self._sampler.code(key, view.estimate.shape, clues.nonce, meaning)
        grid = patch_grid(code.shape).ravel()
        by_code, by_pilot = (
            np.bincount(grid, (clues.unit * layer).sum(axis=0).ravel()).astype(np.float64)
            for layer in (code, clues.layers[-1])
        )
        agreement = Agreement(by_code, by_pilot, self._alphabet, self._law(meaning))
        # As far as it still fits, the code is one more layer to map the mark with.
        weight = min(1.0, max(0.0, agreement.ratio))
        known = (clues.layers.sum(axis=0) + weight * code) / math.hypot(
            len(clues.layers) ** 0.5, weight
        )
        regions = Regions.fit(view, clues.even, known)
        score = regions.score()

        limits, narrow = self._limits, detection.score < self._margin * clues.cut
        content = region = Finding.UNSUPPORTED
        suspect = False
        if limits.accept and limits.reject:
            content = agreement.finding(limits.accept, limits.reject)
            spare = agreement.finding(
                limits.accept - _SPARE_DEGREES, limits.reject - _SPARE_DEGREES
            )
            narrow |= spare != Finding.PASS
        if limits.region:
            suspect = score >= _SUSPECT_SHARE * limits.region
            doubt = suspect or regions.reach() < limits.region
            region = Finding.UNDECIDED if doubt else Finding.PASS
            if score >= limits.region:
                region = Finding.FAIL
            narrow |= suspect
        foreign = regions.mask() if region == Finding.FAIL else None
        angle = agreement.angle()
        return Judgement(
            *(content, region, angle, narrow, score, foreign, regions.absence(), suspect),
            untested=float(np.mean(regions.strength[view.valid] < _UNTESTABLE * regions.z)),
        )

    def whiten(self, encoded: Floats, valid: Mask) -> Floats:
        return unit(self._sampler.above_anchor(whitening.sharp(encoded, valid)))

    def screen(self, key: Key, whitened: Floats, detection: Detection | None) -> Floats:
        flat = whitened.reshape(len(whitened), -1)
        if detection is None:  # the first word alone, which needs one tape
            first = self._sampler.beacons(key, whitened.shape[1:]).first
            return self._screener(first, flat)
        layers: Floats = detection.clues.layers
        return np.asarray(
            np.einsum("ij,j->i", flat, layers.sum(axis=0).ravel()) / len(layers) ** 0.5
        )
