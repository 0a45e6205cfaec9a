"""WIND's detector: try the group that the rings name; failing that, every noise and rotation."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

import numpy as np
from scipy import ndimage
from scipy.special import log_ndtr

from sealmark.core.arrays import Floats, Shape
from sealmark.core.errors import ProfileError
from sealmark.core.keys import Key
from sealmark.core.roles import Detection, Judgement, Meaning, Sampler, View
from sealmark.core.verdict import Verdict
from sealmark.plugins.schemes.wind.sampler import WindSampler, noise_key

_TURNS = range(0, 360, 2)
_SKETCH = 16_384
_ROWS = 1024


class WindDetector:
    """A unit vector dotted with a keyed noise is standard normal. The rate is cut over every noise
    at every rotation, so it is a bound on any image.
    """

    best_verdict = Verdict.MARKED
    needs_meaning: Literal["never"] = "never"

    def __init__(self, sampler: Sampler) -> None:
        if not isinstance(sampler, WindSampler):
            raise ProfileError("detector 'wind' reads only sampler 'wind'; use them both")
        self._sampler = sampler

    def find(self, key: Key, view: View, meaning: Meaning, fpr: float) -> Detection:
        log_tries = math.log(self._sampler.noises * (1 + len(_TURNS)))
        best = -math.inf
        for z in self._search(key, view.estimate * view.valid):
            best = max(best, z)
            log10_p = min(0.0, (float(log_ndtr(-best)) + log_tries) / math.log(10))
            if log10_p <= math.log10(fpr):
                return Detection(True, best, log10_p)
        return Detection(False, best, log10_p)

    def judge(self, key: Key, view: View, meaning: Meaning, detection: Detection) -> Judgement:
        return Judgement()

    def _search(self, key: Key, estimate: Floats) -> Iterator[float]:
        """The best z in the group that the rings name, and then of all noises and rotations."""
        count, shape = self._sampler.noises, estimate.shape

        def z(index: int, unit: Floats) -> float:
            return float(noise_key(key, shape, index).gaussians(len(unit)) @ unit)

        values, rings = self._sampler.rings.read(estimate)
        votes, upright = np.bincount(rings, values), self._unit(estimate)
        group = sum(1 << ring for ring, vote in enumerate(votes) if vote > 0)
        if members := range(group, count, 1 << len(votes)):
            yield max(z(index, upright) for index in members)
        turned = (ndimage.rotate(estimate, degrees, (1, 2), False, order=1) for degrees in _TURNS)
        units = np.stack([self._unit(one) for one in turned])
        parts = np.split(_sketches(key, shape, count), range(_ROWS, count, _ROWS))
        rough = np.concatenate([part.astype(np.float32) @ units[:, :_SKETCH].T for part in parts])
        index, turn = np.unravel_index(rough.argmax(), rough.shape)
        yield z(int(index), units[turn])

    def _unit(self, estimate: Floats) -> Floats:
        """Flat, and without the rings: there the noise was overwritten."""
        rings = self._sampler.rings
        flat = rings.write(estimate, np.zeros(rings.count, np.float32)).ravel()
        return np.asarray(flat / (np.linalg.norm(flat.astype(np.float64)) + 1e-20), np.float32)


@lru_cache(maxsize=2)
def _sketches(key: Key, shape: Shape, count: int) -> np.typing.NDArray[np.int8]:
    """The start of every noise, a byte a value: enough to pick one out, in bounded memory."""
    length = min(_SKETCH, math.prod(shape))
    sketches = np.empty((count, length), np.int8)
    for index in range(count):
        sketches[index] = (16 * noise_key(key, shape, index).gaussians(length)).round()
    return sketches
