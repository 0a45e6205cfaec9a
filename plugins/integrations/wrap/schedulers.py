"""Refuses schedulers that add noise as they go: the image would owe little to our own."""

import copy
import inspect
from typing import Any

import torch

from sealmark.core.errors import RequestError
from sealmark.plugins.integrations.wrap.calls import Call

_MOST_STEPS = 12


def require_deterministic(pipeline: Any, call: Call) -> None:
    """Names prove nothing, so a copy is run twice, under different seeds."""
    with torch.random.fork_rng(devices=[]):
        one, other = (_rehearse(pipeline.scheduler, call, seed) for seed in (1, 2))
    if not torch.allclose(one, other, equal_nan=True):
        raise RequestError(
            f"{type(pipeline.scheduler).__name__} adds fresh noise with these settings, and so "
            "forgets the noise that carries the mark; use a deterministic scheduler, such as "
            "DDIM with eta=0, Euler, DPM-Solver++ or UniPC"
        )


def _rehearse(original: Any, call: Call, seed: int) -> torch.Tensor:
    scheduler = copy.deepcopy(original)
    shifted = {"mu": 1.0} if scheduler.config.get("use_dynamic_shifting") else {}
    scheduler.set_timesteps(min(call.steps, _MOST_STEPS), **shifted)
    takes_eta = "eta" in call.values and "eta" in inspect.signature(scheduler.step).parameters
    options = {"eta": call.values["eta"]} if takes_eta else {}
    torch.default_generator.manual_seed(seed)
    latents = torch.linspace(-1, 1, 16).view(1, 1, 4, 4)
    for timestep in scheduler.timesteps:
        latents = scheduler.step(
            latents.tanh() / 2, timestep, latents, **options, return_dict=False
        )[0]
    return latents
