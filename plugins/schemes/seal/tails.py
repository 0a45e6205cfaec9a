"""Tail probabilities of the match count."""

import math

import numpy as np
from numpy.typing import NDArray


def log10_poisson_binomial_tail(chances: NDArray[np.float64], count: int) -> float:
    """log10 P(at least `count` successes), summed in log space: SciPy's `sf` rounds 1e-24 to 0."""
    if count <= 0:
        return 0.0
    chances = chances.clip(1e-300, 1 - 1e-16)
    # state[j] is log P(exactly j so far); the last holds "count or more".
    state = np.full(count + 1, -np.inf)
    state[0] = 0.0
    for hit, miss in zip(np.log(chances), np.log1p(-chances), strict=True):
        gained = state[:-1] + hit
        state[:-1] += miss
        state[1:] = np.logaddexp(state[1:], gained)
    return min(0.0, float(state[-1]) / math.log(10))
