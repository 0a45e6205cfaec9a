"""Learns what a scheduler will do by running a copy of it, since names and options prove nothing.

Every scheduler is linear in its samples, outputs and noise. So a few numbers, run side by side,
show what becomes of the clean latents, of the noise that is there, and of each step's fresh noise.
"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from sealmark.core.sealing.plan import Level, Step
from sealmark.plugins.lib.schedulers.draws import supplying
from sealmark.plugins.lib.schedulers.levels import level_at, prediction_weights


@dataclass(frozen=True)
class Rehearsal:
    steps: list[Step]
    carried: list[Level]
    """After each step: what has become of a unit of the first sample's signal, and of its noise."""

    @property
    def adds_noise(self) -> bool:
        return any(step.fresh for step in self.steps)


def rehearse(original: Any, count: int, options: Mapping[str, Any]) -> Rehearsal:
    """The last `count` of its timesteps. `options` are the further arguments of its `step`."""
    scheduler = copy.deepcopy(original)
    # Its tables may be on a GPU, which would be waited for at each step of the rehearsal.
    tables = {name: table for name, table in vars(scheduler).items() if torch.is_tensor(table)}
    vars(scheduler).update({name: table.cpu() for name, table in tables.items()})
    timesteps = scheduler.timesteps[-count:]
    levels = [*(level_at(scheduler, time) for time in timesteps.tolist()), Level(1, 0)]
    options = {**options, "return_dict": False}
    options.pop("generator", None)
    clean, old_noise, *draws = torch.eye(2 + count, device="cpu")[:, None, :, None, None]
    sample = levels[0].signal * clean + levels[0].noise * old_noise
    scheduler.is_scale_input_called = True  # or some would warn
    steps, carried = [], []
    for index, (timestep, draw) in enumerate(zip(timesteps, draws, strict=True)):
        of_sample, of_output = prediction_weights(scheduler, levels[index])
        output = (clean - of_sample * sample) / (of_output or 1)
        with supplying(scheduler, partial(_instead, draw)):
            sample = scheduler.step(output, timestep, sample, **options)[0]
        signal, noise, *added = sample.flatten().tolist()
        final = (index + 1) % scheduler.order == 0
        steps.append(Step(levels[index], levels[index + 1], added[index], final))
        carried.append(Level(signal, noise))
    return Rehearsal(steps, carried)


def _instead(noise: torch.Tensor, real_draw: object) -> torch.Tensor:
    return noise
