"""From each image's record to a cell of the table."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import mean, median

import numpy as np

from sealmark.core.attacks import Goal
from sealmark.core.verdict import Verdict
from sealmark.plugins.commands.evaluate.series import Record
from sealmark.plugins.lib.statistics import Rate, auc

_OWN_TESTS = {"forgery": ("layout_angle", "angle"), "tampering": ("region_score",)}
"""The first that a scheme has is the one that it ranks by."""
_PER_IMAGE = (
    "verdict",
    "score",
    "log10_p",
    "angle",
    "layout_angle",
    "region_score",
    "iou",
    "error",
)


def roc(higher: Sequence[float], lower: Sequence[float]) -> list[tuple[float, float]]:
    """At each threshold, the shares of `lower` and of `higher` that reach it."""
    if not (len(higher) and len(lower)):
        return []
    cuts = np.unique([*higher, *lower])[::-1]
    shares = (1 - np.searchsorted(np.sort(side), cuts) / len(side) for side in (lower, higher))
    points = np.column_stack(list(shares)).round(4)
    return [(0.0, 0.0), *((x, y) for x, y in points.tolist())]


def median_seconds(records: Sequence[Record]) -> float | None:
    """The median leaves out the batch that loaded the models."""
    seconds = [record["seconds"] for record in records if "seconds" in record]
    return median(seconds) if seconds else None


def summarise(
    goal: Goal | None,
    records: Sequence[Record],
    clean: Sequence[Record],
    unmarked: Sequence[Record],
) -> Record:
    """Rates are of the images that have a verdict; `failed` counts the rest.

    After a removal, the AUC is for telling these images from unmarked ones. After a forgery or
    tampering, it is for telling clean marked images from these.
    """
    done, clean, unmarked = (
        [r for r in rs if "error" not in r] for rs in (records, clean, unmarked)
    )
    verdicts = [record["verdict"] for record in done]
    overlaps = [record["iou"] for record in done if "iou" in record]
    cell: Record = {
        "goal": goal,
        "images": len(records),
        "failed": len(records) - len(done),
        "errors": dict(Counter(record["error"] for record in records if "error" in record)),
        "verdicts": dict(Counter(verdicts)),
        "found": _rate([verdict != Verdict.UNMARKED for verdict in verdicts]),
        "accepted": _rate([record["accepted"] for record in done]),
        "accused": _rate([verdict in (Verdict.FORGED, Verdict.TAMPERED) for verdict in verdicts]),
        "iou": mean(overlaps) if overlaps else None,
        "seconds_to_verify": median_seconds(done),
        "per_image": [{k: r[k] for k in _PER_IMAGE if r.get(k) is not None} for r in records],
    }
    if goal is None:
        return cell
    sides = (done, unmarked) if goal == "removal" else (clean, done)
    measured = (t for t in _OWN_TESTS.get(goal, ()) if any(r[t] is not None for r in clean))
    test = next(measured, "score")
    trusted = [[_trust(record, test) for record in side] for side in sides]
    present = [[record["score"] for record in side] for side in sides]
    return cell | {
        "test": test,
        "auc": auc(*trusted),
        "auc_by_score": auc(*present),
        "roc": roc(*trusted),
    }


def _trust(record: Record, test: str) -> float:
    """An image that never reached the test is trusted fully or not at all, as it was accepted."""
    if test == "score":
        return float(record["score"])
    if record[test] is None:
        return math.inf if record["accepted"] else -math.inf
    return -float(record[test])


def _rate(hits: Sequence[bool]) -> Record:
    rate = Rate.of(hits)
    share = rate.count / rate.total if rate.total else None
    return {"count": rate.count, "total": rate.total, "rate": share, "interval": rate.interval()}
