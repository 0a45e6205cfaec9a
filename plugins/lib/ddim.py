"""DDIM's steps, with the empty prompt and no guidance."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from sealmark.core.arrays import Floats
from sealmark.core.errors import ProfileError
from sealmark.core.roles import Denoiser, Generator

Step = Callable[[Denoiser, Floats, int, int], Floats]


def as_denoiser(generator: Generator) -> Denoiser:
    if not isinstance(generator, Denoiser):
        raise ProfileError(
            "DDIM inversion needs a generator that is a Denoiser; choose another inverter"
        )
    return generator


def ddim_step(model: Denoiser, latents: Floats, source: int, target: int) -> Floats:
    """Move latents from one timestep to another, in either direction."""
    clean, noise = model.denoise(latents, source)
    level = float(model.signal_levels()[target])
    return math.sqrt(level) * clean + math.sqrt(1 - level) * noise


def invert(model: Denoiser, latents: Floats, steps: int, step: Step = ddim_step) -> Floats:
    """From clean latents to noise. Each step asks the model at its source, where the latents
    are, which recovers more than asking at its target.
    """
    timesteps = np.linspace(0, len(model.signal_levels()) - 1, steps + 1).round().astype(int)
    for source, target in pairwise(timesteps.tolist()):
        latents = step(model, latents, source, target)
    return latents
