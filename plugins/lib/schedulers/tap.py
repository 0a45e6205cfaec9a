"""Drives a `Marking` from inside a scheduler's `step`."""

import copy
import sys
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from diffusers import LMSDiscreteScheduler, PNDMScheduler
from torch import Tensor

from sealmark.core.errors import RequestError
from sealmark.core.sealing.marking import Begin, Decode, Marking
from sealmark.core.sealing.plan import Level, Step, markable
from sealmark.plugins.lib.schedulers.draws import supplying
from sealmark.plugins.lib.schedulers.levels import prediction_weights
from sealmark.plugins.lib.schedulers.rehearsal import Rehearsal, rehearse

OnStep = Callable[[Any, Tensor, Any, Tensor, Mapping[str, Any]], Any]
"""Takes a step in a scheduler's place, given it, the output, timestep, sample and options."""


class Loop:
    """What is known of the loop that calls the scheduler, once it has begun."""

    def step_count(self, scheduler: Any) -> int:
        """It takes the scheduler's last timesteps."""
        return len(scheduler.timesteps)

    def unpack(self, latents: Tensor) -> Tensor:
        """To (count, channels, rows, columns)."""
        return latents

    def pack(self, latents: Tensor) -> Tensor:
        return latents


class StartAgain(Exception):
    """No later step could carry the mark, so the run must be repeated from this marked sample."""

    def __init__(self, sample: Tensor) -> None:
        self.sample = sample


def tapped(scheduler: Any, on_step: OnStep) -> Any:
    """A copy whose steps go through `on_step`. It keeps the signature, which pipelines read."""
    tap = copy.deepcopy(scheduler)

    @wraps(tap.step)
    def step(model_output: Tensor, timestep: Any, sample: Tensor, **options: Any) -> Any:
        del tap.step
        try:
            return on_step(tap, model_output, timestep, sample, options)
        finally:
            tap.step = step

    tap.step = step
    return tap


def predicted(scheduler: Any, level: Level, output: Tensor, sample: Tensor) -> Tensor:
    """The clean latents, in float32."""
    of_sample, of_output = prediction_weights(scheduler, level)
    return of_sample * sample.float() + of_output * output.float()


class Marker:
    """An `OnStep` that marks one run.

    A scheduler may remember earlier samples and outputs, and would undo a change or overshoot it.
    So it never sees one. The changes so far are kept here, as an offset to the clean latents and
    one to the noise, which are taken out of its inputs and put back into its results.
    """

    def __init__(self, loop: Loop, begin: Begin, decode: Decode) -> None:
        self._loop, self._begin, self._decode = loop, begin, decode
        self._index = -1
        self._clean_offset: Any = 0
        self._noise_offset: Any = 0
        self.marking: Marking
        self._rehearsal: Rehearsal

    def __call__(
        self,
        scheduler: Any,
        output: Tensor,
        timestep: Any,
        sample: Tensor,
        options: Mapping[str, Any],
    ) -> Any:
        loop, self._index = self._loop, self._index + 1
        if self._index == 0:
            self._start(scheduler, output, sample, options)
        level = self._rehearsal.steps[self._index].before
        prediction = predicted(scheduler, level, output, sample)
        self.marking.observe(self._index, loop.unpack(sample), loop.unpack(prediction))
        if self._has_offsets:
            of_sample, of_output = prediction_weights(scheduler, level)
            offset = self._offset(self._index - 1)
            shift = (of_sample * offset - self._clean_offset) / (of_output or 1)
            output, sample = (output + shift).to(output.dtype), (sample - offset).to(sample.dtype)
            options = _with_shorter_memory(scheduler, options)
        result = self._step(scheduler, output, timestep, sample, options)
        if not self.marking.plan.replaced:
            return result
        after = result[0]
        if self._index in self.marking.plan.replaced:
            change = self.marking.change(loop.unpack(after.float() + self._offset(self._index)))
            self._carry(scheduler, loop.pack(change))
        after = (after + self._offset(self._index)).to(after.dtype)
        if isinstance(result, tuple):
            return after, *result[1:]
        result.prev_sample = after
        return result

    @property
    def seal_ids(self) -> list[str]:
        if self._index < 0:
            raise RequestError("the run had no step to mark in; raise its strength or its steps")
        return self.marking.seal_ids

    @property
    def _has_offsets(self) -> bool:
        return isinstance(self._noise_offset, Tensor)

    def _start(
        self, scheduler: Any, output: Tensor, sample: Tensor, options: Mapping[str, Any]
    ) -> None:
        self._rehearsal = rehearse(scheduler, self._loop.step_count(scheduler), options)
        steps, loop = self._rehearsal.steps, self._loop
        if markable(steps):
            self.marking = self._begin(steps, self._decode)
            _grow_brownian_tree(scheduler, sample)
            return
        level, start = steps[0].before, loop.unpack(sample.float())
        self.marking = self._begin([Step(level, level)], self._decode)
        self.marking.observe(0, start, loop.unpack(predicted(scheduler, level, output, sample)))
        raise StartAgain(loop.pack(start + self.marking.change(start)).to(sample.dtype))

    def _step(
        self,
        scheduler: Any,
        output: Tensor,
        timestep: Any,
        sample: Tensor,
        options: Mapping[str, Any],
    ) -> Any:
        loop, row = self._loop, 0
        if not self.marking.supplies_noise:
            return scheduler.step(output, timestep, sample, **options)

        def supply(draw: Callable[[], Tensor]) -> Tensor:
            """The real draw keeps the caller's generators in step. A list of them draws by row."""
            nonlocal row
            own = draw()
            noise = self.marking.noise(loop.unpack(own.to(sample.device).float()), row)
            row += len(own)
            return loop.pack(noise).to(own)

        with supplying(scheduler, supply):
            return scheduler.step(output, timestep, sample, **options)

    def _offset(self, index: int) -> Any:
        signal, noise = self._rehearsal.carried[index]
        return signal * self._clean_offset + noise * self._noise_offset

    def _carry(self, scheduler: Any, change: Tensor) -> None:
        signal, noise = self._rehearsal.carried[self._index]
        # One that clips the clean latents must see them as they are.
        clips = scheduler.config.get("clip_sample") or scheduler.config.get("thresholding")
        as_noise = 1 if clips else self.marking.noisiness
        self._noise_offset = self._noise_offset + change * (as_noise / noise)
        self._clean_offset = self._clean_offset + change * ((1 - as_noise) / signal)


def _with_shorter_memory(scheduler: Any, options: Mapping[str, Any]) -> Mapping[str, Any]:
    """A solver of the fourth order would amplify what the offsets fail to hide from it."""
    if isinstance(scheduler, LMSDiscreteScheduler):
        return {**options, "order": min(3, options.get("order", 4))}
    if isinstance(scheduler, PNDMScheduler) and scheduler.config["skip_prk_steps"]:
        del scheduler.ets[:-1]  # its order follows from the number of outputs that it remembers
    return options


def _grow_brownian_tree(scheduler: Any, sample: Tensor) -> None:
    """DPMSolverSDE would make it within its first step, too late for us to stand in front of it."""
    if getattr(scheduler, "noise_sampler", True) is None:
        sigmas = scheduler.sigmas[scheduler.sigmas > 0]
        tree = sys.modules[type(scheduler).step.__module__].BrownianTreeNoiseSampler
        bounds = sigmas.min().item(), sigmas.max().item()
        scheduler.noise_sampler = tree(sample, *bounds, scheduler.noise_sampler_seed)
