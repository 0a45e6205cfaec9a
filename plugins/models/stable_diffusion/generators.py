"""The families whose denoiser is a UNet: Stable Diffusion 1 and 2, and SDXL."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from sealmark.core.arrays import Floats
from sealmark.core.errors import ModelError
from sealmark.plugins.lib.pipelines.family import Family, Schedule
from sealmark.plugins.lib.pipelines.generator import PipelineGenerator
from sealmark.plugins.lib.weights import runtime
from sealmark.plugins.lib.weights.schedule import ddim_scheduler, split_prediction


class _VariancePreserving(Schedule):
    def __init__(self, config: Mapping[str, Any]) -> None:
        if config.get("_class_name", "").startswith("EDM"):
            raise ModelError("models on an EDM noise schedule are not supported; use another")
        self._config, scheduler = config, ddim_scheduler(config)
        self._kind = scheduler.config.prediction_type
        self.levels = runtime.to_array(scheduler.alphas_cumprod)

    def scheduler(self) -> Any:
        return ddim_scheduler(self._config)

    def ask(self, latents: Floats, timestep: int) -> tuple[Floats, float]:
        return latents, timestep

    def split(self, asked: Floats, output: Floats, timestep: int) -> tuple[Floats, Floats]:
        return split_prediction(self._kind, asked, output, float(self.levels[timestep]))


class _StableDiffusion(Family):
    pipeline_class, denoiser, half = "StableDiffusionPipeline", "unet", "float16"
    relatives = "StableDiffusion(?!XL|3)|LatentConsistencyModel"

    def schedule(self, config: Mapping[str, Any]) -> Schedule:
        return _VariancePreserving(config)

    def empty_prompt(self, pipeline: Any) -> tuple[Any, ...]:
        return (pipeline.encode_prompt("", pipeline._execution_device, 1, False)[0],)

    def predict(self, pipeline: Any, latents: Any, time: Any, prompt: tuple[Any, ...]) -> Any:
        return _unet(pipeline, latents, time, prompt[0])

    def is_blocked(self, pipeline: Any, pixels: Floats) -> bool:
        if pipeline.safety_checker is None:
            return False
        with runtime.inference():
            device = pipeline._execution_device
            images = runtime.to_tensor(pixels, device)
            return any(pipeline.run_safety_checker(images, device, pipeline.unet.dtype)[1])


class _Xl(Family):
    pipeline_class, denoiser, half = "StableDiffusionXLPipeline", "unet", "float16"
    relatives, vae_overflows = "StableDiffusionXL", True
    load_options: ClassVar[Mapping[str, Any]] = {"add_watermarker": False}

    def schedule(self, config: Mapping[str, Any]) -> Schedule:
        return _VariancePreserving(config)

    def empty_prompt(self, pipeline: Any) -> tuple[Any, ...]:
        return tuple(pipeline.encode_prompt("", do_classifier_free_guidance=False)[::2])

    def predict(self, pipeline: Any, latents: Any, time: Any, prompt: tuple[Any, ...]) -> Any:
        size = [cells * pipeline.vae_scale_factor for cells in latents.shape[2:]]
        frame = latents.new_tensor([[*size, 0, 0, *size]] * len(latents))
        added = {"text_embeds": prompt[1], "time_ids": frame}
        return _unet(pipeline, latents, time, prompt[0], added_cond_kwargs=added)

    def normalisation(self, vae: Mapping[str, Any]) -> tuple[Any, Any]:
        if vae.get("latents_mean") is None or vae.get("latents_std") is None:
            return super().normalisation(vae)
        return vae["latents_mean"], vae["scaling_factor"] / np.array(vae["latents_std"])


def _unet(pipeline: Any, latents: Any, time: Any, context: Any, **options: Any) -> Any:
    if width := pipeline.unet.config.time_cond_proj_dim:  # distilled: it is told the guidance
        told = pipeline.get_guidance_scale_embedding(time.new_zeros(len(time)).cpu(), width)
        options["timestep_cond"] = told.to(latents)
    return pipeline.unet(latents, time, context, **options).sample


class StableDiffusion(PipelineGenerator):
    family = _StableDiffusion()


class StableDiffusionXl(PipelineGenerator):
    family = _Xl()
