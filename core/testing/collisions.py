"""Measures how often a hasher gives two vectors the same symbol."""

from typing import Any

import numpy as np

from sealmark.core.arrays import Floats
from sealmark.core.keys import Key
from sealmark.core.roles import Hasher


def collision_rates(hasher: Hasher, key: Key, dimension: int, degrees: Any, patches: int) -> Floats:
    """The share of patches that collide at each angle, in a plane that the key picks."""
    start, other = key.derive("plane").gaussians(2, dimension).astype(np.float64)
    start /= np.linalg.norm(start)
    other -= (other @ start) * start
    other /= np.linalg.norm(other)
    first, *turned = (
        hasher.hash(key, (np.cos(a) * start + np.sin(a) * other).astype(np.float32), patches)
        for a in np.radians([0, *degrees])
    )
    return np.asarray(np.equal(turned, first).mean(axis=1), np.float32)
