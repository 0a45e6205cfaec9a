"""A measured rate, with its interval."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from scipy.special import betaincinv


@dataclass(frozen=True)
class Rate:
    count: int
    total: int

    @classmethod
    def of(cls, outcomes: Iterable[object]) -> Self:
        hits = [bool(outcome) for outcome in outcomes]
        return cls(sum(hits), len(hits))

    def interval(self) -> tuple[float, float]:
        """Clopper-Pearson, 95%."""
        misses = self.total - self.count
        low = betaincinv(self.count, misses + 1, 0.025) if self.count else 0.0
        return float(low), float(betaincinv(self.count + 1, misses, 0.975) if misses else 1.0)

    def __str__(self) -> str:
        low, high = self.interval()
        return f"{self.count} of {self.total} ({low:.1%} to {high:.1%})"
