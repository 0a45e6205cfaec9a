"""Inverters that run the generator backwards."""

import math
from collections.abc import Sequence
from typing import Annotated

from PIL.Image import Image
from pydantic import Field, NonNegativeInt

from sealmark.core.arrays import Floats
from sealmark.core.errors import ProfileError
from sealmark.core.roles import Denoiser, Generator
from sealmark.plugins.lib.ddim import as_denoiser, ddim_step, invert


class _Inverter:
    def __init__(self, generator: Generator) -> None:
        self._model = as_denoiser(generator)

    def encode(self, images: Sequence[Image]) -> Floats:
        return self._model.encode(images)


class DdimInverter(_Inverter):
    stages = 1

    def __init__(
        self, generator: Generator, steps: Annotated[int, Field(ge=1, le=999)] = 50
    ) -> None:
        super().__init__(generator)
        self._steps = steps

    def estimate(self, encoded: Floats, stage: int) -> Floats:
        return invert(self._model, encoded, self._steps)


class FixedPointInverter(DdimInverter):
    """Corrects each step until sampling from its result leads back to where it started."""

    def __init__(
        self,
        generator: Generator,
        steps: Annotated[int, Field(ge=1, le=999)] = 10,
        iterations: Annotated[int, Field(ge=1, le=100)] = 3,
    ) -> None:
        super().__init__(generator, steps)
        self._iterations = iterations

    def estimate(self, encoded: Floats, stage: int) -> Floats:
        return invert(self._model, encoded, self._steps, self._corrected_step)

    def _corrected_step(self, model: Denoiser, latents: Floats, source: int, target: int) -> Floats:
        guess = ddim_step(model, latents, source, target)
        for _ in range(self._iterations):
            guess = guess + latents - ddim_step(model, guess, target, source)
        return guess


class OneCallInverter(_Inverter):
    """The noise that the model sees in the clean latents, scaled to each timestep in turn."""

    def __init__(
        self,
        generator: Generator,
        timesteps: Annotated[Sequence[NonNegativeInt], Field(min_length=1)] = (300, 100, 20),
    ) -> None:
        super().__init__(generator)
        self._timesteps = timesteps
        self.stages = len(timesteps)

    def estimate(self, encoded: Floats, stage: int) -> Floats:
        timestep, levels = self._timesteps[stage], self._model.signal_levels()
        if (last := max(self._timesteps)) >= len(levels):  # at any stage, or it might show late
            raise ProfileError(
                f"the model has no timestep {last}; keep inverter.timesteps under {len(levels)}"
            )
        return self._model.denoise(math.sqrt(levels[timestep]) * encoded, timestep)[1]
