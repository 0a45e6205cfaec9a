"""The ways in which a pipeline can be run, for the tests and the benchmarks of `wrap`."""

import diffusers
import torch
from PIL import Image

from sealmark.core.sealing.self_check import Grade

_SDE = {"algorithm_type": "sde-dpmsolver++"}
SCHEDULERS = {
    "DDIM": ("DDIM", {}),
    "PNDM": ("PNDM", {"skip_prk_steps": True}),
    "Euler": ("EulerDiscrete", {}),
    "Heun": ("HeunDiscrete", {}),
    "LMS": ("LMSDiscrete", {}),
    "KDPM2": ("KDPM2Discrete", {}),
    "DEIS": ("DEISMultistep", {}),
    "UniPC": ("UniPCMultistep", {}),
    "DPM++ 2M": ("DPMSolverMultistep", {}),
    "DPM++ 2M Karras": ("DPMSolverMultistep", {"use_karras_sigmas": True}),
    "DPM++ single-step": ("DPMSolverSinglestep", {"lower_order_final": True}),
    "DDPM": ("DDPM", {}),
    "Euler a": ("EulerAncestralDiscrete", {}),
    "KDPM2 a": ("KDPM2AncestralDiscrete", {}),
    "DPM++ 2M SDE": ("DPMSolverMultistep", _SDE),
    "DPM++ SDE": ("DPMSolverSDE", {"noise_sampler_seed": 0}),
    "SA-Solver": ("SASolver", {}),
    "LCM": ("LCM", {}),
    "TCD": ("TCD", {}),
}


def passing(key, made):
    """In place of the self-check, so that every first attempt is released."""
    return [(Grade.FIT, one) for one in made]


def use(pipeline, name):
    kind, options = SCHEDULERS[name]
    config = pipeline.scheduler.config
    pipeline.scheduler = getattr(diffusers, f"{kind}Scheduler").from_config(config, **options)
    return pipeline


def seeded(*seeds):
    return [torch.Generator().manual_seed(seed) for seed in seeds]


def as_kind(pipeline, kind):
    """`kind` is Image2Image or Inpainting."""
    other = getattr(diffusers, f"AutoPipelineFor{kind}").from_pipe(pipeline)
    other.set_progress_bar_config(disable=True)
    return other


def mask(size, box):
    """White where the picture is to be painted."""
    painted = Image.new("L", size)
    painted.paste(255, box)
    return painted
