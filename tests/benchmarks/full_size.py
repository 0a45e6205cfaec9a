"""Stable Diffusion 2.1 base at its real size, with random weights, for timing.

These recover no mark. So each model runs for real, and then the inverter's estimate gets the mark
added: the code takes the steps that a clean image takes.
"""

import copy
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import diffusers
import numpy as np
import torch
import transformers

from sealmark.core.arrays import unit
from sealmark.core.keys import Key
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.profiles.stack import StackBuilder
from sealmark.core.roles import Meaning


def _save(folder: Path) -> None:
    words = transformers.CLIPTokenizer.from_pretrained(
        str(files("sealmark.plugins.mini") / "generator/tokenizer"), model_max_length=77
    )
    text = transformers.CLIPTextConfig(
        hidden_size=1024, intermediate_size=4096, num_hidden_layers=23, num_attention_heads=16
    )
    vae = diffusers.AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 4,
        up_block_types=["UpDecoderBlock2D"] * 4,
        block_out_channels=(128, 256, 512, 512),
        layers_per_block=2,
    )
    unet = diffusers.UNet2DConditionModel(
        sample_size=64,
        attention_head_dim=(5, 10, 20, 20),
        cross_attention_dim=1024,
        use_linear_projection=True,
    )
    scheduler = diffusers.DDIMScheduler(
        1000, 0.00085, 0.012, "scaled_linear", None, False, False, 1
    )
    parts = vae, transformers.CLIPTextModel(text), words, unet, scheduler, None, None, None, False
    diffusers.StableDiffusionPipeline(*parts).to(torch.float16).save_pretrained(folder / "sd")


def load_key(builder: StackBuilder, folder: Path) -> LoadedKey:
    if not (folder / "sd").exists():
        _save(folder)
    settings = [f"generator.model={folder / 'sd'}", "generator.steps=20"]
    real = builder.assemble(compose(builder, "sd21", settings=settings))
    first, parts = real.inverters[0], []

    def mark(*arguments: Any) -> SimpleNamespace:
        own = real.sampler.mark(*arguments)

        def late(meaning: Meaning) -> np.ndarray:
            parts[:] = own.early(), own.late(meaning)
            return parts[1]

        return SimpleNamespace(seal_id=own.seal_id, early=own.early, late=late)

    def estimate(encoded: np.ndarray, stage: int) -> np.ndarray:
        return unit(first.estimate(encoded, stage)) + unit(sum(parts))

    def embed_tiles(*arguments: Any) -> np.ndarray:
        return np.ones_like(real.layout.embed_tiles(*arguments))

    inverter = copy.copy(first.plugin)
    inverter.estimate = estimate
    stack = replace(
        real,
        sampler=SimpleNamespace(timing=real.sampler.timing, mark=mark),
        embedder=SimpleNamespace(embed=lambda images: np.ones_like(real.embedder.embed(images))),
        layout=SimpleNamespace(embed_tiles=embed_tiles),
        inverters=(replace(first, plugin=inverter),),
    )
    return LoadedKey.of(Key.random(), stack)


class Clock:
    """Spares a CPU hours: once the UNet has run twice on a shape, its time is only added up."""

    def __init__(self) -> None:
        self._skipped = 0.0
        self._runs: dict[object, list[tuple[float, Any]]] = defaultdict(list)

    def __call__(self) -> float:
        return time.perf_counter() + self._skipped

    @contextmanager
    def replaying(self) -> Iterator[None]:
        forward = diffusers.UNet2DConditionModel.forward

        def timed(unet: Any, latents: torch.Tensor, *arguments: Any, **options: Any) -> Any:
            runs = self._runs[latents.shape, options.get("return_dict")]
            if len(runs) < 2:
                start, output = time.perf_counter(), forward(unet, latents, *arguments, **options)
                runs.append((time.perf_counter() - start, output))
            else:
                self._skipped += float(np.mean([seconds for seconds, _ in runs]))
            return runs[-1][1]

        with mock.patch.object(diffusers.UNet2DConditionModel, "forward", timed):
            yield
