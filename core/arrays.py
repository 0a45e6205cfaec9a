"""The array types that cross hooks."""

import numpy as np
from numpy.typing import NDArray

from sealmark.core.errors import ComputeError, PluginError

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
Shape = tuple[int, int, int]
"""Channels, height and width of one image's noise."""


def checked(values: object, shape: tuple[int | None, ...], source: str) -> Floats:
    """What a plugin returned, as finite float32 of the promised shape (None is any length)."""
    array = np.asarray(values, dtype=np.float32)
    if array.ndim != len(shape) or any(
        want not in (None, got) for want, got in zip(shape, array.shape, strict=True)
    ):
        raise PluginError(
            f"the {source} gave an array of shape {array.shape}, not {shape}; repair that plugin"
        )
    if not np.isfinite(array).all():
        raise ComputeError(f"the {source} gave NaN or infinity; check its weights and device")
    return array


def unit(values: Floats) -> Floats:
    """Scaled to length 1 over the last three axes; zeros stay zeros."""
    squares = np.einsum("...ijk,...ijk->...", values, values, dtype=np.float64)
    scale = 1 / np.maximum(np.sqrt(squares), 1e-20)
    return np.asarray(values * np.asarray(scale, np.float32)[..., None, None, None], np.float32)
