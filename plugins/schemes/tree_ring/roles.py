"""Tree-Ring's sampler and detector."""

import math
from typing import Literal

import numpy as np
from pydantic import PositiveInt
from scipy.special import chndtr

from sealmark.core.arrays import Floats, Integers
from sealmark.core.errors import ProfileError
from sealmark.core.keys import Key
from sealmark.core.roles import Detection, Generator, Judgement, Meaning, Sample, Sampler, View
from sealmark.core.verdict import Verdict
from sealmark.plugins.lib.rings import Rings


class RingSampler:
    """Every image of a key gets the same rings, so its noise is not standard normal."""

    def __init__(
        self,
        generator: Generator,
        radius: PositiveInt = 10,
        channel: int = -1,
        centred: bool = False,
    ) -> None:
        self.rings = Rings(channel, 1, radius, centred)
        self.rings.require_room(generator)

    def draft_noise(self, key: Key, seed_noise: Floats, token: bytes) -> None:
        return None

    def sample(self, key: Key, seed_noise: Floats, token: bytes, meaning: Meaning) -> Sample:
        _, members = self.rings.read(seed_noise)
        return Sample(self.rings.write(seed_noise, self.values(key, members)))

    def values(self, key: Key, members: Integers) -> Floats:
        """One Gaussian value a ring, scaled to the noise's power so that no key is a weak one."""
        values = key.derive("rings", self.rings.count).gaussians(self.rings.count)
        return np.asarray(values / np.sqrt(np.mean(values[members] ** 2)), np.float32)


class RingDetector:
    """The paper's noncentral chi-squared test. It takes an unmarked image's noise to be white."""

    best_verdict = Verdict.MARKED
    needs_meaning: Literal["never"] = "never"

    def __init__(self, sampler: Sampler) -> None:
        if not isinstance(sampler, RingSampler):
            raise ProfileError("detector 'tree-ring' reads only sampler 'tree-ring'; use them both")
        self._sampler = sampler

    def find(self, key: Key, view: View, meaning: Meaning, fpr: float) -> Detection:
        seen, members = self._sampler.rings.read(view.estimate)
        # What a flat estimate leaves in the rings is rounding, which scaling must not blow up.
        spread = float(np.sqrt(np.mean(np.square(seen, dtype=np.float64))))
        if spread <= 1e-5 * float(abs(view.estimate).max()):
            return Detection(False, 0.0, 0.0)
        expected = self._sampler.values(key, members)[members]
        distance, count = float(np.sum((seen / spread - expected) ** 2)), len(seen)
        p = max(float(chndtr(distance, count, count)), 1e-300)
        return Detection(p <= fpr, 1 - distance / (2 * count), math.log10(p))

    def judge(self, key: Key, view: View, meaning: Meaning, detection: Detection) -> Judgement:
        return Judgement()
