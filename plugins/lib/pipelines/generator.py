"""The generator for a diffusers text-to-image pipeline of any family."""

import copy
import logging
import zlib
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from PIL.Image import Image
from pydantic import Field, PositiveInt

from sealmark.core.arrays import Floats, Shape
from sealmark.core.batches import batched
from sealmark.core.errors import ItemError, ProfileError, RequestError
from sealmark.core.io.sizes import Size, parse_sizes
from sealmark.core.roles import Adjustments
from sealmark.core.sealing.marking import Begin
from sealmark.plugins.lib.pipelines.family import Family, latent_shape
from sealmark.plugins.lib.pipelines.weights import Weights
from sealmark.plugins.lib.weights import memory, runtime
from sealmark.plugins.lib.weights.source import ModelSource

Steps = Annotated[int, Field(ge=1, le=999)]
_log = logging.getLogger(__name__)


class PipelineGenerator:
    """`channels` and `downscale` describe the VAE, so that a profile is checked without weights."""

    prompted = True
    family: ClassVar[Family]

    def __init__(
        self,
        model: str,
        sizes: Sequence[str] = ("512x512",),
        steps: Steps = 50,
        guidance: Annotated[float, Field(ge=0)] = 7.5,
        draft_steps: Steps | None = None,
        channels: PositiveInt = 4,
        downscale: PositiveInt = 8,
        device: str | None = None,
        dtype: str | None = None,
    ) -> None:
        self.sizes: Sequence[Size] = parse_sizes(sizes)
        self.weights = Weights(ModelSource(model), self.family, self.sizes[0], device, dtype)
        self.models = {"model": self.weights.source}
        self._steps, self._guidance, self._draft_steps = steps, guidance, draft_steps
        self._channels, self._downscale = channels, downscale
        self._negative_prompt: str | None = None
        self.limits = memory.Limits()

    @property
    def batch_size(self) -> int:
        return self.batch_size_at(self.sizes[0])

    def batch_size_at(self, size: Size) -> int:
        if not self.weights.loaded or self.weights.offloaded:
            return memory.modest_batch(size)
        return self.limits.batch_size(self.weights.vae.device, size)

    def noise_shape(self, size: Size) -> Shape:
        size.require_multiple(max(8, self._downscale * self.family.patch))
        return self._channels, size.height // self._downscale, size.width // self._downscale

    def adjusted(self, adjustments: Adjustments) -> Self:
        other = copy.copy(self)
        other._steps = adjustments.steps or self._steps
        other._guidance = self._guidance if adjustments.guidance is None else adjustments.guidance
        other._negative_prompt = adjustments.negative_prompt
        if other._negative_prompt and not self.family.takes_negative_prompt:
            raise RequestError("this model takes no negative prompt; leave it out")
        if other._negative_prompt and other._guidance <= 1:
            raise RequestError(
                "a negative prompt does nothing at a guidance of 1 or less; raise it"
            )
        return other

    def steps_for_draft(self, steps: int) -> int:
        """A shorter draft drifts a little, so it is used only where it halves the cost."""
        return self._draft_steps if self._draft_steps and 2 * self._draft_steps <= steps else steps

    def draft(self, prompts: Sequence[str], noise: Floats) -> list[Image]:
        return self.decode(self._sample(prompts, noise, steps=self.steps_for_draft(self._steps)))

    def generate(self, prompts: Sequence[str], noise: Floats) -> list[Image]:
        self._warn_of_long_prompts(prompts)
        return self._finished(self._sample(prompts, noise, steps=self._steps))

    def generate_marked(
        self, prompts: Sequence[str], noise: Floats, begin: Begin
    ) -> list[tuple[Image, str]]:
        self._warn_of_long_prompts(prompts)
        latents, seal_ids = zip(*self._sample_marked(prompts, noise, begin=begin), strict=True)
        return list(zip(self._finished(np.stack(latents)), seal_ids, strict=True))

    def _warn_of_long_prompts(self, prompts: Sequence[str]) -> None:
        pipeline = self.weights.pipeline
        with runtime.inference():
            reader = getattr(pipeline, "tokenizer_2", None) or pipeline.tokenizer
            for prompt in dict.fromkeys(prompts):
                if len(reader(prompt).input_ids) > reader.model_max_length:
                    _log.warning("The model reads only the start of the prompt %.60r.", prompt)

    def _finished(self, latents: Floats) -> list[Image]:
        images = runtime.to_images(pixels := self._pixels(latents))
        if self.family.is_blocked(self.weights.pipeline, pixels):
            raise ItemError("the model's safety checker blacked out the image; change the prompt")
        return images

    def encode(self, images: Sequence[Image]) -> Floats:
        batches = batched(images, self.batch_size_at(Size(*images[0].size)))
        return np.concatenate([self._encoded(batch) for batch in batches])

    @memory.halving
    def _encoded(self, images: Sequence[Image]) -> Floats:
        device = self.weights.vae.device
        with runtime.inference():
            pixels = runtime.to_tensor(runtime.to_pixels(images), device)
            return runtime.to_array(self._latents(pixels))

    def decode(self, latents: Floats) -> list[Image]:
        return runtime.to_images(self._pixels(latents))

    def latent_gradient(self, pixels: Floats, target: Floats) -> Floats:
        parts = self._parts(pixels, 1)
        return np.concatenate([self._gradient(pixels[part], target[part]) for part in parts])

    def _parts(self, values: Floats, scale: int) -> list[slice]:
        """Of a batch in which each value covers `scale` pixels a side: as many as fit the VAE."""
        step = self.batch_size_at(Size(scale * values.shape[3], scale * values.shape[2]))
        return [slice(start, start + step) for start in range(0, len(values), step)]

    @memory.halving
    def _gradient(self, pixels: Floats, target: Floats) -> Floats:
        import torch

        device = self.weights.vae.device
        with torch.enable_grad():
            source = runtime.to_tensor(pixels, device).requires_grad_()
            distance = (self._latents(source) - runtime.to_tensor(target, device)).square().sum()
            return runtime.to_array(torch.autograd.grad(distance, source)[0])

    def signal_levels(self) -> Floats:
        return self.weights.schedule.levels

    def denoise(self, latents: Floats, timestep: int) -> tuple[Floats, Floats]:
        """Only the network runs in its own precision. The arithmetic around it is in float32."""
        schedule = self.weights.schedule
        asked, time = schedule.ask(latents, timestep)
        return schedule.split(asked, self._predict(asked, time=time), timestep)

    def initial_latents(self, pipeline: Any, noise: Floats) -> Any:
        """What `latents=` takes, for a pipeline of this family."""
        return self.family.pack(self._as_input(pipeline, noise))

    def _as_input(self, pipeline: Any, latents: Floats) -> Any:
        """On the pipeline's device and in its type, which not every pipeline casts to."""
        dtype = getattr(pipeline, self.family.denoiser).dtype
        return runtime.to_tensor(latents, pipeline._execution_device).to(dtype)

    @memory.halving
    def _predict(self, latents: Floats, *, time: float) -> Floats:
        (pipeline, empty_prompt), count = self.weights.for_denoising(), len(latents)
        with runtime.inference():
            prompt = tuple(t.expand(count, *t.shape[1:]) for t in empty_prompt)
            tensor = self._as_input(pipeline, latents)
            times = runtime.to_tensor(np.full(count, time, np.float32), tensor.device)
            return runtime.to_array(self.family.predict(pipeline, tensor, times, prompt))

    @memory.halving
    def _sample(self, prompts: Sequence[str], noise: Floats, *, steps: int) -> Floats:
        options = self._options(prompts, noise, steps)
        with runtime.inference():
            latents = self.weights.pipeline(**options).images
            return runtime.to_array(self.family.unpack(latents, *noise.shape[2:]))

    @memory.halving
    def _sample_marked(
        self, prompts: Sequence[str], noise: Floats, *, begin: Begin
    ) -> list[tuple[Floats, str]]:
        from sealmark.plugins.lib.pipelines.running import Run

        options = self._options(prompts, noise, self._steps)
        with runtime.inference():
            run = Run(self.weights.pipeline, self.family)
            output, seal_ids = run.marked(
                options, begin, lambda t: self.decode(runtime.to_array(t))
            )
            return list(zip(runtime.to_array(run.unpack(output.images)), seal_ids, strict=True))

    def _options(self, prompts: Sequence[str], noise: Floats, steps: int) -> dict[str, Any]:
        import torch

        self._require_fit()
        return {
            # For a user's scheduler that draws noise: so that a seed's draws repeat.
            "generator": [
                torch.Generator().manual_seed(zlib.crc32(one.tobytes())) for one in noise
            ],
            "prompt": list(prompts),
            "latents": self.initial_latents(self.weights.pipeline, noise),
            "height": noise.shape[2] * self._downscale,
            "width": noise.shape[3] * self._downscale,
            "num_inference_steps": steps,
            "output_type": "latent",
            **self.family.guidance_options(self._guidance, self._negative_prompt, len(prompts)),
        }

    def _pixels(self, latents: Floats) -> Floats:
        parts = self._parts(latents, self._downscale)
        return np.concatenate([self._decoded(latents[part]) for part in parts])

    @memory.halving
    def _decoded(self, latents: Floats) -> Floats:
        self._require_fit()
        vae = self.weights.vae
        with runtime.inference():
            return runtime.to_array(self.family.pixels(vae, runtime.to_tensor(latents, vae.device)))

    def _latents(self, pixels: Any) -> Any:
        self._require_fit()
        return self.family.latents(self.weights.vae, pixels)

    def _require_fit(self) -> None:
        found = latent_shape(self.weights.vae.config)
        if found != (self._channels, self._downscale):
            raise ProfileError(
                f"model {self.weights.source.location} doesn't fit its profile; "
                f"set generator.channels = {found[0]} and generator.downscale = {found[1]}"
            )
