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
_LATE_SHARES = 0.2, 0.52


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
    weights: Mapping[int, float]
    """By step, how much of its fresh noise the final picture keeps."""
    preview: int
    """The step whose prediction is the preview. It and those after it carry the late part."""
    replaced: Mapping[int, float]
    """By step, the share that we replace. It is empty if the sampler's own noise is enough."""

    @property
    def first(self) -> int:
        return min(self.weights)


def markable(steps: Sequence[Step]) -> list[int]:
    return [i for i, step in enumerate(steps) if step.final and step.after.sigma >= _FAINTEST]


def make_plan(steps: Sequence[Step], timing: Timing) -> Plan:
    if not (usable := markable(steps)):
        raise RequestError(
            "no step leaves any noise to carry the mark; take more steps, or start from more noise"
        )
    chosen = [i for i in usable if steps[i].after.sigma <= timing.start]
    chosen = chosen if len(chosen) >= 2 else usable[-2:]
    own = np.array([steps[i].fresh ** 2 / steps[i].after.variance(timing.detail) for i in chosen])
    ours = _replaced([steps[i] for i in chosen], timing.detail)
    is_enough = _lasting(own).sum() >= _ENOUGH_OWN * _lasting(ours).sum()
    lasting = _lasting(own if is_enough else ours)
    split = _split(lasting, [steps[i].before.sigma for i in chosen], timing.preview)
    return Plan(
        {i: math.sqrt(share) for i, share in zip(chosen, lasting, strict=True)},
        chosen[split],
        {} if is_enough else dict(zip(chosen, ours.tolist(), strict=True)),
    )


def _lasting(replaced: Shares) -> Shares:
    replaced = replaced.clip(0, 1)
    return np.asarray(replaced * np.append(np.cumprod(1 - replaced[::-1])[::-1][1:], 1))


def _replaced(steps: Sequence[Step], detail: float) -> Shares:
    """At an even pace as the noise falls, as an ancestral sampler does, and no more than needed."""
    levels = [steps[0].before, *(step.after for step in steps)]
    noisiness = np.array([level.noisiness(detail) for level in levels])
    progress = np.diff(np.log((1 - noisiness).clip(1e-6))).clip(1e-3)
    most: Shares = _MOST_REPLACED * noisiness[1:]
    paced: Iterator[Shares] = (np.minimum(most, -np.expm1(-rate * progress)) for rate in _RATES)
    return next((shares for shares in paced if _lasting(shares).sum() >= _WANTED), most)


def _split(lasting: Shares, sigmas: Sequence[float], preview: float) -> int:
    """At the preview's level, unless that leaves one of the two parts too little."""
    late, last = np.cumsum(lasting[::-1])[::-1] / lasting.sum(), len(lasting) - 1
    split = next((i for i, sigma in enumerate(sigmas) if sigma <= preview), last)
    while split < last and late[split] > _LATE_SHARES[1]:
        split += 1
    while split > 1 and late[split] < _LATE_SHARES[0]:
        split -= 1
    return split
