"""Stable Diffusion 2.1 base and BLIP base, at their real size, with random weights.

These recover no mark. So each model runs for real, and where a trained one's answer would matter,
that answer is put in its place: the code then takes the steps that a clean image takes.
"""

import copy
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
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
from PIL.Image import Image

from sealmark.core.keys import Key, seed_noise
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.profiles.stack import StackBuilder
from sealmark.core.roles import Sample

_CAPTION_TOKENS = 12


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

    config = transformers.BlipConfig()
    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    names += [f"w{number}" for number in range(config.text_config.vocab_size - len(names))]
    tokenizer = transformers.BertTokenizer(vocab={name: i for i, name in enumerate(names)})
    transformers.BlipForConditionalGeneration(config).half().save_pretrained(folder / "blip")
    processor = transformers.BlipProcessor(transformers.BlipImageProcessorPil(), tokenizer)
    processor.save_pretrained(folder / "blip")


def load_key(builder: StackBuilder, folder: Path, scheme: str) -> LoadedKey:
    if not (folder / "blip").exists():
        _save(folder)
    settings = [
        f"generator.model={folder / 'sd'}",
        f"embedder.captioner={folder / 'blip'}",
        f"embedder.max_tokens={_CAPTION_TOKENS}",
    ]
    real = builder.assemble(compose(builder, "sd21", scheme, settings=settings))
    first, sealed = real.inverters[0], []

    def sample(*arguments: Any) -> Sample:
        sealed.append(real.sampler.sample(*arguments))
        return sealed[-1]

    def embed(images: Sequence[Image]) -> np.ndarray:
        return np.ones_like(real.embedder.embed(images))

    def estimate(encoded: np.ndarray, stage: int) -> np.ndarray:
        error = seed_noise(0, 0, *first.estimate(encoded, stage).shape)
        return sealed[-1].noise + 0.5 * error

    inverter = copy.copy(first.plugin)
    inverter.estimate = estimate
    stack = replace(
        real,
        sampler=SimpleNamespace(draft_noise=real.sampler.draft_noise, sample=sample),
        embedder=SimpleNamespace(embed=embed),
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
