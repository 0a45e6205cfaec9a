"""The false-positive guarantee: how the rate is shared among all that a search could try.

Without the mark, a detector passes a test with at most the rate that it is given. The chance that
any test passes is therefore at most the sum of their rates, and these add up to the caller's rate.
Every share is fixed before its test runs, and is spent whether or not the search gets that far.
"""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Share:
    """One of `parts` equal parts of the caller's rate."""

    total: float
    parts: int

    @property
    def fpr(self) -> float:
        return self.total / self.parts

    def corrected(self, log10_p: float) -> float:
        """One test's p-value, as a bound for the whole search."""
        return min(0.0, log10_p + math.log10(self.parts))


@dataclass(frozen=True)
class Budget:
    fpr: float
    keys: int
    rounds: int

    def share(self, poses: int, stages: int) -> Share:
        """For one key at one stage, in one of the `poses` that a round could reach."""
        return Share(self.fpr, self.keys * self.rounds * poses * stages)
