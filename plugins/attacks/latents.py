"""Attacks that work in the model's latent space."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, ClassVar, Protocol, runtime_checkable

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from sealmark.core.arrays import Floats
from sealmark.core.attacks import Attacked, Goal, Scene, Victim
from sealmark.core.errors import ProfileError
from sealmark.core.roles import Autoencoder, Denoiser
from sealmark.plugins.lib.ddim import ddim_step
from sealmark.plugins.lib.weights.runtime import to_images, to_pixels

_MOMENTUM = 0.8


@runtime_checkable
class _LatentModel(Denoiser, Autoencoder, Protocol): ...


def _model(scene: Scene) -> _LatentModel:
    if not isinstance(scene.generator, _LatentModel):
        raise ProfileError("this attack needs a generator that is a Denoiser and an Autoencoder")
    return scene.generator


@dataclass
class Regeneration:
    """Zhao et al., arXiv 2306.01953: diffuse the latents to `timestep`, and denoise them again."""

    goal: ClassVar[Goal] = "removal"
    timestep: Annotated[int, Field(ge=1, le=999)] = 60
    steps: PositiveInt = 6

    def apply(self, victims: Sequence[Victim], scene: Scene) -> list[Attacked]:
        model = _model(scene)
        clean = model.encode([victim.image for victim in victims])
        noise = np.stack([v.random.standard_normal(clean.shape[1:], np.float32) for v in victims])
        level = float(model.signal_levels()[self.timestep])
        latents = math.sqrt(level) * clean + math.sqrt(1 - level) * noise
        timesteps = np.linspace(self.timestep, 0, self.steps + 1).round().astype(int).tolist()
        for source, target in pairwise(timesteps):
            latents = ddim_step(model, latents, source, target)
        return [Attacked(image) for image in model.decode(latents)]


@dataclass
class LatentForgery:
    """Jain et al., arXiv 2504.20111: change another image until it encodes like the victim.

    The paper penalises the change. Here it is bounded, at `psnr` decibels, which means the same on
    every model.
    """

    goal: ClassVar[Goal] = "forgery"
    costly: ClassVar[bool] = True
    psnr: PositiveFloat = 28.0
    steps: PositiveInt = 40

    def apply(self, victims: Sequence[Victim], scene: Scene) -> list[Attacked]:
        model = _model(scene)
        target = model.encode([victim.image for victim in victims])
        cover = to_pixels([victim.other_image for victim in victims])
        budget = 2 * 10 ** (-self.psnr / 20)
        change, heading = np.zeros_like(cover), np.zeros_like(cover)
        for rate in np.linspace(0.15, 0.01, self.steps).tolist():
            gradient = model.latent_gradient(cover + change, target)
            heading = _MOMENTUM * heading + gradient / _rms(gradient)
            change = (cover + change - rate * budget * heading).clip(-1, 1) - cover
            change *= np.minimum(1, budget / _rms(change))
        return [Attacked(image) for image in to_images(cover + change)]


def _rms(values: Floats) -> Floats:
    return np.asarray(np.sqrt(np.mean(values**2, axis=(1, 2, 3), keepdims=True)) + 1e-12)
