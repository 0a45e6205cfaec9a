"""The detector of `seal-beacon`: read the nonce, then see whether the mark fits the image."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.special import log_ndtr, ndtri_exp

from sealmark.core.arrays import Floats
from sealmark.core.errors import ProfileError
from sealmark.core.keys import Key
from sealmark.core.profile import Calibration
from sealmark.core.roles import Hasher, Judgement, Meaning, Sampler, Sighting, View
from sealmark.core.verdict import Finding, Verdict
from sealmark.plugins.seal import whitening
from sealmark.plugins.seal.beacon import BeaconSampler, patch_grid
from sealmark.plugins.seal.content import Agreement
from sealmark.plugins.seal.tapes import Nonce

_FILTERS = (whitening.sharp, whitening.soft)
_SURE_WORD = 6.0
"""The z at which a word is surely read: the best of 2^16 wrong ones reaches it once in 15,000."""
_SPARE_DEGREES = 3.0


@dataclass(frozen=True)
class _Clues:
    nonce: Nonce
    unit: Floats
    layers: Floats
    cut: float


class BeaconDetector:
    """A new image is released only if its z is `margin` times what presence needs."""

    needs_meaning: Literal["to-judge"] = "to-judge"

    def __init__(
        self,
        sampler: Sampler,
        hasher: Hasher,
        calibration: Calibration | None,
        margin: Annotated[float, Field(ge=1)] = 2.0,
    ) -> None:
        if not isinstance(sampler, BeaconSampler):
            raise ProfileError("detector 'beacon' reads only sampler 'beacon'; use them both")
        self._sampler, self._hasher, self._calibration = sampler, hasher, calibration
        self._margin = margin
        self.best_verdict = Verdict.AUTHENTIC if calibration else Verdict.MARKED

    def find(self, key: Key, view: View, meaning: Meaning, fpr: float) -> Sighting:
        beacons = self._sampler.beacons(key, view.estimate.shape)
        # Any nonce may be picked, under any filter: a union bound pays for them all.
        log_tries = beacons.words * beacons.word_bits * math.log(2) + math.log(len(_FILTERS))
        cut = -float(ndtri_exp(math.log(fpr) - log_tries))
        readings = []
        for whiten in _FILTERS:
            unit = whitening.unit(self._sampler.above_anchor(whiten(view.estimate, view.valid)))
            reading = beacons.read(unit, cut)
            readings.append((reading.total / math.sqrt(beacons.words), reading.nonce, unit))
            if readings[-1][0] >= 2 * cut:
                break
        z, nonce, unit = max(readings, key=lambda reading: reading[0])
        log10_p = min(0.0, (float(log_ndtr(-z)) + log_tries) / math.log(10))
        if z < cut:
            return Sighting(False, z, log10_p)
        layers = beacons.layers(nonce)
        # Presence can pass on the first words alone. A misread last word gives the wrong code,
        # which must not be taken for a forgery.
        sure = float(np.vdot(unit, layers[-1])) >= _SURE_WORD
        seal_id = self._sampler.seal_id(key, nonce) if sure else None
        return Sighting(True, z, log10_p, seal_id, _Clues(nonce, unit, layers, cut))

    def judge(self, key: Key, view: View, meaning: Meaning, sighting: Sighting) -> Judgement:
        clues: _Clues = sighting.clues
        narrow = sighting.score < self._margin * clues.cut
        if sighting.seal_id is None:
            return Judgement(Finding.UNDECIDED, narrow=True)
        shape = view.estimate.shape
        grid = patch_grid(shape).ravel()
        code, pilot = (
            np.bincount(grid, (clues.unit * layer).sum(axis=0).ravel()).astype(np.float64)
            for layer in (self._sampler.code(key, shape, clues.nonce, meaning), clues.layers[-1])
        )
        agreement = Agreement(code, pilot, self._hasher)
        angle = agreement.angle()
        if (limits := self._calibration) is None:
            return Judgement(Finding.UNSUPPORTED, angle=angle, narrow=narrow)
        spare = agreement.finding(limits.accept - _SPARE_DEGREES, limits.reject - _SPARE_DEGREES)
        content = agreement.finding(limits.accept, limits.reject)
        return Judgement(content, angle=angle, narrow=narrow or spare != Finding.PASS)
