"""The paper's detector: count the patches that lie within tau of where the meaning puts them."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat
from scipy.special import bdtrc, chndtr

from sealmark.core.arrays import Floats
from sealmark.core.errors import ProfileError
from sealmark.core.keys import Key
from sealmark.core.profiles.profile import Calibration
from sealmark.core.roles import Detection, Hasher, Judgement, Meaning, Sampler, View
from sealmark.core.verdict import Finding, Verdict
from sealmark.plugins.lib.collision_law import collision_law
from sealmark.plugins.schemes.seal.excuses import Excuses
from sealmark.plugins.schemes.seal.patches import PATCH_VALUES, PatchSampler, patch_layout
from sealmark.plugins.schemes.seal.spatial import clusters
from sealmark.plugins.schemes.seal.tails import log10_poisson_binomial_tail
from sealmark.plugins.schemes.seal.thresholds import Thresholds

_PAPER_PATCHES = 1024
_PAPER_ALPHABET = 128
_SPARE_SHARE = 0.85
_UNRELATED_DEGREES = 75
_UNRELATED_CHANCE = 1e-3


class MatchCount(Excuses):
    """Needs the paper's count, `matches` per 1,024 patches, and a small enough p-value.

    By the count alone, 2% of keys accept an all-zero latent.
    """

    best_verdict = Verdict.AUTHENTIC
    needs_meaning: Literal["to-find"] = "to-find"

    def __init__(
        self,
        sampler: Sampler,
        hasher: Hasher,
        calibration: Calibration | None = None,
        tau: PositiveFloat = 2.3,
        matches: Annotated[int, Field(ge=1, le=_PAPER_PATCHES)] = 12,
    ) -> None:
        if not isinstance(sampler, PatchSampler):
            raise ProfileError("detector 'match-count' reads only sampler 'patches'; use them both")
        self._sampler, self._tau, self._matches = sampler, tau, matches
        self._alphabet, self._law = hasher.alphabet, collision_law(hasher)
        self._region = Thresholds.of(calibration).region

    def find(self, key: Key, view: View, meaning: Meaning, fpr: float) -> Detection:
        shape = view.estimate.shape
        layout = patch_layout(shape)
        covered = np.broadcast_to(view.valid, shape).ravel()[layout].all(axis=1)
        seen = view.estimate.ravel()[layout][covered].astype(np.float64)
        if seen.any():  # inversion shrinks the noise, and tau is meant for unit variance
            seen /= np.sqrt(np.mean(seen**2))
        expected = self._sampler.patches(key, shape, meaning)[covered]
        count = int((np.linalg.norm(seen - expected, axis=1) < self._tau).sum())
        # Without the key, a codeword's squared distance from patch u is noncentral chi-squared.
        chances = chndtr(self._tau**2, PATCH_VALUES, (seen**2).sum(axis=1))
        log10_p = log10_poisson_binomial_tail(chances, count)
        needed = math.ceil(self._matches * len(layout) / _PAPER_PATCHES)
        found = count >= needed and log10_p <= math.log10(fpr)
        return Detection(found, count, log10_p, clues=(seen, covered))

    def judge(self, key: Key, view: View, meaning: Meaning, detection: Detection) -> Judgement:
        codebook = self._sampler.codebook(key, view.estimate.shape)
        content, found = self._content(codebook, meaning, detection), clusters(view, codebook)
        if found is None:
            return Judgement(content, Finding.UNDECIDED)
        region, narrow = Finding.UNSUPPORTED, False
        if self._region:
            region = Finding.FAIL if found.score >= self._region else Finding.PASS
            narrow = found.score >= _SPARE_SHARE * self._region
        foreign = found.largest if region == Finding.FAIL else None
        return Judgement(content, region, None, narrow, found.score, foreign, found.heat)

    def _content(self, codebook: Floats, meaning: Meaning, detection: Detection) -> Finding:
        """With the paper's 128 symbols, the count answers for content too.

        With fewer, an unrelated meaning picks enough right codewords to be found. So the count must
        be too large a share of the patches that match any codeword at all.
        """
        if self._alphabet >= _PAPER_ALPHABET:
            return Finding.PASS
        seen, covered = detection.clues
        distances = np.linalg.norm(codebook[covered] - seen[:, None], axis=2)
        legible = int((distances.min(axis=1) < self._tau).sum())
        chance = bdtrc(detection.score - 1, legible, self._law(meaning)(_UNRELATED_DEGREES))
        return Finding.PASS if chance <= _UNRELATED_CHANCE else Finding.UNDECIDED
