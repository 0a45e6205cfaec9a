"""How much of an image a marked picture takes up, and whether the rest is only a border."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image, ImageFilter

from sealmark.core.geometry.pose import WHOLE, Box, Pose

_SIDE = 768
_MARGIN = 3
"""Pixels around the picture that resampling and compression smear."""
_MEAN_STRAY, _INK = 6, 48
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
        outside = np.asarray(inside.filter(ImageFilter.MaxFilter(2 * _MARGIN + 1))) == 0
        plain = _is_plain(np.asarray(small)[outside], outside.size)
        return cls(float(np.mean(np.asarray(inside) > 0)), box, plain)


def _is_plain(pixels: np.typing.NDArray[np.uint8], total: int) -> bool:
    if not len(pixels):
        return True
    stray = abs(pixels - np.median(pixels, axis=0)).max(axis=1)
    return bool(stray.mean() <= _MEAN_STRAY and (stray > _INK).sum() <= _MOST_INK * total)
