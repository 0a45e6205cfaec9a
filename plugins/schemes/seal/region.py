"""The region test of `seal-beacon`: find an area that could carry the mark and doesn't.

In a cell that holds the mark at strength s, the estimate dotted with the sealed noise is about
N(s * energy, energy); in a foreign cell, s is 0. The strength is fitted to the rest of the image.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sealmark.core.arrays import Floats, Mask
from sealmark.core.roles import View
from sealmark.plugins.schemes.seal.shapes import best_rectangle, best_shape, outline
from sealmark.plugins.schemes.seal.texture import texture
from sealmark.plugins.schemes.seal.whitening import smooth

_WEAR = 0, 1, 2, 4, 8, 16, 32, 64, 128
_HONEST_SHARE = 0.6
"""An honest area may keep only this share of the fitted strength, and must not be accused."""
_MASK_SHARE = 0.8
_EDGE_COST = 2.0
_SHAPE_ADVANTAGE = 12.0
"""The log-likelihood by which a free shape must beat a rectangle, which overfits less."""


def wear_profiles(power: Floats, fitness: Floats, halving: Sequence[float]) -> Floats:
    """Wear takes the mark from faint texture first. At a power of `halving`, half is left."""
    levels = np.array(halving, np.float32)[:, None, None]
    return np.asarray(fitness * (power + 1e-9) / (power + levels + 1e-9), np.float32)


@dataclass(frozen=True)
class Regions:
    agreement: Floats
    energy: Floats
    strength: Floats
    z: float
    """The strength where nothing weakens it. With energies that add up to 1, it is a z score."""

    @classmethod
    def fit(cls, view: View, unit: Floats, template: Floats) -> "Regions":
        """`unit` is the whitened estimate, and `template` what is known of the sealed noise."""
        values = unit * np.sqrt(len(unit) * view.valid.sum(), dtype=np.float32)
        agreement, energy = (values * template).sum(axis=0), (values**2).sum(axis=0)
        return cls.of(agreement, energy, wear_profiles(*texture(view), _WEAR), view.valid)

    @classmethod
    def of(cls, agreement: Floats, energy: Floats, profiles: Floats, valid: Mask) -> "Regions":
        """The strength is a multiple of whichever of the `profiles` fits best."""

        def fitted(options: Floats, cells: Mask) -> "Regions":
            seen = (options * agreement)[:, cells].sum(axis=1).clip(0)
            spread = (options**2 * energy)[:, cells].sum(axis=1) + 1e-9
            best = np.argmax(seen**2 / spread)
            strength = options[best] * seen[best] / spread[best]
            return cls(agreement, energy, strength, float(seen[best] / spread[best]))

        regions = fitted(profiles[:1], valid)
        for _ in range(2):  # a paste would drag the fit down, so leave the suspect out
            regions = fitted(profiles, valid & ~best_rectangle(regions.gains(1)))
        return regions

    def gains(self, share: float) -> Floats:
        """By cell, the log-likelihood of no mark against `share` of the fitted strength."""
        strength = share * self.strength
        return np.asarray(strength**2 * self.energy / 2 - strength * self.agreement, np.float32)

    def score(self) -> float:
        gains = self.gains(_HONEST_SHARE)
        return float(gains[best_rectangle(gains)].sum())

    def reach(self) -> float:
        """The score that a paste over a quarter of the image would be expected to get."""
        return float(((_HONEST_SHARE * self.strength) ** 2 * self.energy).sum() / 8)

    def mask(self) -> Mask:
        gains, cost = (
            self.gains(_MASK_SHARE),
            _EDGE_COST * _MASK_SHARE * float(self.strength.mean()),
        )
        box, shape = best_rectangle(gains), best_shape(gains, cost)
        box_worth, shape_worth = (gains[m].sum() - cost * outline(m) for m in (box, shape))
        return shape if shape.any() and shape_worth > box_worth + _SHAPE_ADVANTAGE else box

    def absence(self) -> Floats:
        """From 0, where the mark is as strong as expected or can't be, to 1 where it is missing."""
        expected = smooth(self.strength**2 * self.energy, 2)
        missing = expected - smooth(self.strength * self.agreement, 2)
        share = missing / (expected + 0.15 * expected.mean() + 1e-9)
        return np.asarray(((share - 0.25) / 0.6).clip(0, 1), np.float32)
