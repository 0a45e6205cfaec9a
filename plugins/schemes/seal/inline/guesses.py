"""The scales, stretches and rotations that the search for the sync layer tries."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from sealmark.core.geometry.pose import Box
from sealmark.core.verdict import Effort

WINDOW = 64
"""The most cells along each side that one guess is tested on. Larger needs finer guesses."""
MAX_STRETCH = 1.4
_STEP = 0.85
"""In cells: how much the window's side differs from one guess to the next."""
_STRETCH_STEP = 1.15
_LEAST_SIDE = 0.55
"""Of the smallest usual picture's: a crop to half of its area has 0.71."""
_LEAST_SCALE, _MOST_SCALE = 0.55, 1.7
"""For a picture of a size that is not usual, how much it may have been resized."""
_FEWEST_CELLS, _MOST_CELLS, _FEWEST_PIXELS = 12, 272, 1.6
_MAX_ASPECT = 8
_SLIGHT_TURNS = -2, -1, 1, 2


class Guess(NamedTuple):
    across: float
    down: float
    """Pixels of the image to a cell."""
    degrees: float = 0.0
    any_way: bool = False
    """Whether it is also tried mirrored, and at each quarter turn."""

    @property
    def is_plain(self) -> bool:
        return self.across == self.down and not self.degrees


def families(
    area: Box, usual: Sequence[tuple[float, float]], cell: float, effort: Effort, whole: bool
) -> Iterator[list[Guess]]:
    """The likeliest first. `area` is in pixels, and the `usual` pictures' sizes are in cells.

    Only the `whole` image is taken to have been stretched or slightly turned.
    """
    if max(area.width, area.height) > _MAX_ASPECT * min(area.width, area.height):
        return
    side = math.sqrt(area.width * area.height)
    smallest, largest = (f(math.sqrt(math.prod(size)) for size in usual) for f in (min, max))
    fewest = min(_LEAST_SIDE * smallest, side / cell / _MOST_SCALE)
    most = max(1.05 * largest, side / cell / _LEAST_SCALE)
    if effort == Effort.THOROUGH:
        scales = _scales(side, fewest, max(1.45 * largest, side / cell), _STRETCH_STEP)
        yield [Guess(s, s, d, True) for s in scales for d in _turns(side / s, _STRETCH_STEP)]
        return
    scales = _scales(side, fewest, most, _STEP)
    yield [Guess(scale, scale, any_way=True) for scale in scales]
    if not whole or not scales:
        return
    near = [s for s in scales if 1 / MAX_STRETCH <= s / cell <= MAX_STRETCH]
    yield [*(Guess(s, cell) for s in near), *(Guess(cell, s) for s in near)]
    yield [
        Guess(scale, scale, turns * _turn_step(side / scale, _STEP))
        for scale in _scales(side, 0.9 * smallest, 1.05 * largest, _STEP)
        for turns in _SLIGHT_TURNS
    ]
    # Any crop of the most usual size, stretched to any shape.
    width, height = usual[0]
    yield [
        Guess(across, down)
        for down in _scales(area.height, 0.62 * height, 1.01 * height, _STRETCH_STEP)
        for across in _scales(area.width, 0.62 * width, 1.01 * width, _STRETCH_STEP)
        if 1.005 < max(across / down, down / across) <= MAX_STRETCH
    ]


def by_scale(family: Sequence[Guess]) -> Iterator[tuple[float, list[Guess]]]:
    return ((scale, list(alike)) for scale, alike in groupby(family, lambda guess: guess.down))


def _scales(pixels: float, fewest: float, most: float, step: float) -> list[float]:
    """Those at which a side of this many pixels has from `fewest` to `most` cells."""
    cells, scales = max(fewest, _FEWEST_CELLS), []
    while cells <= min(most, _MOST_CELLS, pixels / _FEWEST_PIXELS):
        scales.append(pixels / cells)
        cells += step * max(1, cells / WINDOW)
    return scales


def _turn_step(cells: float, step: float) -> float:
    return math.degrees(step / min(cells, WINDOW))


def _turns(cells: float, step: float) -> list[float]:
    """From -45 to 45 degrees, since the quarter turns come with every guess."""
    count = math.ceil(45 / _turn_step(cells, step))
    return [45 * turn / count for turn in range(-count, count) if turn]
