"""Measured rates with their intervals, and the area under a ROC curve."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self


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
        from scipy.stats import binomtest  # slow to import, and `init` seldom needs it

        if not self.total:
            return 0.0, 1.0
        interval = binomtest(self.count, self.total).proportion_ci()
        return float(interval.low), float(interval.high)

    def __str__(self) -> str:
        low, high = self.interval()
        return f"{self.count} of {self.total} ({low:.1%} to {high:.1%})"


def auc(higher: Sequence[float], lower: Sequence[float]) -> float | None:
    """The chance that one of `higher` exceeds one of `lower`. A tie counts half."""
    from scipy.stats import mannwhitneyu

    pairs = len(higher) * len(lower)
    return (
        float(mannwhitneyu(higher, lower, method="asymptotic").statistic / pairs) if pairs else None
    )
