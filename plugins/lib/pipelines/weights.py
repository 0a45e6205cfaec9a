"""A pipeline's networks, each loaded when it is first needed."""

from typing import Any

from sealmark.core.errors import ModelError
from sealmark.core.io.sizes import Size
from sealmark.plugins.lib.pipelines.family import Family, Schedule
from sealmark.plugins.lib.weights import memory, runtime
from sealmark.plugins.lib.weights.loading import load
from sealmark.plugins.lib.weights.quiet import loaded_once
from sealmark.plugins.lib.weights.source import ModelSource


class Weights:
    def __init__(
        self, source: ModelSource, family: Family, size: Size, device: str | None, dtype: str | None
    ) -> None:
        self.source, self.family, self._size = source, family, size
        self._device, self._dtype = device, dtype
        self.offloaded: str | None = None
        self._textless: Any = None
        self._empty_prompt: tuple[Any, ...] = ()

    @property
    def loaded(self) -> bool:
        return "pipeline" in vars(self)

    @loaded_once
    def schedule(self) -> Schedule:
        if not (config := self.source.read_json("scheduler/scheduler_config.json")):
            raise ModelError(f"model {self.source.location} has no scheduler; check its files")
        with runtime.inference():
            return self.family.schedule(config)

    @loaded_once
    def vae(self) -> Any:
        """Always in float32: SDXL's overflows in float16, and the mark lies in the fine detail."""
        device = runtime.pick_device(self._device)

        def build(name: str, options: dict[str, Any]) -> Any:
            import diffusers
            import torch

            variant = self.source.variant("vae", half=False)
            vae = getattr(diffusers, self.family.vae_class).from_pretrained(
                name, subfolder="vae", dtype=torch.float32, variant=variant, **options
            )
            flat = all(weight.ndim <= 4 for weight in vae.parameters())  # not a video VAE
            layout = torch.channels_last if flat else torch.preserve_format
            return vae.to(device, memory_format=layout).requires_grad_(False)

        return load(self.source, build)

    @loaded_once
    def pipeline(self) -> Any:
        self._textless = None
        return self._load()

    def for_denoising(self) -> tuple[Any, tuple[Any, ...]]:
        """A pipeline, and its encoding of "". Unless it also generates, its text encoders go."""
        with runtime.inference():  # which also has threads take turns
            if not self.loaded and self._textless is None:
                self._textless = self._without_text_encoders(self._load())
            pipeline = self.pipeline if self.loaded else self._textless
            self._empty_prompt = self._empty_prompt or self.family.empty_prompt(pipeline)
            return pipeline, self._empty_prompt

    def use(self, pipeline: Any) -> None:
        """Generate with a pipeline of the user's own. Its VAE is copied, to be run in float32."""
        from accelerate.utils.modeling import get_state_dict_offloaded_model

        vae = type(pipeline.vae).from_config(pipeline.vae.config)  # without any offloading hooks
        vae.load_state_dict(get_state_dict_offloaded_model(pipeline.vae))
        vae.to(pipeline._execution_device).eval()
        pipeline.set_progress_bar_config(disable=True)
        vars(self).update(pipeline=pipeline, vae=vae.requires_grad_(False))

    def _without_text_encoders(self, pipeline: Any) -> Any:
        self._empty_prompt = self.family.empty_prompt(pipeline)
        for name in pipeline.components:
            if name.startswith("text_encoder"):
                setattr(pipeline, name, None)
        if self.offloaded == "models":  # the hooks hold on to them, and the rest may now fit
            pipeline.remove_all_hooks()
            self._place(pipeline)
        return pipeline

    def _load(self) -> Any:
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
        variant = self.source.variant(family.denoiser, half=dtype != vae.dtype)

        def build(name: str, options: dict[str, Any]) -> Any:
            import diffusers
            import torch

            pipeline = getattr(diffusers, family.pipeline_class).from_pretrained(
                name,
                vae=vae,
                dtype=dtype,
                variant=variant,
                **absent,
                **family.load_options,
                **options,
            )
            pipeline.scheduler = scheduler
            pipeline.set_progress_bar_config(disable=True)
            getattr(pipeline, family.denoiser).to(memory_format=torch.channels_last)
            self._place(pipeline)
            return pipeline

        return load(self.source, build)

    def _place(self, pipeline: Any) -> None:
        """On the VAE's device. Networks that don't fit there together wait on the CPU."""
        device = self.vae.device
        networks = (
            n
            for name, n in pipeline.components.items()
            if name != "vae" and hasattr(n, "parameters")
        )
        self.offloaded = memory.offloading(
            device, [sum(w.nbytes for w in n.parameters()) for n in networks], self._size
        )
        if self.offloaded is None:
            pipeline.to(device)
            return
        # We call the VAE ourselves, so it stays.
        pipeline._exclude_from_cpu_offload = [*pipeline._exclude_from_cpu_offload, "vae"]
        pipeline.model_cpu_offload_seq = pipeline.model_cpu_offload_seq.removesuffix("->vae")
        if self.offloaded == "models":
            pipeline.enable_model_cpu_offload(device=device)
        else:
            pipeline.enable_sequential_cpu_offload(device=device)
