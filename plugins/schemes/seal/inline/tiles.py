"""The layout test: how well the sealed code still fits each tile of the picture."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from sealmark.core.arrays import Floats, Mask
from sealmark.core.roles import View
from sealmark.plugins.lib.collision_law import Law
from sealmark.plugins.schemes.seal.content import Agreement
from sealmark.plugins.schemes.seal.inline.layers import (
    LAYOUT_SHARE,
    PILOT_SHARE,
    Code,
    tile_grid,
)
from sealmark.plugins.schemes.seal.texture import contrast, pooled

_SHOWN = 0.85
"""A tile is tested if the image covers this much of it."""
_PLAIN_CONTRAST = 0.1
_FAILING_RATIO = 0.33
_HONEST_RATIO, _PLAIN_RATIO, _SPREAD = 0.8, 0.42, 0.225
"""An honest tile's ratio, a plain one's, and how much they vary from tile to tile."""


@dataclass(frozen=True)
class Tiles:
    whole: Agreement
    """Of all the tested tiles."""
    ratios: Floats
    """By tile: 1 if its code fits wholly, and 0 if it fits by chance."""
    error: float
    """The standard error of each."""
    plainness: Floats
    tested: Mask
    contrast: Floats
    """The view's, by cell."""

    @classmethod
    def measure(
        cls, view: View, seen: Floats, code: Code, pilot: Floats, alphabet: int, law: Law
    ) -> Self | None:
        """None if the image shows no tile whole."""
        grid = tile_grid(seen.shape)
        tested = pooled(view.valid.astype(np.float32), grid) >= _SHOWN
        if not tested.any():
            return None
        by_code = code.sums(seen * code.layer).reshape(*grid, -1)
        by_pilot = code.sums(seen * pilot) * math.sqrt(LAYOUT_SHARE / PILOT_SHARE)
        steepness = contrast(view)
        plainness = np.reciprocal(1 + pooled(steepness**2, grid) / _PLAIN_CONTRAST**2)
        weights = _weights(tested, plainness)
        weighted = (by_code * weights[..., None]).ravel()
        whole = Agreement(weighted, by_pilot * weights.mean(), alphabet, law)
        expected = max(float(by_pilot.sum()), 1e-3) / tested.size
        ratios = np.asarray(by_code.sum(axis=-1) / expected, np.float32)
        error = float(np.linalg.norm(seen)) * tested.size**-0.5 / expected
        return cls(whole, ratios, error, plainness, tested, steepness)

    def fail_outside(self, areas: Mask) -> bool:
        """Whether the tiles beyond these areas of the picture fit hardly better than by chance."""
        outside = pooled(areas.astype(np.float32), self.tested.shape) < 0.25
        weights = _weights(self.tested & outside, self.plainness)
        return bool((weights * self.ratios).sum() < _FAILING_RATIO * weights.sum())

    def gains(self, ratios: Floats) -> Floats:
        """By tile, for these ratios: the log-likelihood of other content against the sealed one."""
        honest = _HONEST_RATIO + (_PLAIN_RATIO - _HONEST_RATIO) * self.plainness
        gains = ((ratios - honest) ** 2 - ratios**2) / (2 * (self.error**2 + _SPREAD**2))
        return np.asarray(gains * self.tested, np.float32)


def _weights(tested: Mask, plainness: Floats) -> Floats:
    """A plain tile counts for little, since it has little layout."""
    return np.asarray(tested * (1.01 - plainness))
