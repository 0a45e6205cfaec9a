"""Keyed noise that depends on position alone, so that it needs no size and a crop keeps its part.

Each latent value gets a complex Gaussian G and a slot k. The layer for word w is
Re(G exp(2 pi i k w / 65536)), which is standard normal. One FFT scores every word.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from sealmark.core.arrays import Floats, Shape
from sealmark.core.keys import Key

WORD_BITS = 16
WORDS = 1 << WORD_BITS
Origin = tuple[int, int]

_BLOCK = 32
_VALUE = np.dtype([("length", "<u4"), ("phase", "<u2"), ("slot", "<u2")])


@dataclass(frozen=True, eq=False)
class Field:
    """Each array has the shape of the noise."""

    lengths: Floats
    phases: NDArray[np.uint16]
    slots: NDArray[np.uint16]

    @classmethod
    def draw(cls, key: Key, shape: Shape, origin: Origin = (0, 0)) -> Self:
        """The window of this shape whose first cell is `origin`."""
        (channels, rows, columns), (top, left) = shape, origin
        blocks = [
            [
                _block(key, channels, row, column)
                for column in range(left // _BLOCK, (left + columns - 1) // _BLOCK + 1)
            ]
            for row in range(top // _BLOCK, (top + rows - 1) // _BLOCK + 1)
        ]
        window = np.block(blocks)[:, top % _BLOCK :, left % _BLOCK :][:, :rows, :columns]
        values = np.ascontiguousarray(window).view(_VALUE)
        # Box and Muller's transform, from a uniform value that is never 0.
        uniform = (values["length"].astype(np.float32) + np.float32(0.5)) * np.float32(2**-32)
        return cls(np.sqrt(-2 * np.log(uniform)), values["phase"].copy(), values["slot"].copy())

    def layer(self, word: int = 0) -> Floats:
        return np.asarray(
            self.lengths * np.cos(_radians(self.phases + self.slots * np.uint16(word)))
        )

    def scores(self, values: Floats) -> Floats:
        """Each word's layer dotted with an array of the field's shape."""
        sums = np.zeros(WORDS, np.complex64)
        np.add.at(sums, self.slots.ravel(), self._gaussians * values.ravel())
        return np.asarray(fft.ifft(sums, norm="forward", overwrite_x=True).real)

    @cached_property
    def _gaussians(self) -> NDArray[np.complex64]:
        radians = _radians(self.phases.ravel())
        parts = np.stack([np.cos(radians), np.sin(radians)], axis=1) * self.lengths.reshape(-1, 1)
        return np.asarray(parts.view(np.complex64).ravel())


recent_field = lru_cache(maxsize=8)(Field.draw)
"""A nonce's fields are needed again right after it is read."""
first_field = lru_cache(maxsize=32)(Field.draw)
"""Every image is tested against a key's first field."""


def _block(key: Key, channels: int, row: int, column: int) -> NDArray[np.uint64]:
    stream = key.derive("block", row, column).stream(_VALUE.itemsize * channels * _BLOCK**2)
    return np.frombuffer(stream, np.uint64).reshape(channels, _BLOCK, _BLOCK)


def _radians(phases: NDArray[np.uint16]) -> Floats:
    return phases.astype(np.float32) * np.float32(2 * np.pi / WORDS)
