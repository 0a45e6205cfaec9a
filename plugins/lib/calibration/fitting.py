"""From measurements to thresholds. Each is set by a tail, since the samples are small."""

import math
from collections.abc import Sequence

import numpy as np

from sealmark.core.arrays import Floats
from sealmark.core.errors import CalibrationError

_ALIKE_DEGREES = 65
_SPREADS = 3.0
_MIN_GAP = 15.0
"""Degrees between accept and reject: about what the content test needs to tell them apart."""
_REGION_RATE = 1e-3
_TAIL = 0.2


def fit_centre(vectors: Floats) -> Floats | None:
    """The mean embedding, where even unrelated images resemble each other; otherwise None."""
    cosines = (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]
    alike = cosines.mean() > math.cos(math.radians(_ALIKE_DEGREES))
    return np.asarray(vectors.mean(axis=0)) if alike else None


def fit_angles(
    honest: Sequence[float], forged: Sequence[float], alone: bool = True
) -> tuple[float, float]:
    """`accept` lies safely below the forgeries, and `reject` safely above the honest images.

    Where the meaning does not stand `alone` against a forgery, `accept` needs less of a margin.
    """
    if min(len(honest), len(forged)) < 4:
        raise CalibrationError(
            f"the mark was read in only {len(honest)} honest and {len(forged)} forged images; "
            "this model and scheme don't fit, so choose others"
        )
    honest_edge = float(np.mean(honest) + _SPREADS * np.std(honest, ddof=1))
    forged_edge = float(np.mean(forged) - (_SPREADS if alone else 1) * np.std(forged, ddof=1))
    accept = round(min(forged_edge, max(honest_edge, (honest_edge + forged_edge - _MIN_GAP) / 2)))
    if accept < 1 or np.mean(np.less_equal(honest, accept)) < 0.5:
        raise CalibrationError(
            "this embedder can't tell related from unrelated images on this model (honest images "
            f"moved {_summary(honest)} degrees, forgeries {_summary(forged)}); choose another"
        )
    return float(accept), float(min(179, math.ceil(max(accept + _MIN_GAP, honest_edge))))


def fit_region(scores: Sequence[float]) -> float | None:
    """The score that one honest image in 1,000 would pass, by an exponential fit to the tail."""
    if len(scores) < 20:
        return None
    start = float(np.quantile(scores, 1 - _TAIL))
    excess = np.array([score - start for score in scores if score > start])
    if not len(excess):
        return None
    scale = float(excess.mean()) * (1 + 1 / math.sqrt(len(excess)))  # one standard error up
    return float(f"{start + scale * math.log(_TAIL / _REGION_RATE):.3g}")


def _summary(angles: Sequence[float]) -> str:
    return f"{np.mean(angles):.0f} +- {np.std(angles, ddof=1):.0f}"
