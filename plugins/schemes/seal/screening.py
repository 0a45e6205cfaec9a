"""Scores many poses against a tape: on the CPU, or on a CUDA device if that proves faster.

This only shortlists poses. Presence is always decided on the CPU, so verdicts don't depend on it.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sealmark.core.arrays import Floats
from sealmark.plugins.lib.weights import runtime
from sealmark.plugins.schemes.seal.tapes import Tape

Scorer = Callable[[Tape, Floats], Floats]


def on_cpu(tape: Tape, units: Floats) -> Floats:
    """The best word's score for each flat unit vector."""
    return np.asarray(tape.scores(units).max(axis=1))


def on_device(device: Any, tape: Tape, units: Floats) -> Floats:
    import torch

    scattered = runtime.to_tensor(units, device)[:, torch.tensor(tape.order, device=device)]
    spectrum = torch.fft.rfft(scattered, tape.length).conj()[:, None]
    scores = torch.fft.irfft(spectrum * torch.tensor(tape.spectra, device=device), tape.length)
    return runtime.to_array(scores[..., : tape.stride].amax(dim=(1, 2)))


class Screener:
    def __init__(self, device: str | None) -> None:
        self._device = device
        self._winners: dict[tuple[int, ...], Scorer] = {}

    def __call__(self, tape: Tape, units: Floats) -> Floats:
        """The two race once for each shape, if a model has brought torch in."""
        if not sys.modules.get("torch"):
            return on_cpu(tape, units)
        if units.shape not in self._winners:
            device = runtime.pick_device(self._device)
            rivals: list[Scorer] = [on_cpu, partial(on_device, device)]
            if device.type == "cuda":
                rivals.sort(key=lambda scorer: _seconds(scorer, tape, units))
            self._winners[units.shape] = rivals[0]
        return self._winners[units.shape](tape, units)


def _seconds(scorer: Scorer, tape: Tape, units: Floats) -> float:
    scorer(tape, units)  # the first call plans the FFT
    start = time.perf_counter()
    scorer(tape, units)
    return time.perf_counter() - start
