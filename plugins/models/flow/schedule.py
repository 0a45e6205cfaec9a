"""Flow matching, x = (1 - s) clean + s noise, as a variance-preserving schedule.

The two differ only by the scale of x. So every inverter works on both, and a DDIM step here is
exactly the flow's Euler step.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sealmark.core.arrays import Floats
from sealmark.plugins.lib.pipelines.family import Schedule

_TIMESTEPS = 1000


class Flow(Schedule):
    """Timesteps are shifted as the model's are. If that depends on the size, as at the largest."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._config = config
        dynamic = config.get("use_dynamic_shifting")
        shift = math.exp(config.get("max_shift", 1.15)) if dynamic else config.get("shift", 1.0)
        even = np.arange(1, _TIMESTEPS + 1) / _TIMESTEPS
        self._sigmas = shift * even / (1 + (shift - 1) * even)
        signal = (1 - self._sigmas) ** 2
        self.levels = (signal / (signal + self._sigmas**2)).astype(np.float32)

    def scheduler(self) -> Any:
        from diffusers import FlowMatchEulerDiscreteScheduler

        return FlowMatchEulerDiscreteScheduler.from_config(self._config, stochastic_sampling=False)

    def ask(self, latents: Floats, timestep: int) -> tuple[Floats, float]:
        sigma = float(self._sigmas[timestep])
        return math.hypot(1 - sigma, sigma) * latents, sigma

    def split(self, asked: Floats, output: Floats, timestep: int) -> tuple[Floats, Floats]:
        """The model predicts the noise less the clean latents."""
        sigma = float(self._sigmas[timestep])
        return asked - sigma * output, asked + (1 - sigma) * output
