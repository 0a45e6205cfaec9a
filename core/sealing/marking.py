"""Marks a batch of pictures between the steps of a sampling loop.

Samples are (count, channels, rows, columns), as NumPy arrays or torch tensors. They stay on their
device: only the nonce and the preview read them.
"""

import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
from PIL.Image import Image

from sealmark.core.arrays import Floats, checked
from sealmark.core.errors import RequestError
from sealmark.core.keys import encode_labels
from sealmark.core.profiles.loaded_key import EMBEDDER, ImageMeaning, LoadedKey
from sealmark.core.roles import Caveats, InlineSampler, Mark
from sealmark.core.sealing.plan import Step, make_plan

Decode = Callable[[Any], Sequence[Image]]
"""From clean latents to their pictures."""

_ROUGH_PREVIEW, _ROUGH_ON_A_RETRY = 2.0, 1.0
_EARLY_SHARE = 0.6
"""Where one step has to carry both parts."""


class Marking:
    """At each step, call `observe`; pass any fresh noise through `noise`; and add `change`."""

    def __init__(
        self,
        key: LoadedKey,
        steps: Sequence[Step],
        decode: Decode,
        attempt: int = 1,
        partial: bool = False,
    ) -> None:
        if not isinstance(sampler := key.stack.sampler, InlineSampler):
            raise RequestError(
                f"scheme {key.stack.profile.scheme} marks only initial noise; "
                "rotate to a key whose scheme marks between steps"
            )
        self._key, self._sampler, self._steps, self._decode = key, sampler, steps, decode
        self._attempt, self.plan = attempt, make_plan(steps, sampler.timing)
        rough_from = _ROUGH_PREVIEW if attempt == 1 else _ROUGH_ON_A_RETRY
        self._caveats = Caveats(partial, steps[self.plan.preview].before.sigma > rough_from)
        self._step = -1
        self._tokens: list[bytes] = []
        self._marks: list[Mark] = []
        self._prediction: Any = None
        self._owed: Any = None
        """What the weighted noise of this part's remaining steps must add up to."""

    @property
    def seal_ids(self) -> list[str]:
        return [mark.seal_id for mark in self._marks]

    @property
    def noisiness(self) -> float:
        """The share of `change` that the model will take for noise."""
        return self._steps[self._step].after.noisiness(self._sampler.timing.detail)

    def observe(self, step: int, sample: Any, prediction: Any) -> None:
        """The sample that the model was given, and the clean latents that it predicted."""
        if step != self._step + 1 or step >= len(self._steps):
            raise RequestError(f"step {step} is out of turn; observe each one once, from 0")
        self._step, self._prediction = step, prediction
        if step not in (self.plan.first, self.plan.preview):
            return
        if step == self.plan.first:
            self._choose_marks(_to_array(sample), _to_array(prediction))
            part = self._checked([mark.early() for mark in self._marks])
        if step == self.plan.preview:
            late = self._late()
            shared = step == self.plan.first
            part = _EARLY_SHARE**0.5 * part + (1 - _EARLY_SHARE) ** 0.5 * late if shared else late
        self._owed = _like(prediction, part * math.sqrt(self._weight_left()))

    def noise(self, own: Any, first_row: int = 0) -> Any:
        """What the sampler is to add in this step, in place of its own unit noise.

        A sampler that draws for a few images at a time says where in the batch those begin.
        """
        if self.plan.replaced or self._step not in self.plan.weights:
            return own
        return self._draw(own, slice(first_row, first_row + len(own)))

    def change(self, sample: Any) -> Any:
        """What to add to the sample that this step gave. It may be the number 0.

        This is a Langevin step: part of the predicted noise goes, and fresh noise comes. Their
        sizes keep the variance of the fine detail, of which the prediction holds only a part.
        """
        if (replaced := self.plan.replaced.get(self._step)) is None:
            return 0
        before, after, *_ = self._steps[self._step]
        keys = (self._key.sampler_key.derive("step", token, self._step) for token in self._tokens)
        fresh = self._draw(_like(sample, np.stack([k.gaussians(*sample.shape[1:]) for k in keys])))
        predicted = sample - after.signal * self._prediction
        staleness = math.sqrt(before.noisiness(self._sampler.timing.detail) / self.noisiness)
        removed = (1 - math.sqrt(1 - replaced)) / self.noisiness / staleness
        return after.noise * math.sqrt(replaced / self.noisiness) * fresh - removed * predicted

    def _draw(self, own: Any, rows: slice = slice(None)) -> Any:
        """Unit noise, given that the weighted sum over this part's steps is that part."""
        weight, left = self.plan.weights[self._step], self._weight_left()
        if not weight:
            return own
        drawn = weight / left * self._owed[rows] + math.sqrt(max(0, 1 - weight**2 / left)) * own
        self._owed[rows] -= weight * drawn
        return drawn

    def _weight_left(self) -> float:
        end = self.plan.preview if self._step < self.plan.preview else len(self._steps)
        return sum(w**2 for step, w in self.plan.weights.items() if self._step <= step < end)

    def _choose_marks(self, samples: Floats, predictions: Floats) -> None:
        """The nonce follows from all that has shaped the picture so far, and the steps to come."""
        run = encode_labels(self._attempt, np.array([s.after for s in self._steps]).tobytes())
        self._tokens = [
            hashlib.sha256(run + sample.tobytes() + prediction.tobytes()).digest()
            for sample, prediction in zip(samples, predictions, strict=True)
        ]
        self._marks = [
            self._sampler.mark(self._key.sampler_key, samples.shape[1:], token, self._caveats)
            for token in self._tokens
        ]

    def _late(self) -> Floats:
        previews = self._decode(self._prediction)
        self._key.run_drift_check(EMBEDDER)
        rows = zip(self._marks, previews, self._key.stack.embed(previews), strict=True)
        return self._checked(
            [mark.late(ImageMeaning(self._key, vector.copy, image)) for mark, image, vector in rows]
        )

    def _checked(self, parts: Sequence[Floats]) -> Floats:
        return checked(parts, tuple(self._prediction.shape), "sampler")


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
