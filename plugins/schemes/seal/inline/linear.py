"""A linear imitation of a reader, on brightness alone, that an FFT can search with."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import scipy
from PIL import Image
from scipy import fft

from sealmark.core.arrays import Floats
from sealmark.core.keys import seed_noise
from sealmark.plugins.lib.reader.network import windows

Read = Callable[[Image.Image, int, int], Floats]
"""A `PixelReader`'s `read`."""

SAMPLES = 2
"""To a cell, along each side. Four would find a fifth more, and cost ten times as much."""
_CELLS = 80
_REACH = 3
"""The filter's side, in cells."""
_RIDGE = 0.05


def brightness_detail(grey: Image.Image) -> Floats:
    """The finest detail, levelled so that edges don't drown quiet areas."""
    values = np.asarray(grey, np.float32)
    detail = values - scipy.ndimage.uniform_filter(values, 3)
    return np.asarray(
        detail / np.sqrt(scipy.ndimage.uniform_filter(detail**2, 3) + 0.5), np.float32
    )


def template(read: Read, pixels_a_cell: int, torus: Floats) -> Floats:
    """How noise (channels, side, side) shows in that detail, with a variance of 1."""
    kernel, length = _kernel(read, pixels_a_cell), SAMPLES * torus.shape[1]
    spread = np.zeros((len(torus), length, length), np.float32)
    spread[:, ::SAMPLES, ::SAMPLES] = torus
    shown = fft.irfft2((fft.rfft2(spread) * fft.rfft2(kernel, (length, length))).sum(axis=0))
    shown = np.roll(shown, -SAMPLES * (_REACH // 2), (0, 1))
    return np.asarray(shown / shown.std(), np.float32)


@lru_cache(maxsize=8)
def _kernel(read: Read, pixels_a_cell: int) -> Floats:
    """Fitted to what the reader makes of a picture of noise with a natural spectrum."""
    side = _CELLS * pixels_a_cell
    frequencies = np.hypot(*np.meshgrid(fft.fftfreq(side), fft.rfftfreq(side), indexing="ij"))
    clouds = fft.irfft2(fft.rfft2(seed_noise(0, 0, 3, side, side)) / (frequencies + 0.02) ** 1.5)
    pixels = 128 + (20 * clouds[0] + 8 * clouds) / clouds.std()
    picture = Image.fromarray(np.moveaxis(pixels, 0, -1).clip(0, 255).astype(np.uint8))
    noise = read(picture, _CELLS, _CELLS)
    grey = picture.convert("F").resize((SAMPLES * _CELLS,) * 2, Image.Resampling.BICUBIC)
    detail = np.pad(brightness_detail(grey), SAMPLES * (_REACH // 2))
    seen = windows(detail[None, ..., None], SAMPLES * _REACH, SAMPLES).reshape(_CELLS**2, -1)
    gram = seen.T @ seen
    ridge = _RIDGE * gram.diagonal().mean() * np.eye(len(gram))
    kernel = np.linalg.solve(gram + ridge, seen.T @ noise.reshape(len(noise), -1).T)
    return np.asarray(kernel.T.reshape(len(noise), SAMPLES * _REACH, -1), np.float32)
