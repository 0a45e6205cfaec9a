"""The reader, with its shipped weights or a last layer of its own."""

from collections.abc import Sequence

import numpy as np
from PIL.Image import Image

from sealmark.core.arrays import Floats
from sealmark.core.errors import ProfileError
from sealmark.core.io.sizes import Size
from sealmark.core.roles import Generator
from sealmark.plugins.lib.reader import network
from sealmark.plugins.lib.reader.storage import decode_head, load_weights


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
            self._weights["head"] = decode_head(head, (side, side, features, wanted))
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
        return network.read(self._weights, image, rows, columns)
