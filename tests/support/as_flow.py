"""The miniature's trained UNet and text encoder, re-expressed as a flow inside SD3 or Flux.

Everything around the network is real: the pipeline, its scheduler, packing, and the VAE's shift.
"""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import tiny
import torch
from diffusers import FluxPipeline
from diffusers.models.modeling_outputs import Transformer2DModelOutput

from sealmark.plugins.mini.preset import mini

SHIFT = 0.4
"""The flow's VAE is given a shift, so that a generator which ignored it would fail."""


def meaning():
    """For `--set`: the miniature's embedder and its calibration."""
    preset = mini()
    limits = preset.schemes["seal-beacon"]["calibration"]
    return [
        *(f"embedder.{name}={value}" for name, value in preset.embedder.items()),
        *(f"calibration.{name}={value!r}" for name, value in limits.items() if name != "fitted"),
    ]


def settings():
    """Those, and the rest of its profile."""
    tables = mini().schemes["seal-inline"]
    tables = {role: tables[role] for role in ("sampler", "detector")} | {
        "inverter": tables["inverter"][0]
    }
    return [
        'generator.sizes=["128x128", "160x128"]',
        "generator.steps=20",
        *meaning(),
        *(
            f"{role}.{name}={value}"
            for role, table in tables.items()
            for name, value in table.items()
        ),
    ]


@contextmanager
def flow(family, folder):
    """Saves a pipeline in `folder`. Within the block, its class computes with trained weights."""
    trained = tiny.miniature()
    trained.vae.register_to_config(shift_factor=SHIFT)
    pipeline = tiny.build(family, trained.vae)
    pipeline.save_pretrained(folder)
    levels = trained.scheduler.alphas_cumprod.numpy().astype(float)
    sigmas = 1 / (1 + np.sqrt(levels / (1 - levels)))
    offset = SHIFT * trained.vae.config.scaling_factor
    empty = trained.encode_prompt("", "cpu", 1, False)[0].detach()
    tokens, width = empty.shape[1:]

    def text(self, prompt, num_images_per_prompt=1, **_):
        # The transformer's own text width differs, so the values travel folded to it.
        embedded = trained.encode_prompt(prompt, "cpu", num_images_per_prompt, False)[0]
        return embedded.reshape(len(embedded), -1, 32)

    def velocity(latents, sigma, context):
        latents = latents + (1 - sigma) * offset
        scaled = latents / np.hypot(1 - sigma, sigma)
        timestep = float(np.interp(sigma, sigmas, np.arange(len(sigmas))))
        level = float(np.interp(timestep, np.arange(len(levels)), levels))
        v = trained.unet(scaled, timestep, context).sample
        clean = level**0.5 * scaled - (1 - level) ** 0.5 * v
        return (latents - clean) / sigma + offset

    def forward(self, hidden_states, timestep, encoder_hidden_states, return_dict=True, **rest):
        context = encoder_hidden_states[:, -tokens * width // 32 :].reshape(-1, tokens, width)
        if family == "sd3":
            output = velocity(hidden_states, float(timestep[0]) / 1000, context)
        else:
            rows, columns = (2 * int(last + 1) for last in rest["img_ids"][-1, 1:])
            latents = FluxPipeline._unpack_latents(hidden_states, rows, columns, 1)
            output = velocity(latents, float(timestep[0]), context)
            if (guidance := float(rest["guidance"][0])) != 1:  # what Flux has distilled
                free = velocity(latents, float(timestep[0]), empty.expand_as(context))
                output = free + guidance * (output - free)
            output = FluxPipeline._pack_latents(output, len(output), 4, rows, columns)
        return Transformer2DModelOutput(output) if return_dict else (output,)

    with (
        mock.patch.object(type(pipeline), "_get_t5_prompt_embeds", text),
        mock.patch.object(type(pipeline.transformer), "forward", forward),
        torch.no_grad(),
    ):
        yield pipeline
