"""A pipeline's networks, each loaded when it is first needed."""

from functools import cached_property
from typing import Any

from sealmark.core.errors import ModelError
from sealmark.plugins.lib.pipelines.family import Family, Schedule
from sealmark.plugins.lib.weights import runtime
from sealmark.plugins.lib.weights.source import ModelSource


class Weights:
    def __init__(
        self, source: ModelSource, family: Family, device: str | None, dtype: str | None
    ) -> None:
        self.source, self.family = source, family
        self._device, self._dtype = device, dtype

    @property
    def loaded(self) -> bool:
        return "pipeline" in vars(self)

    @cached_property
    def schedule(self) -> Schedule:
        if not (config := self.source.read_json("scheduler/scheduler_config.json")):
            raise ModelError(f"model {self.source.location} has no scheduler; check its files")
        with runtime.inference():
            return self.family.schedule(config)

    @cached_property
    def vae(self) -> Any:
        """Always in float32: SDXL's overflows in float16, and the mark lies in the fine detail."""
        device = runtime.pick_device(self._device)
        with runtime.loading(self.source) as (name, options):
            import diffusers
            import torch

            vae = getattr(diffusers, self.family.vae_class).from_pretrained(
                name, subfolder="vae", dtype=torch.float32, **options
            )
            flat = all(weight.ndim <= 4 for weight in vae.parameters())  # not a video VAE
            layout = torch.channels_last if flat else torch.preserve_format
            return vae.to(device, memory_format=layout).requires_grad_(False)

    @cached_property
    def pipeline(self) -> Any:
        family, vae = self.family, self.vae
        dtype = runtime.pick_dtype(self._dtype, vae.device, family.half)
        index = self.source.read_json("model_index.json")
        if (found := index.get("_class_name")) != family.pipeline_class:
            raise ModelError(
                f"model {self.source.location} is a {found}, not a {family.pipeline_class}; "
                "give it as --model, which picks its generator"
            )
        absent = {name: None for name, kind in index.items() if kind == [None, None]}
        scheduler = self.schedule.scheduler()
        with runtime.loading(self.source) as (name, options):
            import diffusers
            import torch

            pipeline = getattr(diffusers, family.pipeline_class).from_pretrained(
                name, vae=vae, dtype=dtype, **absent, **family.load_options, **options
            )
            pipeline.scheduler = scheduler
            pipeline.set_progress_bar_config(disable=True)
            pipeline.to(vae.device)
            getattr(pipeline, family.denoiser).to(memory_format=torch.channels_last)
        return pipeline

    @cached_property
    def empty_prompt(self) -> tuple[Any, ...]:
        return self.family.empty_prompt(self.pipeline)
