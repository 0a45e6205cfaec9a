"""Finds the rectangular pictures in a screenshot, a contact sheet or a collage. It needs no key."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
from numpy.typing import NDArray
from PIL.Image import Image

from sealmark.core.arrays import Floats, Integers
from sealmark.core.geometry.pose import WHOLE, Box

MAX_PANELS = 12
_SIDE = 640
_LINES = 14
_MIN_PIXELS = 40
_MAX_ASPECT = 2.6
_STEP = 8
"""The least difference in levels that can be an edge."""
_MIN_SIDE_SUPPORT, _MIN_MEAN_SUPPORT, _MIN_BUSY = 0.5, 0.75, 0.3
_CHANCE_SUPPORT = 0.55
"""A line that is this far on an edge may well be one within a picture."""
_SHAPE_COST = 0.5
_MIN_AREA = 0.03


def panels(image: Image) -> list[Box]:
    """In fractions of the image, the clearest first. No two overlap much."""
    if min(image.size) < _MIN_PIXELS or (factor := -(-max(image.size) // _SIDE)) > min(image.size):
        return []
    channels = np.moveaxis(np.asarray(image.reduce(factor), np.int16), -1, 0)
    rows, columns = _Lines.of(channels), _Lines.of(channels.swapaxes(1, 2))
    top, bottom = (index[:, None] for index in np.triu_indices(len(rows.places), 1))
    left, right = (index[None] for index in np.triu_indices(len(columns.places), 1))
    x0, y0, x1, y1 = np.broadcast_arrays(
        columns.places[left], rows.places[top], columns.places[right], rows.places[bottom]
    )
    across, down = rows.support(x0[0], x1[0]), columns.support(y0[:, 0], y1[:, 0])
    sides = np.stack([across[top[:, 0]], across[bottom[:, 0]], down[left[0]].T, down[right[0]].T])
    # A rectangle with a line right through it is more likely two pictures than one.
    divided = np.maximum(rows.inner(across), columns.inner(down).T)
    busy = np.pad(rows.busy.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
    width, height = x1 - x0, y1 - y0
    fit = (
        (sides.min(axis=0) >= _MIN_SIDE_SUPPORT)
        & (sides.mean(axis=0) >= _MIN_MEAN_SUPPORT)
        & (
            np.minimum(width, height)
            >= np.maximum(_MIN_PIXELS, np.maximum(width, height) / _MAX_ASPECT)
        )
        & (width * height >= _MIN_AREA * rows.busy.size)
        & (busy[y1, x1] - busy[y0, x1] - busy[y1, x0] + busy[y0, x0] >= _MIN_BUSY * width * height)
    )
    clearness = (
        (sides.mean(axis=0) + sides.min(axis=0)) / 2
        - (divided - _CHANCE_SUPPORT).clip(0)
        - _SHAPE_COST * abs(np.log(width / height))
    )
    boxes = np.stack([x0, y0, x1, y1], axis=-1)[fit]
    chosen: list[Box] = []
    for edges in boxes[np.argsort(-clearness[fit], kind="stable")].tolist():
        box = Box(*edges)
        if all(box.overlap(o) < 0.3 * max(o.area, box.area) for o in chosen):
            chosen.append(box)
        if len(chosen) == MAX_PANELS:
            break
    exact = (_sharpened(image, box.scaled(factor, factor), factor) for box in chosen)
    return [box for box in exact if box != WHOLE]


@dataclass(frozen=True)
class _Lines:
    """The longest straight edges between rows. The image's own two edges count among them."""

    places: Integers
    running: Floats
    """For each line, how many of its first n pixels lie on an edge."""
    busy: NDArray[np.bool_]

    @classmethod
    def of(cls, channels: NDArray[np.int16]) -> Self:
        steps = abs(np.diff(channels, axis=1, prepend=channels[:, :1])).max(axis=0)
        around = np.pad(steps, ((3, 3), (0, 0)), "edge")
        near = {by: around[3 + by : len(around) - 3 + by] for by in (-3, -2, -1, 1, 2, 3)}
        stands_out = steps > _STEP + (near[-3] + near[-2] + near[2] + near[3]) // 2
        beside_plain = np.minimum(np.minimum(near[-2], near[2]), np.minimum(near[-1], near[1])) <= 1
        edge = (stands_out | ((steps > 2 * _STEP) & beside_plain)).astype(np.float32)
        straight = scipy.ndimage.uniform_filter1d(edge, _MIN_PIXELS, axis=1) > 0.6
        length = (straight * np.sqrt(steps, dtype=np.float32)).sum(axis=1)
        peaks = np.flatnonzero((length == scipy.ndimage.maximum_filter1d(length, 3)) & (length > 0))
        inner = np.sort(peaks[np.argsort(-length[peaks], kind="stable")][:_LINES])
        support = np.pad(edge[inner], ((1, 1), (0, 0)), constant_values=1)
        running = np.pad(support.cumsum(axis=1), ((0, 0), (1, 0)))
        return cls(np.array([0, *inner, len(steps)]), running, steps > 0)

    def support(self, starts: Integers, stops: Integers) -> Floats:
        """(lines, spans): the share of each span that lies on an edge."""
        return np.asarray((self.running[:, stops] - self.running[:, starts]) / (stops - starts))

    def inner(self, support: Floats) -> Floats:
        """(pairs of lines, spans): the best support of any line between the two."""
        pairs = zip(*np.triu_indices(len(support), 1), strict=True)
        return np.stack([support[a + 1 : b].max(axis=0, initial=0) for a, b in pairs])


def _sharpened(image: Image, box: Box, reach: int) -> Box:
    """From rough pixels to exact fractions: each edge goes to the greatest step near it."""
    rough = np.minimum(box, image.size * 2).astype(int).tolist()
    exact = []
    for side, place in enumerate(rough):
        axis, length = side % 2, image.size[side % 2]
        if reach > 1 and 0 < place < length:
            strip = list(rough)
            strip[axis], strip[axis + 2] = max(0, place - reach - 1), min(length, place + reach + 1)
            pixels = np.asarray(image.crop(tuple(strip)), np.int16)
            steps = abs(np.diff(pixels, axis=1 - axis)).sum(axis=(axis, 2))
            place = strip[axis] + 1 + int(steps.argmax())
        exact.append(place / length)
    return Box(*exact)
