"""Marks a batch of pictures between the steps of a sampling loop.

Samples are (count, channels, rows, columns), as NumPy arrays or torch tensors. They stay on their
device: only the nonce and the preview read them.
"""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
from PIL.Image import Image

from sealmark.core.arrays import Floats, checked
from sealmark.core.errors import RequestError
from sealmark.core.keys import encode_labels
from sealmark.core.profiles.loaded_key import EMBEDDER, ImageMeaning, LoadedKey
from sealmark.core.roles import Caveats, InlineSampler, Mark
from sealmark.core.sealing.plan import Step, make_plan
from sealmark.core.sealing.sealed import UNKNOWN_ORIGIN, Origin
from sealmark.core.sealing.self_check import MAX_ATTEMPTS

Decode = Callable[[Any], Sequence[Image]]
"""From clean latents to their pictures."""

_ROUGH_PREVIEW, _ROUGH_ON_A_RETRY = 2.0, 1.0


class _Part:
    """Spreads one part of the marks over its steps, so that each step's noise stays unit noise."""

    def __init__(self, weights: Mapping[int, float], total: Any) -> None:
        self.weights = weights
        self._owed = total * math.hypot(*weights.values())
        """What the weighted noise of the remaining steps must add up to."""

    def draw(self, step: int, own: Any, rows: slice) -> Any:
        """The last step is settled by those before it, and so takes nothing from `own`."""
        weight = self.weights[step]
        left = sum(w**2 for later, w in self.weights.items() if later >= step)
        drawn = weight / left * self._owed[rows] + math.sqrt(1 - weight**2 / left) * own
        self._owed[rows] -= weight * drawn
        return drawn


