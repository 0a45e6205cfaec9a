"""A variance-preserving noise schedule: x = sqrt(a) clean + sqrt(1-a) noise."""

import math
from typing import Any

import numpy as np

from sealmark.core.arrays import Floats
from sealmark.core.errors import ModelError


def ddim_scheduler(config: Any) -> Any:
    """A deterministic scheduler for the same model: others may forget the initial noise.

    `from_config` drops whatever the source left at its default, so the rest is spelt out. A model
    that asks for `trailing` steps gets them: a turbo model's single step has to be the noisiest.
    """
    from diffusers import DDIMScheduler

    spacing = "trailing" if config.get("timestep_spacing") == "trailing" else "leading"
    return DDIMScheduler.from_config(
        config, clip_sample=False, thresholding=False, timestep_spacing=spacing
    )


def split_prediction(
    prediction_type: str, latents: Floats, output: Floats, level: float
) -> tuple[Floats, Floats]:
    """The clean latents and the noise that a denoiser's output implies, at signal level a."""
    signal, spread = math.sqrt(level), math.sqrt(1 - level)
    match prediction_type:
        case "epsilon":
            return np.asarray((latents - spread * output) / signal, np.float32), output
        case "v_prediction":
            return signal * latents - spread * output, signal * output + spread * latents
        case "sample":
            return output, np.asarray((latents - signal * output) / spread, np.float32)
    raise ModelError(f"prediction type {prediction_type!r} is not supported; use another model")
