"""Cross-polytope LSH (Andoni et al., arXiv 1509.02897), after a Gaussian projection."""

from functools import cached_property, lru_cache
from typing import Annotated

import numpy as np
from pydantic import Field

from sealmark.core.arrays import Floats, Integers
from sealmark.core.keys import Key
from sealmark.plugins.lib.collision_law import Law, simulate_law

_LAW_TRIALS = 65_536


class CrossPolytope:
    """The symbol is the nearest of the 2^bits vertices: the signed axes of a keyed projection."""

    def __init__(self, bits: Annotated[int, Field(ge=1, le=8)] = 2) -> None:
        self.alphabet = 1 << bits

    def hash(self, key: Key, vector: Floats, patches: int) -> Integers:
        axes = _axes(key, patches, self.alphabet // 2, len(vector))
        projected = np.einsum("pad,d->pa", axes, vector, dtype=np.float64)
        symbols: Integers = np.concatenate([projected, -projected], axis=1).argmax(axis=1)
        return symbols

    def collision(self, degrees: float) -> float:
        return self._law(degrees)

    @cached_property
    def _law(self) -> Law:
        # No closed form. A Gaussian projection treats every plane alike, so two dimensions do.
        return simulate_law(self, 2, _LAW_TRIALS)


@lru_cache(maxsize=2)
def _axes(key: Key, patches: int, axes: int, dimension: int) -> Floats:
    return key.derive("cross-polytope", axes, dimension).gaussians(patches, axes, dimension)
