"""Describes where a picture's light, shade and edges lie. It needs no model.

Pictures are reduced to 8x8 samples a tile, and contrast is judged against the surroundings. So
compression, filters and tone curves change little, and another picture changes nearly everything.
"""

from collections.abc import Sequence

import numpy as np
import scipy
from PIL.Image import Image, Resampling

from sealmark.core.arrays import Floats

_SAMPLES, _POOLED = 8, 4
_WHOLE_GRID = 4
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_SATURATION = 0.5
"""Edges of colour alone count for less, since a grey copy has lost them."""
_FINE, _WIDE = 0.85, 3.0
_FAINT = 0.125
"""Of the picture's own contrast. Anything fainter counts for little."""
_EDGE_WEIGHT, _LEVEL_WEIGHT, _CONSTANT = 0.8, 0.35, 0.25


class LayoutEmbedder:
    def embed(self, images: Sequence[Image]) -> Floats:
        grids = [self.embed_tiles(image, _WHOLE_GRID, _WHOLE_GRID) for image in images]
        return np.reshape(grids, (len(images), -1)) / np.float32(_WHOLE_GRID)

    def embed_tiles(self, image: Image, rows: int, columns: int) -> Floats:
        small = image.resize((columns * _SAMPLES, rows * _SAMPLES), Resampling.BOX)
        colours = np.asarray(small, np.float32)
        colours += (1 - _SATURATION) * ((colours @ _LUMA)[..., None] - colours)
        colours /= np.sqrt(colours.var(axis=(0, 1)).mean()) + 1
        brightness = colours @ _LUMA
        maps = np.dstack([_shading(brightness), _EDGE_WEIGHT * _edges(colours)])
        # A plain tile has neither shading nor edges, so these two give it a direction.
        level = _LEVEL_WEIGHT * np.tanh(_by_tile((brightness - brightness.mean())[..., None], 1))
        vectors = np.dstack([_by_tile(maps, _POOLED), level, np.full_like(level, _CONSTANT)])
        return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32)


def _shading(brightness: Floats) -> Floats:
    band = _blurred(brightness, _FINE) - _blurred(brightness, _WIDE)
    return np.asarray(band / np.sqrt(_blurred(band**2, _WIDE) + _FAINT**2))


def _edges(colours: Floats) -> Floats:
    """Their direction and strength, in any channel, whichever side is the lighter."""
    down, across = np.gradient(_blurred(colours, _FINE), axis=(0, 1))
    xx, yy, xy = (
        np.mean(a * b, axis=-1) for a, b in ((across, across), (down, down), (across, down))
    )
    strength = np.sqrt(xx + yy + 1e-8)
    maps = [(xx - yy) / strength, 2 * xy / strength, strength - _blurred(strength, _WIDE)]
    return np.asarray(np.dstack(maps) / np.sqrt(_blurred(xx + yy, _WIDE) + _FAINT**2)[..., None])


def _by_tile(maps: Floats, side: int) -> Floats:
    """Each tile's maps, averaged down to `side` by `side`, as one vector."""
    rows, columns, block = len(maps) // _SAMPLES, maps.shape[1] // _SAMPLES, _SAMPLES // side
    pooled = maps.reshape(rows, side, block, columns, side, block, -1).mean(axis=(2, 5))
    return np.asarray(pooled.swapaxes(1, 2).reshape(rows, columns, -1) / side)


def _blurred(values: Floats, sigma: float) -> Floats:
    blurred: Floats = scipy.ndimage.gaussian_filter(values, sigma, mode="nearest", axes=(0, 1))
    return blurred