class Marking:
    """At each step, call `observe`; pass any fresh noise through `noise`; and add `change`."""

    def __init__(
        self,
        key: LoadedKey,
        steps: Sequence[Step],
        decode: Decode,
        attempt: int = 1,
        partial: bool = False,
        origin: Origin = UNKNOWN_ORIGIN,
    ) -> None:
        if not isinstance(sampler := key.stack.sampler, InlineSampler):
            raise RequestError(
                f"scheme {key.stack.profile.scheme} marks only initial noise; "
                "rotate to a key whose scheme marks between steps"
            )
        self._key, self._sampler, self._steps, self._decode = key, sampler, steps, decode
        self._attempt, self.plan = attempt, make_plan(steps, sampler.timing)
        rough_from = _ROUGH_PREVIEW if attempt == 1 else _ROUGH_ON_A_RETRY
        is_rough = attempt >= MAX_ATTEMPTS or steps[self.plan.preview].before.sigma > rough_from
        self._caveats = Caveats(partial, is_rough)
        self._origin, self._step = origin, -1
        self._tokens: list[bytes] = []
        self._marks: list[Mark] = []
        self._prediction: Any = None
        self._parts: list[_Part] = []

    @property
    def seal_ids(self) -> list[str]:
        return [mark.seal_id for mark in self._marks]

    @property
    def noisiness(self) -> float:
        """The share of `change` that the model will take for noise."""
        return self._steps[self._step].after.noisiness(self._sampler.timing.detail)

    @property
    def supplies_noise(self) -> bool:
        """Whether `noise` changes this step's."""
        return not self.plan.replaced and self._step in {*self.plan.early, *self.plan.late}

    def observe(self, step: int, sample: Any, prediction: Any) -> None:
        """The sample that the model was given, and the clean latents that it predicted."""
        if step != self._step + 1 or step >= len(self._steps):
            raise RequestError(f"step {step} is out of turn; observe each one once, from 0")
        self._step, self._prediction = step, prediction
        if step == self.plan.first:
            self._choose_marks(_to_array(sample), _to_array(prediction))
            early = self._like_the_prediction([mark.early() for mark in self._marks])
            self._parts.append(_Part(self.plan.early, early))
        if step == self.plan.preview:
            self._parts.append(_Part(self.plan.late, self._late()))

    def noise(self, own: Any, first_row: int = 0) -> Any:
        """What the sampler is to add in this step, in place of its own unit noise.

        A sampler that draws for a few images at a time says where in the batch those begin.
        """
        if not self.supplies_noise:
            return own
        return _in_type_of(own, self._draw(own, slice(first_row, first_row + len(own))))

    def change(self, sample: Any) -> Any:
        """What to add to the sample that this step gave. It may be the number 0.

        This is a Langevin step: part of the predicted noise goes, and fresh noise comes. Their
        sizes keep the variance of the fine detail, of which the prediction holds only a part.
        """
        if (replaced := self.plan.replaced.get(self._step)) is None:
            return 0
        before, after, *_ = self._steps[self._step]
        fresh = self._draw(self._keyed_noise("step"))
        predicted = sample - after.signal * self._prediction
        staleness = math.sqrt(before.noisiness(self._sampler.timing.detail) / self.noisiness)
        removed = (1 - math.sqrt(1 - replaced)) / self.noisiness / staleness
        added = after.noise * math.sqrt(replaced / self.noisiness)
        return _in_type_of(sample, added * fresh - removed * predicted)

    def _draw(self, own: Any, rows: slice = slice(None)) -> Any:
        parts = [part for part in self._parts if self._step in part.weights]
        if len(parts) < 2:
            return parts[0].draw(self._step, own, rows) if parts else own
        early, late = (part.weights[self._step] for part in parts)
        first = parts[0].draw(self._step, own, rows)
        second = parts[1].draw(self._step, self._keyed_noise("shared step", rows), rows)
        return (early * first + late * second) / math.hypot(early, late)

    def _keyed_noise(self, purpose: str, rows: slice = slice(None)) -> Any:
        keys = (self._key.sampler_key.derive(purpose, t, self._step) for t in self._tokens[rows])
        shape = self._prediction.shape[1:]
        return _like(self._prediction, np.stack([key.gaussians(*shape) for key in keys]))

    def _choose_marks(self, samples: Floats, predictions: Floats) -> None:
        """The nonce follows from all that has shaped the picture so far, and the steps to come."""
        run = encode_labels(self._attempt, np.array([s.after for s in self._steps]).tobytes())
        run += self._origin.nonce_input
        self._tokens = [
            hashlib.sha256(run + sample.tobytes() + prediction.tobytes()).digest()
            for sample, prediction in zip(samples, predictions, strict=True)
        ]
        self._marks = [
            self._sampler.mark(self._key.sampler_key, samples.shape[1:], token, self._caveats)
            for token in self._tokens
        ]

    def _late(self) -> Any:
        previews = self._decode(self._prediction)
        self._key.run_drift_check(EMBEDDER)
        rows = zip(self._marks, previews, self._key.stack.embed(previews), strict=True)
        return self._like_the_prediction(
            [mark.late(ImageMeaning(self._key, vector.copy, image)) for mark, image, vector in rows]
        )

    def _like_the_prediction(self, parts: Sequence[Floats]) -> Any:
        return _like(self._prediction, checked(parts, tuple(self._prediction.shape), "sampler"))


Begin = Callable[[Sequence[Step], Decode], Marking]


@runtime_checkable
class Stepwise(Protocol):
    """A generator that lets a mark go in between its steps."""

    def generate_marked(
        self, prompts: Sequence[str], noise: Floats, begin: Begin
    ) -> list[tuple[Image, str]]:
        """As `generate`, driving the `Marking` that `begin` gives. Each image has its seal id."""


def _to_array(values: Any) -> Floats:
    if hasattr(values, "detach"):
        values = values.detach().float().cpu().numpy()
    return checked(values, (None,) * 4, "model")


def _like(example: Any, values: Floats) -> Any:
    return example.float().new_tensor(values) if hasattr(example, "new_tensor") else values


def _in_type_of(example: Any, values: Any) -> Any:
    return values.to(example.dtype) if hasattr(values, "to") else values.astype(example.dtype)
