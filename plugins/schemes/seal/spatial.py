"""The paper's spatial test: patches far from every codeword are scattered, unless pasted."""

from dataclasses import dataclass

import numpy as np
import scipy

from sealmark.core.arrays import Floats, Mask
from sealmark.core.roles import View
from sealmark.plugins.schemes.seal.patches import patch_layout
from sealmark.plugins.schemes.seal.texture import texture

_PERCENTILE = 80
_COUNT_VARIANCE = 0.045
"""Of the number of components, for each block, when they are scattered."""


@dataclass(frozen=True)
class Clusters:
    score: float
    """By how many standard deviations the components are fewer than scattering would give."""
    largest: Mask
    heat: Floats


def clusters(view: View, codebook: Floats) -> Clusters | None:
    """Cut the map of least distances at its 80th percentile, and count connected components.

    None if too little of the image has texture.
    """
    _, height, width = shape = view.estimate.shape
    layout = patch_layout(shape)
    # Each patch is scaled to a codeword's length, or the map would show only where the estimate
    # is loud, and every object would be a cluster.
    patches = view.estimate.ravel()[layout]
    patches = patches / (np.sqrt(np.mean(patches**2, axis=1, keepdims=True)) + 1e-12)
    distances = np.zeros(shape, np.float32)
    distances.reshape(-1)[layout] = np.linalg.norm(codebook - patches[:, None], axis=2).min(axis=1)[
        :, None
    ]

    def by_block(cells: Floats) -> Floats:
        rows, columns = height // 2, width // 2
        blocks = cells[: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2)
        return np.asarray(blocks.mean(axis=(1, 3)))

    def by_cell(blocks: Floats) -> Floats:
        return np.pad(blocks.repeat(2, axis=0).repeat(2, axis=1), ((0, height % 2), (0, width % 2)))

    heat, usable = by_block(distances.mean(axis=0)), by_block(texture(view)[1]) > 0.5
    if usable.mean() < 0.5:
        return None
    low, cut = np.percentile(heat[usable], [50, _PERCENTILE])
    far = usable & (heat > cut)
    labels, count = scipy.ndimage.label(far)
    if not count:
        return None
    # Scattered at density p, there are about p - 2p^2 + p^4 components a block (Euler's formula).
    density = 1 - _PERCENTILE / 100
    scattered = usable.sum() * (density - 2 * density**2 + density**4)
    largest = labels == 1 + np.bincount(labels[far] - 1).argmax()
    filled = scipy.ndimage.binary_fill_holes(largest | scipy.ndimage.binary_closing(largest))
    return Clusters(
        float((scattered - count) / np.sqrt(_COUNT_VARIANCE * usable.sum())),
        by_cell(np.asarray(filled, np.float32)) > 0,
        by_cell((usable * (heat - low) / (2 * (cut - low) + 1e-9)).clip(0, 1).astype(np.float32)),
    )
