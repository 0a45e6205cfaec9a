"""Super-Bit LSH (Ji et al., NeurIPS 2012): SimHash whose directions are orthogonal in batches."""

import math
from functools import lru_cache
from typing import Annotated

import numpy as np
from pydantic import Field

from sealmark.core.arrays import Floats, Integers
from sealmark.core.keys import Key


class SuperBit:
    """A batch is one bit of `depth` patches, or of as many as the vector has dimensions.

    The bits of one patch stay independent, so SimHash's law holds exactly, while the share of
    patches that collide varies less.
    """

    def __init__(
        self,
        bits: Annotated[int, Field(ge=1, le=16)] = 1,
        depth: Annotated[int, Field(ge=1, le=1024)] = 256,
    ) -> None:
        self._bits, self._depth = bits, depth
        self.alphabet = 1 << bits

    def hash(self, key: Key, vector: Floats, patches: int) -> Integers:
        depth = min(self._depth, len(vector))
        batches = _batches(key, math.ceil(patches / depth), self._bits, depth, len(vector))
        signs = np.einsum("nbdp,d->npb", batches, vector, dtype=np.float64) > 0
        symbols: Integers = signs.reshape(-1, self._bits)[:patches] @ (1 << np.arange(self._bits))
        return symbols

    def collision(self, degrees: float) -> float:
        return (1 - degrees / 180) ** self._bits


@lru_cache(maxsize=2)
def _batches(key: Key, count: int, bits: int, depth: int, dimension: int) -> Floats:
    """Orthonormal columns (count, bits, dimension, depth), as Gram-Schmidt gives them."""
    drawn = key.derive("super-bit", bits, depth, dimension).gaussians(count, bits, dimension, depth)
    columns, triangle = np.linalg.qr(drawn.astype(np.float64))
    # The sign of each column is otherwise up to the linear algebra library.
    signs = np.sign(np.diagonal(triangle, axis1=-2, axis2=-1))
    return np.asarray(columns * signs[..., None, :], np.float32)
