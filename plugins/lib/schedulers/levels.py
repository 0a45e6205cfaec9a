"""What a scheduler's samples and its model's outputs mean, at each timestep."""

import math
from typing import Any

import numpy as np

from sealmark.core.errors import RequestError
from sealmark.core.sealing.plan import Level


def level_at(scheduler: Any, timestep: float) -> Level:
    if _is_flow(scheduler):
        sigma = timestep / scheduler.config.num_train_timesteps
        return Level(1 - sigma, sigma)
    if (
        hasattr(scheduler, "precondition_noise")
        or scheduler.config.get("timestep_type") == "continuous"
    ):
        return Level(1, math.exp(4 * timestep))
    if not hasattr(scheduler, "alphas_cumprod"):
        raise RequestError(
            f"{type(scheduler).__name__} has no noise levels that we know; use another"
        )
    shares = scheduler.alphas_cumprod.cpu().numpy()
    share = float(np.interp(timestep, np.arange(len(shares)), shares))
    signal, noise = math.sqrt(share), math.sqrt(1 - share)
    if float(scheduler.init_noise_sigma) != 1:
        return Level(1, noise / signal)
    return Level(signal, noise)


def prediction_weights(scheduler: Any, level: Level) -> tuple[float, float]:
    """The clean latents are the first times the sample, plus the second times the output."""
    if _is_flow(scheduler):
        return 1, -level.noise
    if hasattr(scheduler, "precondition_outputs"):
        of_sample, of_output = scheduler.precondition_outputs(*np.eye(2), level.noise).tolist()
        return of_sample, of_output
    length = math.hypot(*level)
    match scheduler.config.prediction_type:
        case "epsilon":
            return 1 / level.signal, -level.sigma
        case "v_prediction":
            return level.signal / length**2, -level.noise / length
        case "sample" | "original_sample":
            return 0, 1
        case other:
            raise RequestError(f"prediction type {other!r} is not supported; use another model")


def _is_flow(scheduler: Any) -> bool:
    config = scheduler.config
    return bool(
        config.get("use_flow_sigmas") or not ("prediction_type" in config or "beta_start" in config)
    )
