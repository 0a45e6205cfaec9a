"""The generator for an unconditional pixel model. Its pipelines take no noise, so we sample."""

import copy
from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
from PIL.Image import Image
from pydantic import Field, PositiveInt

from sealmark.core.arrays import Floats, Shape
from sealmark.core.errors import ModelError, RequestError
from sealmark.core.io.sizes import Size, parse_sizes
from sealmark.core.roles import Adjustments
from sealmark.core.sealing.marking import Begin
from sealmark.plugins.lib.weights import memory, runtime
from sealmark.plugins.lib.weights.loading import load
from sealmark.plugins.lib.weights.quiet import loaded_once
from sealmark.plugins.lib.weights.schedule import ddim_scheduler, split_prediction
from sealmark.plugins.lib.weights.source import ModelSource


class PixelDiffusion:
    """Each side of an image must be a multiple of `multiple`: the UNet's total downsampling."""

    prompted = False

    def __init__(
        self,
        model: str,
        sizes: Sequence[str] = ("32x32",),
        steps: Annotated[int, Field(ge=1, le=999)] = 20,
        multiple: PositiveInt = 8,
        device: str | None = None,
        dtype: str | None = None,
    ) -> None:
        self.sizes: Sequence[Size] = parse_sizes(sizes)
        self._source = ModelSource(model)
        self.models = {"model": self._source}
        self._steps, self._multiple, self._device = steps, multiple, device
        self._dtype, self.limits = dtype, memory.Limits()

    def noise_shape(self, size: Size) -> Shape:
        size.require_multiple(self._multiple)
        return 3, size.height, size.width

    def adjusted(self, adjustments: Adjustments) -> Self:
        if adjustments.guidance is not None or adjustments.negative_prompt:
            raise RequestError(
                "this model is unconditional; leave out guidance and negative prompt"
            )
        self._parts  # noqa: B018  (loaded first, so that the copy shares them)
        other = copy.copy(self)
        other._steps = adjustments.steps or self._steps
        return other

    def generate(self, prompts: Sequence[str], noise: Floats) -> list[Image]:
        return runtime.to_images(self._sample(noise))

    def generate_marked(
        self, prompts: Sequence[str], noise: Floats, begin: Begin
    ) -> list[tuple[Image, str]]:
        pixels, seal_ids = zip(*self._sample_marked(noise, begin=begin), strict=True)
        return list(zip(runtime.to_images(np.stack(pixels)), seal_ids, strict=True))

    def encode(self, images: Sequence[Image]) -> Floats:
        return runtime.to_pixels(images)

    def decode(self, latents: Floats) -> list[Image]:
        return runtime.to_images(latents)

    def latent_gradient(self, pixels: Floats, target: Floats) -> Floats:
        return 2 * (pixels - target)

    def signal_levels(self) -> Floats:
        return runtime.to_array(self._parts[1].alphas_cumprod)

    def denoise(self, latents: Floats, timestep: int) -> tuple[Floats, Floats]:
        kind, level = self._parts[1].config.prediction_type, float(self.signal_levels()[timestep])
        return split_prediction(kind, latents, self._predict(latents, timestep=timestep), level)

    @memory.halving
    def _sample(self, noise: Floats) -> Floats:
        return self._loop(noise, self._parts[1])

    @memory.halving
    def _sample_marked(self, noise: Floats, *, begin: Begin) -> list[tuple[Floats, str]]:
        from sealmark.plugins.lib.schedulers.tap import Loop, Marker, StartAgain, tapped

        marker = Marker(Loop(), begin, lambda pixels: self.decode(runtime.to_array(pixels)))
        try:
            pixels = self._loop(noise, tapped(self._parts[1], marker))
        except StartAgain as again:
            pixels = self._loop(runtime.to_array(again.sample), self._parts[1])
        return list(zip(pixels, marker.seal_ids, strict=True))

    def _loop(self, noise: Floats, scheduler: Any) -> Floats:
        unet = self._parts[0]
        with runtime.inference():
            pixels = runtime.to_tensor(noise, unet.device)
            scheduler.set_timesteps(self._steps)
            for timestep in scheduler.timesteps.tolist():
                output = unet(pixels.to(unet.dtype), timestep).sample.float()
                pixels = scheduler.step(output, timestep, pixels).prev_sample
        return runtime.to_array(pixels)

    @memory.halving
    def _predict(self, latents: Floats, *, timestep: int) -> Floats:
        unet = self._parts[0]
        with runtime.inference():
            pixels = runtime.to_tensor(latents, unet.device).to(unet.dtype)
            return runtime.to_array(unet(pixels, timestep).sample)

    @loaded_once
    def _parts(self) -> tuple[Any, Any]:
        """The UNet and its scheduler."""
        device = runtime.pick_device(self._device)
        dtype = runtime.pick_dtype(self._dtype, device, "float32")  # its pixels are the mark

        def build(name: str, options: dict[str, Any]) -> tuple[Any, Any]:
            import torch
            from diffusers import DDIMPipeline

            pipeline = DDIMPipeline.from_pretrained(name, dtype=dtype, **options)
            unet = pipeline.unet.to(device, memory_format=torch.channels_last)
            return unet, ddim_scheduler(pipeline.scheduler.config)

        unet, scheduler = load(self._source, build)
        if (unet.config.in_channels, unet.config.out_channels) != (3, 3):
            raise ModelError(f"model {self._source.location} doesn't make RGB pixels; use another")
        return unet, scheduler
