"""Counts verdicts by kind of copy, for the benchmarks' tables."""

from collections import Counter, defaultdict

import numpy as np
from corpus import table

from sealmark.core.verdict import Decision

VERDICTS = ("authentic", "marked", "tampered", "forged", "unmarked")


class Tally:
    def __init__(self) -> None:
        self._verdicts: dict[str, Counter[str]] = defaultdict(Counter)
        self._overlaps: dict[str, list[float]] = defaultdict(list)

    def add(self, name: str, decision: Decision, truth: np.ndarray | None = None) -> None:
        """`truth` is the mask of what was changed. A miss has an overlap of 0."""
        self._verdicts[name][str(decision.verdict)] += 1
        if truth is not None:
            mask = np.asarray(decision.mask() or np.zeros_like(truth)) > 0
            self._overlaps[name].append((mask & truth).sum() / (mask | truth).sum())

    def show(self, total: str | None = None) -> None:
        counts = dict(self._verdicts)
        if total:
            counts[total] = sum(counts.values(), Counter())
        head = ["Change", "Images", *(f"`{verdict}`" for verdict in VERDICTS)]
        rows = [[name, own.total(), *(own[v] for v in VERDICTS)] for name, own in counts.items()]
        if self._overlaps:
            head.append("IoU")
            for row in rows:
                overlaps = self._overlaps.get(row[0])
                row.append(f"{np.mean(overlaps):.2f}" if overlaps else "")
        table(head, rows)
