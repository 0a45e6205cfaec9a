"""Finds plain borders, letterbox bars, and mats that cut a picture to a shape."""

import numpy as np
import scipy
from numpy.typing import NDArray
from PIL.Image import Image, fromarray

from sealmark.core.arrays import Mask
from sealmark.core.geometry.pose import WHOLE, Box

_TOLERANCE = 12
"""Mean levels by which a border's line may stray from its colour: JPEG rings beside an edge."""
_MIN_CONTENT = 0.15
_MAT_SHARES = 0.02, 0.4
"""A circle in a square leaves 0.21."""
_SYMMETRY = 0.9


def content_boxes(image: Image) -> list[Box]:
    """Where the picture may lie inside a border; empty if there is no border.

    A plain sky runs on into a border of its colour, so one guess takes opposite sides as equal.
    """
    pixels = np.asarray(image)
    height, width, _ = pixels.shape
    top, bottom = _depth(pixels), _depth(pixels[::-1])
    if top + bottom > height * (1 - _MIN_CONTENT):
        return []
    across = pixels[top : height - bottom].swapaxes(0, 1)
    left, right = _depth(across), _depth(across[::-1])
    if left + right > width * (1 - _MIN_CONTENT):
        return []
    if left or right:  # side bars dilute the rows, so look again without them
        inner = pixels[:, left : width - right]
        top, bottom = min(top, _depth(inner)), min(bottom, _depth(inner[::-1]))
    x, y = min(left, right), min(top, bottom)
    trims = [(left, top, right, bottom), (x, y, x, y), (x, 0, x, 0), (0, y, 0, y)]
    boxes = [Box(a / width, b / height, 1 - c / width, 1 - d / height) for a, b, c, d in trims]
    return [box for box in dict.fromkeys(boxes) if box != WHOLE]


def mat(image: Image) -> Mask | None:
    """The plain corners around a round or rounded picture, such as an avatar, if it has them."""
    pixels = np.asarray(image, np.int16)
    areas, _ = scipy.ndimage.label(abs(pixels - pixels[0, 0]).max(axis=2) <= _TOLERANCE)
    corners = areas[[0, 0, -1, -1], [0, -1, 0, -1]]
    hidden = np.isin(areas, corners)
    if not (corners.all() and _MAT_SHARES[0] <= hidden.mean() <= _MAT_SHARES[1]):
        return None
    if (hidden & hidden[::-1] & hidden[:, ::-1]).sum() < _SYMMETRY * hidden.sum():
        return None
    return np.asarray(scipy.ndimage.binary_dilation(hidden, iterations=max(image.size) // 100 + 1))


def without_mat(image: Image, hidden: Mask) -> Image:
    """Each hidden pixel takes the colour of the nearest that is not."""
    nearest = scipy.ndimage.distance_transform_edt(
        hidden, return_distances=False, return_indices=True
    )
    return fromarray(np.asarray(image)[tuple(nearest)])


def _depth(lines: NDArray[np.uint8]) -> int:
    """How many lines, from the first, have the first one's single colour."""
    colour = np.median(lines[0], axis=0).astype(np.float32)
    if np.abs(lines[0] - colour).mean() > _TOLERANCE / 2:
        return 0
    stray = np.abs(lines - colour).mean(axis=(1, 2))
    if not (stray > _TOLERANCE).any():
        return 0
    # Resampling and compression smear the edge: it lies where half the step has been made.
    first = int(np.argmax(stray > _TOLERANCE))
    reach = stray[first : first + max(2, len(lines) // 100)]
    return first + int(np.argmax(reach >= reach.max() / 2))
