"""Chooses the steps of a sampling run that carry the mark, and how much each one does.

A step that replaces a share r of the variance in the sample's fine detail leaves r of the final
picture's detail to its fresh noise, less whatever later steps replace in turn.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sealmark.core.errors import RequestError
from sealmark.core.roles import Timing

Shares = NDArray[np.float64]

_FAINTEST = 0.1
"""Noise under this level hardly shows in the picture."""
_MOST_REPLACED = 0.5
"""Of the noise that is left, in one step."""
_WANTED = 0.94
"""The share of the final detail that a deterministic sampler gives over to the mark."""
_RATES = np.geomspace(0.25, 16, 37)
_ENOUGH_OWN = 0.7
_SMOOTHING = 0.8
"""How much of the fine detail is lost to a sampler that renews all its noise, as LCM does."""
_LATE_SHARES = 0.2, 0.45


class Level(NamedTuple):
    """A sample is `signal` times the clean latents, plus `noise` times unit noise."""

    signal: float
    noise: float

    @property
    def sigma(self) -> float:
        return self.noise / self.signal if self.signal else math.inf

    def variance(self, detail: float) -> float:
        return self.signal**2 * detail + self.noise**2

    def noisiness(self, detail: float) -> float:
        """The share of the fine detail's variance that is noise."""
        return self.noise**2 / self.variance(detail)


class Step(NamedTuple):
    """One call of the model, and the sampler's move after it."""

    before: Level
    after: Level
    fresh: float = 0.0
    """The strength of the unit noise that the sampler adds."""
    final: bool = True
    """False where the sampler only takes a trial step, which it then corrects."""


@dataclass(frozen=True)
class Plan:
    early: Mapping[int, float]
    late: Mapping[int, float]
    """By step, how much of its fresh noise the final picture keeps. A step may be in both."""
    replaced: Mapping[int, float]
    """By step, the share that we replace. It is empty if the sampler's own noise is enough."""

    @property
    def first(self) -> int:
        return min(self.early)

    @property
    def preview(self) -> int:
        """The step whose prediction is the preview."""
        return min(self.late)


def markable(steps: Sequence[Step]) -> list[int]:
    return [i for i, step in enumerate(steps) if step.final and step.after.sigma >= _FAINTEST]


def make_plan(steps: Sequence[Step], timing: Timing) -> Plan:
    if not (usable := markable(steps)):
        raise RequestError(
            "no step leaves any noise to carry the mark; take more steps, or start from more noise"
        )
    chosen = [i for i in usable if steps[i].after.sigma <= timing.start]
    chosen = chosen if len(chosen) >= 2 else usable[-2:]
    own = _own([steps[i] for i in chosen], timing.detail)
    ours = _replaced([steps[i] for i in chosen], timing.detail)
    is_enough = _lasting(own).sum() >= _ENOUGH_OWN * _lasting(ours).sum()
    lasting = _lasting(own if is_enough else ours)
    late = _late(lasting, [steps[i].before.sigma for i in chosen], timing.preview)
    early_weights, late_weights = (
        {i: math.sqrt(share) for i, share in zip(chosen, shares, strict=True) if share > 0}
        for shares in (lasting - late, late)
    )
    replaced = {} if is_enough else dict(zip(chosen, ours.tolist(), strict=True))
    return Plan(early_weights, late_weights, replaced)


def _lasting(replaced: Shares) -> Shares:
    replaced = replaced.clip(0, 1)
    return np.asarray(replaced * np.append(np.cumprod(1 - replaced[::-1])[::-1][1:], 1))


def _own(steps: Sequence[Step], detail: float) -> Shares:
    """The shares that the sampler replaces by itself."""
    renewed = np.mean([min(1, step.fresh / step.after.noise) ** 4 for step in steps])
    left = detail * float(1 - _SMOOTHING * renewed)
    return np.array([step.fresh**2 / step.after.variance(left) for step in steps])


def _replaced(steps: Sequence[Step], detail: float) -> Shares:
    """At an even pace as the noise falls, as an ancestral sampler does, and no more than needed."""
    levels = [steps[0].before, *(step.after for step in steps)]
    noisiness = np.array([level.noisiness(detail) for level in levels])
    progress = np.diff(np.log((1 - noisiness).clip(1e-6))).clip(1e-3)
    most: Shares = _MOST_REPLACED * noisiness[1:]
    paced: Iterator[Shares] = (np.minimum(most, -np.expm1(-rate * progress)) for rate in _RATES)
    return next((shares for shares in paced if _lasting(shares).sum() >= _WANTED), most)


def _late(lasting: Shares, sigmas: Sequence[float], preview: float) -> Shares:
    """Each step's share of the late part. It starts at the preview's level, or sooner if need be.

    Where it leaves too much, the early part goes on beside it.
    """
    least, most = (share * lasting.sum() for share in _LATE_SHARES)
    later = np.cumsum(lasting[::-1])[::-1] - lasting
    late = np.where(np.less_equal(sigmas, preview) | (later < least), lasting, 0)
    return np.asarray(late * min(1, most / late.sum()))
