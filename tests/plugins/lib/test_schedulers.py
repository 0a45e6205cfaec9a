"""Marking through each scheduler, with an exact denoiser, where the right answers are known."""

import analytic
import diffusers
import numpy as np
import pytest
import torch
import ways
from PIL import Image

from sealmark.core.arrays import unit
from sealmark.core.keys import Key
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.sealing.marking import Marking
from sealmark.plugins.lib.schedulers.levels import level_at
from sealmark.plugins.lib.schedulers.tap import Loop, Marker, StartAgain, tapped

BETAS = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
SCHEDULERS = {
    **{name: (kind, BETAS | options) for name, (kind, options) in ways.SCHEDULERS.items()},
    "PNDM with Runge-Kutta": ("PNDM", BETAS),
    "EDM Euler": ("EDMEuler", {}),
    "EDM DPM++": ("EDMDPMSolverMultistep", {}),
    "Flow Euler": ("FlowMatchEulerDiscrete", {"shift": 3.0}),
    "Flow Heun": ("FlowMatchHeunDiscrete", {"shift": 3.0}),
    "Flow LCM": ("FlowMatchLCM", {}),
    "Flow UniPC": (
        "UniPCMultistep",
        {"use_flow_sigmas": True, "prediction_type": "flow_prediction"},
    ),
    "Euler on samples": ("EulerDiscrete", BETAS | {"prediction_type": "sample"}),
}


@pytest.fixture(scope="module")
def key(builder):
    settings = ["embedder.name=layout", "calibration.accept=50", "calibration.reject=70"]
    return LoadedKey.of(
        Key(bytes(32)), builder.assemble(compose(builder, "sd21", settings=settings))
    )


def build(name, steps):
    kind, options = SCHEDULERS[name]
    scheduler = getattr(diffusers, f"{kind}Scheduler").from_config(options | {"clip_sample": False})
    scheduler.set_timesteps(steps)
    scheduler.is_scale_input_called = True
    return scheduler


def sample(scheduler, start=None):
    torch.manual_seed(0)
    level = level_at(scheduler, float(scheduler.timesteps[0]))
    latents = level.variance(0.3) ** 0.5 * torch.randn(1, 4, 64, 64) if start is None else start
    for timestep in scheduler.timesteps:
        output = analytic.answer(scheduler, latents, timestep)
        latents = scheduler.step(output, timestep, latents).prev_sample
    return latents.numpy()[0]


def new_marker(key):
    def decode(latents):
        return [Image.new("RGB", (64, 64))]

    return Marker(Loop(), lambda steps, decode: Marking(key, steps, decode), decode)


@pytest.mark.parametrize("name", SCHEDULERS)
def test_the_mark_lasts_and_the_variance_stays(key, name):
    marker = new_marker(key)
    plain, marked = sample(build(name, 25)), sample(tapped(build(name, 25), marker))
    (mark,) = marker.marking._marks
    late = np.vdot(unit(marked), mark.pilot(64, 64))
    assert np.vdot(unit(marked), mark.early()) > 45  # of 128 for all of the noise
    assert late > 25
    # A sampler with enough noise of its own is exact, unless its draws depend on each other.
    tolerance = 0.1 if name == "DPM++ SDE" else 0.06 if marker.marking.plan.replaced else 0.02
    assert marked.std() == pytest.approx(plain.std(), rel=tolerance)


def test_with_one_step_the_mark_is_in_the_initial_noise(key):
    marker = new_marker(key)
    with pytest.raises(StartAgain) as again:
        sample(tapped(build("Flow Euler", 1), marker))
    start, (mark,) = again.value.sample.numpy()[0], marker.marking._marks
    assert start.std() == pytest.approx(1, abs=0.02)
    assert np.vdot(unit(start), mark.early()) > 60
    assert mark.caveats.rough
