"""The reader's network: a few small layers that turn a picture's fine detail into its noise.

Arrays are channels last, (count, rows, columns, channels). The layers are written once, over a
`Backend`, so that NumPy runs them and torch fits them.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from PIL import Image

from sealmark.core.arrays import Floats

CELL = 4
"""Pictures are resized to this many pixels for each cell of the noise, along each side."""
REACH = 4
"""A cell's estimate depends on no pixel that is further away than this many cells."""
_STRIP_CELLS = 1024
_BAND_CELLS = 8192
"""A picture goes through the layers in bands of about this many cells, to bound its memory."""
_MIN_BAND_ROWS = 32

Weights = Mapping[str, Any]
"""By layer. A kernel is (height, width, inputs, outputs)."""


class Backend(NamedTuple):
    math: Any
    """The module with `sqrt`, `log` and `tanh`."""
    pad: Callable[[Any, int], Any]
    """Repeats the edges."""
    convolve: Callable[[Any, Any, int], Any]
    """Of values, a kernel and a stride, without padding."""


def read(weights: Weights, image: Image.Image, rows: int, columns: int) -> Floats:
    """The estimate (channels, rows, columns) of an RGB image's noise."""
    pixels = to_pixels(image, rows, columns)[None]
    noise = np.empty((weights["head"].shape[-1], rows, columns), np.float32)
    step = max(_MIN_BAND_ROWS, _BAND_CELLS // columns)
    for top in range(0, rows, step):
        start, stop = max(0, top - REACH), top + step + REACH
        band = estimate(weights, pixels[:, start * CELL : stop * CELL], NUMPY)
        noise[:, top : top + step] = np.moveaxis(band[0, top - start :][:step], -1, 0)
    return noise


def to_pixels(image: Image.Image, rows: int, columns: int) -> np.typing.NDArray[np.uint8]:
    """What the network takes for an RGB image whose noise has this many cells."""
    factor, rest = divmod(image.width, columns * CELL)
    if rest or image.height != factor * rows * CELL:
        return np.asarray(image.resize((columns * CELL, rows * CELL), Image.Resampling.BICUBIC))
    return np.asarray(image.reduce(factor))


def features(weights: Weights, pixels: Any, backend: Backend) -> Any:
    """All but the last layer, which alone belongs to one latent space."""
    math, pad, convolve = backend
    detail = convolve(pad(pixels, CELL // 2), weights["filters"], CELL)

    # Edges and strong textures owe little to the noise. Each filter is therefore divided by the
    # power of its like around it, and then weighted by what those powers say about the place.
    squares = detail * detail
    around = pad(squares, 1)
    around = around[:, :-2] + around[:, 1:-1] + around[:, 2:]
    around = around[:, :, :-2] + around[:, :, 1:-1] + around[:, :, 2:]
    power = (around + squares * weights["own_power"]) @ weights["pooling"] + weights["floor"]
    trust = 1 + math.tanh(_dense(weights, "gate_out", _relu(weights, "gate_in", math.log(power))))
    levelled = detail * trust / math.sqrt(power)

    hidden = convolve(pad(_relu(weights, "narrow", levelled), 1), weights["mixing"], 1)
    return levelled + _dense(weights, "widen", hidden.clip(min=0))


def estimate(weights: Weights, pixels: Any, backend: Backend) -> Any:
    return backend.convolve(backend.pad(features(weights, pixels, backend), 1), weights["head"], 1)


def windows(values: Floats, side: int, stride: int = 1) -> Floats:
    """A view (count, rows, columns, side, side, channels) of what a kernel sees."""
    (count, rows, columns, channels), (image, row, column, value) = values.shape, values.strides
    shape = count, (rows - side) // stride + 1, (columns - side) // stride + 1, side, side, channels
    strides = image, stride * row, stride * column, row, column, value
    return as_strided(values, shape, strides, writeable=False)


def _dense(weights: Weights, name: str, values: Any) -> Any:
    result = values @ weights[name]
    result += weights[f"{name}_bias"]
    return result


def _relu(weights: Weights, name: str, values: Any) -> Any:
    return _dense(weights, name, values).clip(min=0)


def _pad(values: Floats, width: int) -> Floats:
    """As `np.pad` would, whose own overhead holds up other threads."""
    count, rows, columns, channels = values.shape
    padded = np.empty((count, rows + 2 * width, columns + 2 * width, channels), np.float32)
    middle = padded[:, width:-width]
    middle[:, :, width:-width] = values
    middle[:, :, :width], middle[:, :, -width:] = values[:, :, :1], values[:, :, -1:]
    padded[:, :width], padded[:, -width:] = middle[:, :1], middle[:, -1:]
    return padded


def _convolve(values: Floats, kernel: Floats, stride: int) -> Floats:
    """A matrix product for each strip of rows, which is small enough to stay in the cache."""
    seen, matrix = windows(values, len(kernel), stride), kernel.reshape(-1, kernel.shape[-1])
    count, rows, columns = seen.shape[:3]
    result = np.empty((count, rows * columns, matrix.shape[1]), np.float32)
    step = max(1, _STRIP_CELLS // columns)
    for image in range(count):
        for top in range(0, rows, step):
            strip = seen[image, top : top + step].reshape(-1, len(matrix))
            np.matmul(strip, matrix, out=result[image, top * columns : (top + step) * columns])
    return result.reshape(count, rows, columns, -1)


NUMPY = Backend(np, _pad, _convolve)
