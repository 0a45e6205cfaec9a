"""Where an image could carry the mark. Flat and clipped areas can't, so they are no evidence."""

import numpy as np
import scipy
from PIL import Image

from sealmark.core.arrays import Floats
from sealmark.core.roles import View
from sealmark.plugins.schemes.seal.excuses import clipped
from sealmark.plugins.schemes.seal.whitening import smooth

_FLAT = 0.15
"""Detail, in squared levels, under which an area is plain: a gradient has less, even as a JPEG."""


def contrast(view: View) -> Floats:
    """By cell: how fast the colour changes from cell to cell, in the picture's own range."""
    cells = view.image.resize(view.valid.shape[::-1], Image.Resampling.BOX)
    colours = np.moveaxis(np.asarray(cells, np.float32), -1, 0)
    down, across = np.gradient(smooth(colours, 0.85), axis=(1, 2))
    spread = np.sqrt(colours.var(axis=(1, 2)).mean()) + 1
    return np.asarray(np.sqrt(np.mean(down**2 + across**2, axis=0)) / spread, np.float32)


def fine_power(view: View) -> Floats:
    """By cell: the power of the brightness's detail, in squared levels."""
    columns = view.valid.shape[1]
    brightness = view.image.convert("F").reduce(max(1, view.image.width // columns // 4))
    luma, sigma = np.asarray(brightness), max(0.5, brightness.width / columns / 4)
    detail = smooth(luma, sigma) - smooth(luma, 2.5 * sigma)
    power: Floats = scipy.ndimage.median_filter(pooled(detail**2, view.valid.shape), 3)
    return power


def clipped_share(view: View) -> Floats:
    return pooled(clipped(view.image).astype(np.float32), view.valid.shape)


def texture(view: View) -> tuple[Floats, Floats]:
    """By cell: the power of its detail, and how fit it is to carry a mark, from 0 to 1."""
    power = fine_power(view)
    # The edge of a plain area is busy but bears no mark either, so the area is grown over it.
    least = scipy.ndimage.minimum_filter(power, 7)
    fitness = least**4 / (least**4 + _FLAT**4) * (1 - clipped_share(view)) * view.valid
    return power, np.asarray(fitness, np.float32)


def pooled(values: Floats, grid: tuple[int, ...]) -> Floats:
    """The mean over each part of a coarser grid."""
    rows, columns = grid
    whole = Image.fromarray(np.float32(values))
    return np.asarray(whole.resize((columns, rows), Image.Resampling.BOX))
