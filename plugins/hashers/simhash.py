"""SimHash: each bit is the side of a keyed random hyperplane that the vector lies on."""

from functools import lru_cache
from typing import Annotated

import numpy as np
from pydantic import Field

from sealmark.core.arrays import Floats, Integers
from sealmark.core.keys import Key


class SimHash:
    def __init__(self, bits: Annotated[int, Field(ge=1, le=16)] = 1) -> None:
        self._bits = bits
        self.alphabet = 1 << bits

    def hash(self, key: Key, vector: Floats, patches: int) -> Integers:
        directions = _directions(key, patches, self._bits, len(vector))
        signs = np.einsum("pbd,d->pb", directions, vector, dtype=np.float64) > 0
        symbols: Integers = signs @ (1 << np.arange(self._bits))
        return symbols

    def collision(self, degrees: float) -> float:
        return (1 - degrees / 180) ** self._bits


@lru_cache(maxsize=2)  # under `seal`, every image has the same directions
def _directions(key: Key, patches: int, bits: int, dimension: int) -> Floats:
    return key.derive("simhash", bits, dimension).gaussians(patches, bits, dimension)
