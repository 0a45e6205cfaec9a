"""The content test: how far the image's meaning lies from the one that was sealed."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from sealmark.core.verdict import Finding
from sealmark.plugins.lib.collision_law import Law

_STANDARD_ERRORS = 3.0


@dataclass(frozen=True)
class Agreement:
    """By patch, the estimate dotted with the code that today's meaning gives, and with the pilot.

    The two layers were sealed equally strong, so their ratio is the share of signs still right.
    """

    code: NDArray[np.float64]
    pilot: NDArray[np.float64]
    alphabet: int
    law: Law

    @property
    def ratio(self) -> float:
        return float(self.code.sum() / self.pilot.sum())

    def angle(self) -> float:
        ratio = self.ratio
        if ratio >= self._ratio_at(0):
            return 0.0
        if ratio <= self._ratio_at(180):
            return 180.0
        # Not a closure over `self`: SciPy leaves its function in a reference cycle.
        return float(scipy.optimize.brentq(_excess, 0, 180, args=(self.alphabet, self.law, ratio)))

    def errors_under(self, degrees: float) -> float:
        """By how many standard errors the angle is under `degrees`."""
        excess = self.code - self._ratio_at(degrees) * self.pilot
        return float(excess.sum() / max(np.sqrt(np.sum((excess - excess.mean()) ** 2)), 1e-12))

    def finding(self, accept: float, reject: float) -> Finding:
        angle = self.angle()
        if angle <= accept and self.errors_under(reject) >= _STANDARD_ERRORS:
            return Finding.PASS
        if angle >= reject and self.errors_under(accept) <= -_STANDARD_ERRORS:
            return Finding.FAIL
        return Finding.UNDECIDED

    def _ratio_at(self, degrees: float) -> float:
        return _excess(degrees, self.alphabet, self.law, 0)


def _excess(degrees: float, alphabet: int, law: Law, ratio: float) -> float:
    """How far the ratio that this angle gives lies over `ratio`."""
    return (alphabet * law(degrees) - 1) / (alphabet - 1) - ratio
