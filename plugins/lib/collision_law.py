"""A hasher's collision law: by angle, the chance that two vectors share a symbol."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from sealmark.core.keys import KEY_BYTES, Key
from sealmark.core.roles import HasCollisionLaw, Hasher, Meaning
from sealmark.core.testing.collisions import collision_rates

Law = Callable[[float], float]

_DEGREES = np.array([0, 5, *range(10, 181, 10)])
_PATCHES = 1024
_TRIALS = 16_384


def collision_law(hasher: Hasher) -> Callable[[Meaning | int], Law]:
    """Gives the law that the hasher states; or else one simulated, once, for a vector's length."""
    if isinstance(hasher, HasCollisionLaw):
        return lambda meaning: hasher.collision
    simulated = cache(partial(simulate_law, hasher))
    return lambda meaning: simulated(meaning if isinstance(meaning, int) else meaning.dimension)


def simulate_law(hasher: Hasher, dimension: int, trials: int = _TRIALS) -> Law:
    """The keys are fixed, so the law is the same everywhere. It is good to about a degree."""
    from scipy.interpolate import PchipInterpolator

    keys = (Key(bytes(KEY_BYTES)).derive("law", i) for i in range(trials // _PATCHES))
    rates = np.mean(
        [collision_rates(hasher, key, dimension, _DEGREES, _PATCHES) for key in keys], 0
    )
    curve = PchipInterpolator(_DEGREES, np.minimum.accumulate(rates))
    return lambda degrees: max(0.0, float(curve(degrees)))
