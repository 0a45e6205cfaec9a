"""The region test of `seal-inline`: find the areas that were changed after sealing.

It works on blocks of cells. Each test gives every block a gain, and an area's score is the sum
of its gains. The weights were fitted on honest and tampered pictures, `mini`'s and real ones.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
from PIL import Image

from sealmark.core.arrays import Floats, Mask
from sealmark.core.roles import Caveats, View
from sealmark.plugins.schemes.seal.inline.tiles import Tiles
from sealmark.plugins.schemes.seal.region import Regions, wear_profiles
from sealmark.plugins.schemes.seal.shapes import best_rectangle
from sealmark.plugins.schemes.seal.texture import clipped_share, fine_power, pooled

_WEAR = 0, 0.03, 0.1, 0.3, 1, 3, 10, 30
_FLAT_POWER = 0.01
_SMALL_PICTURE, _MOST_BLOCKS = 48, 40

_EXPECTED, _PRESENT, _SILENT = 0.08, 0.22, 0.12
"""The weights of the mark that a block should show, of what it shows, and of showing nothing."""
_SILENT_ENERGY, _CLIPPED_EXCUSE = 0.03, 0.6
_SATURATING_Z = 30
"""A strong mark varies more from place to place than its noise would explain."""
_LAYOUT_ALONE = 1 / 3

_FAINT_CONTRAST, _SOFT = 0.022, 0.021
_MARK_IN_SOFT, _MARK_ANYWHERE, _AREA_COST = 2.4, 0.07, 0.012

_BARE, _GAP = 0.35, 1.7
"""A block is bare under this share of the mean mark. A gap lacks that percentage of the whole."""

_MOST_REGIONS, _FURTHER_REGION = 8, 0.6


@dataclass(frozen=True)
class Changes:
    lost: Floats
    """The gains for a mark that is missing."""
    moved: Floats
    """Those for a layout that no longer fits."""
    softened: Floats
    """Those for an area with shapes but neither detail nor mark, as a blur leaves it."""
    untested: float
    """The share that is too plain to show the mark."""
    has_gap: bool
    """Whether a sizeable area hardly shows the mark, for whatever reason other than being white."""
    reach: float
    """The score that a paste over a quarter of the picture would be expected to get."""

    @classmethod
    def fit(cls, view: View, seen: Floats, layers: Sequence[Floats], tiles: Tiles) -> Self:
        """`seen` is the estimate, of length 1, and `layers` are what is known of the mark."""
        known = np.tensordot([max(1e-6, np.vdot(seen, layer)) for layer in layers], layers, 1)
        cell_energy = (seen**2).sum(axis=0) + 1e-12
        grid = _block_grid(*cell_energy.shape)
        agreement = _sums((seen * known).sum(axis=0) / known.std(), grid)
        energy = _sums(cell_energy, grid)

        def mean(values: Floats) -> Floats:
            return np.asarray(_sums(values * cell_energy, grid) / energy)

        cell_power, clipped = fine_power(view), mean(clipped_share(view))
        power = np.exp(mean(np.log(cell_power + 1e-3)))
        least = np.exp(mean(np.log(scipy.ndimage.minimum_filter(cell_power, 7) + 1e-5)))
        shown = _sums(view.valid.astype(np.float32), grid) / (view.valid.size / energy.size)
        fitness = (1 - clipped) * least**2 / (least**2 + _FLAT_POWER**2)
        regions = Regions.of(agreement, energy, wear_profiles(power, fitness, _WEAR), shown > 0.5)

        usual, z = float(energy.sum() / shown.sum()), regions.z
        silent = shown * (1 - _CLIPPED_EXCUSE * clipped) / (1 + energy / usual / _SILENT_ENERGY)
        expected, damping = regions.strength**2 * energy, math.hypot(1, z / _SATURATING_Z)
        lost = _EXPECTED * expected - _PRESENT * z * agreement + _SILENT * z**2 * usual * silent
        soft = _softness(power, mean(tiles.contrast), shown > 0.5) * (1 - clipped)
        density = agreement / (max(z, 1) * usual)
        softened = soft - (_MARK_IN_SOFT * soft + _MARK_ANYWHERE) * density - _AREA_COST
        moved = _spread(tiles.gains(tiles.ratios), grid)
        untested = ((fitness < 0.5) & (scipy.ndimage.uniform_filter(density, 3) < 0.15)) * shown
        bare = _BARE * shown * (1 - clipped) - agreement * shown.sum() / max(agreement.sum(), 1)
        return cls(
            np.asarray(lost / damping, np.float32),
            moved,
            np.asarray(softened * shown * 100 / energy.size, np.float32),
            float(untested.sum() / shown.sum()),
            best_score([np.asarray(bare * 100 / energy.size, np.float32)]) >= _GAP,
            float(_EXPECTED * expected.sum() / damping + tiles.gains(0 * tiles.ratios).sum()) / 4,
        )

    def tests(self, caveats: Caveats, layout_fails: bool, blur_weight: float) -> list[Floats]:
        """The gains of each test that applies. A layout that fits always counts in favour.

        Where most of the layout fails, it alone sets no region apart.
        """
        moved = self.moved.clip(max=0) if caveats.rough else self.moved
        alone = np.float32(0 if layout_fails else _LAYOUT_ALONE) * moved
        if caveats.partial:
            return [alone]
        if caveats.rough:
            return [alone, self.lost + moved]
        return [alone, self.lost + moved, np.float32(blur_weight) * self.softened]


def best_score(tests: Sequence[Floats]) -> float:
    return max(float(gains[best_rectangle(gains)].sum()) for gains in tests)


def changed_areas(tests: Sequence[Floats], limit: float) -> Mask:
    """The rectangle with the best score, and each further one that comes near the limit."""
    mask = np.zeros(tests[0].shape, bool)
    for _ in range(_MOST_REGIONS):
        rest = [np.where(mask, np.float32(-limit), gains) for gains in tests]
        found = [(gains, best_rectangle(gains)) for gains in rest]
        gains, box = max(found, key=lambda pair: pair[0][pair[1]].sum())
        if gains[box].sum() < _FURTHER_REGION * limit:
            break
        mask |= box
    return mask


def heat(tests: Sequence[Floats], limit: float) -> Floats:
    """1 where a tenth of the picture, if it were all like that, would reach the limit."""
    local = np.max([scipy.ndimage.gaussian_filter(gains, 0.7) for gains in tests], axis=0)
    return np.asarray((local * local.size / 10 / limit).clip(0, 1), np.float32)


def _softness(power: Floats, steepness: Floats, shown: Mask) -> Floats:
    """1 where there is contrast, but far less fine detail for it than elsewhere in the picture."""
    sharpness = power / (steepness + _FAINT_CONTRAST) ** 2
    relative = sharpness / np.percentile(sharpness[shown], 65)
    return np.asarray(steepness**2 / (steepness**2 + _FAINT_CONTRAST**2) / (1 + relative / _SOFT))


def _block_grid(rows: int, columns: int) -> tuple[int, int]:
    longest = max(rows, columns)
    side = 2 if longest <= _SMALL_PICTURE else max(4, longest // _MOST_BLOCKS)
    return max(1, rows // side), max(1, columns // side)


def _sums(cells: Floats, grid: tuple[int, int]) -> Floats:
    return pooled(cells, grid) * np.float32(cells.size / math.prod(grid))


def _spread(by_tile: Floats, grid: tuple[int, int]) -> Floats:
    """Each tile's value, shared among its blocks."""
    copies = Image.fromarray(np.float32(by_tile)).resize(grid[::-1], Image.Resampling.NEAREST)
    return np.asarray(np.asarray(copies) * by_tile.size / math.prod(grid), np.float32)
