"""The reader, with its shipped weights or a last layer of its own."""

import base64
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL.Image import Image

from sealmark.core.arrays import Floats
from sealmark.core.errors import ProfileError, choices
from sealmark.core.roles import Generator
from sealmark.core.sizes import Size
from sealmark.plugins.reader import network

_SHIPPED = Path(__file__).with_name("weights")
_BAND_CELLS = 4096
"""A picture goes through the layers in bands of about this many cells, which fit in the cache."""
_MIN_BAND_ROWS = 32


class Reader:
    """`weights` names a shipped file. `head`, from `calibrate`, takes the place of its last layer:
    little-endian float16, in base64.
    """

    stages = 1
    pixels_a_cell = network.CELL

    def __init__(self, generator: Generator, weights: str, head: str | None = None) -> None:
        self._generator, self._weights = generator, load_weights(weights)
        side, _, features, channels = self._weights["head"].shape
        wanted = generator.noise_shape(generator.sizes[0])[0]
        if head is not None:
            self._weights["head"] = _decode_head(head, (side, side, features, wanted))
        elif channels != wanted:
            raise ProfileError(
                f"reader {weights!r} gives {channels} channels and the model's noise has {wanted}; "
                "choose another, or set inverter.name=one-call and let `calibrate` fit one"
            )

    def encode(self, images: Sequence[Image]) -> Floats:
        _, rows, columns = self._generator.noise_shape(Size(*images[0].size))
        return np.stack([self.read(image, rows, columns) for image in images])

    def estimate(self, encoded: Floats, stage: int) -> Floats:
        return encoded

    def read(self, image: Image, rows: int, columns: int) -> Floats:
        pixels, cell = network.to_pixels(image, rows, columns)[None], network.CELL
        noise = np.empty((self._weights["head"].shape[-1], rows, columns), np.float32)
        step = max(_MIN_BAND_ROWS, _BAND_CELLS // columns)
        for top in range(0, rows, step):
            start, stop = max(0, top - network.REACH), top + step + network.REACH
            band = network.estimate(
                self._weights, pixels[:, start * cell : stop * cell], network.NUMPY
            )
            noise[:, top : top + step] = np.moveaxis(band[0, top - start :][:step], -1, 0)
        return noise


def load_weights(name: str) -> dict[str, Floats]:
    shipped = {path.stem: path for path in _SHIPPED.glob("*.npz")}
    if name not in shipped:
        raise ProfileError(
            f"no reader is named {name!r}; choose from {choices(shipped)}, or upgrade Sealmark"
        )
    with np.load(shipped[name]) as arrays:
        return dict(arrays)


def encode_head(kernel: Floats) -> str:
    """Only an estimate's direction matters, so the kernel is scaled to suit float16."""
    return base64.b64encode((kernel / abs(kernel).max()).astype("<f2").tobytes()).decode()


def _decode_head(text: str, shape: tuple[int, ...]) -> Floats:
    try:
        kernel = np.frombuffer(base64.b64decode(text, validate=True), "<f2").reshape(shape)
    except ValueError:
        raise ProfileError(
            "the reader's head is damaged, or was fitted to another model; restore the profile, "
            "or run `sealmark calibrate --new-reader`"
        ) from None
    return kernel.astype(np.float32)
