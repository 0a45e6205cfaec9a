"""How much of an image a marked picture takes up, and whether the rest is only a border."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
from PIL import Image, ImageFilter

from sealmark.core.geometry.pose import WHOLE, Box, Pose

_SIDE = 768
_MARGIN = 0.012
"""Of the picture's side, and at least three pixels: what resampling and compression smear."""
_MEAN_STRAY, _INK, _COLOURED_INK = 1.5, 14, 48
"""Levels from the border's colour: what it may stray by on average, and what counts as drawn."""
_MOST_INK = 1e-4


@dataclass(frozen=True)
class Coverage:
    share: float
    box: Box
    """In fractions of the image."""
    plain_border: bool
    """Whether all that lies outside the picture has one colour."""

    @classmethod
    def of(cls, pose: Pose, image: Image.Image) -> Self:
        box = Box(*np.clip(pose.bounds(), pose.content[:2] * 2, pose.content[2:] * 2).tolist())
        if pose.degrees % 90 == 0 and np.allclose(box, WHOLE, atol=0.002):
            return cls(1.0, WHOLE, True)
        small = image.reduce(-(-max(image.size) // _SIDE))
        shown = Image.new("L", small.size)
        shown.paste(255, box.scaled(*small.size).rounded())
        canvas = pose.project(Image.new("L", (8, 8), 255), small.size)
        inside = Image.composite(canvas, shown, shown)
        covered = np.asarray(inside) > 0
        margin = max(3, round(_MARGIN * covered.sum() ** 0.5))
        outside = ~scipy.ndimage.maximum_filter(covered, 2 * margin + 1)
        colours = np.asarray(small.filter(ImageFilter.BoxBlur(0.5)).convert("YCbCr"))
        return cls(float(covered.mean()), box, _is_plain(colours[outside], outside.size))


def _is_plain(colours: np.typing.NDArray[np.uint8], total: int) -> bool:
    """Compression smears colour further than brightness."""
    if not len(colours):
        return True
    stray = abs(colours - np.median(colours, axis=0))
    ink = (stray > (_INK, _COLOURED_INK, _COLOURED_INK)).any(axis=1)
    return bool(stray.mean(axis=0).max() <= _MEAN_STRAY and ink.sum() <= _MOST_INK * total)
