"""Where an image could carry the mark. Flat and clipped areas can't, so they are no evidence."""

import numpy as np
from PIL import Image
from scipy import ndimage

from sealmark.core.arrays import Floats
from sealmark.core.roles import View
from sealmark.plugins.schemes.seal.excuses import clipped
from sealmark.plugins.schemes.seal.whitening import smooth

_FLAT = 0.15
"""Detail, in squared levels, under which an area is plain: a gradient has less, even as a JPEG."""


def texture(view: View) -> tuple[Floats, Floats]:
    """By cell: the power of the brightness's detail, and how fit it is to carry a mark, 0 to 1."""
    rows, columns = view.valid.shape

    def by_cell(values: Floats) -> Floats:
        return np.asarray(Image.fromarray(values).resize((columns, rows), Image.Resampling.BOX))

    brightness = view.image.convert("F").reduce(max(1, view.image.width // columns // 4))
    luma, sigma = np.asarray(brightness), max(0.5, brightness.width / columns / 4)
    power = ndimage.median_filter(
        by_cell((smooth(luma, sigma) - smooth(luma, 2.5 * sigma)) ** 2), 3
    )
    # The edge of a plain area is busy but bears no mark either, so the area is grown over it.
    least = ndimage.minimum_filter(power, 7)
    unclipped = 1 - by_cell(clipped(view.image).astype(np.float32))
    fitness = least**4 / (least**4 + _FLAT**4) * unclipped * view.valid
    return power, np.asarray(fitness, np.float32)
