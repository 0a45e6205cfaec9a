"""Flow-matching pipelines, and the model names `sd3`, `flux` and `qwen`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sealmark.core.hookspecs import Register, hookimpl

if TYPE_CHECKING:
    from sealmark.core.profiles.presets import Preset


@hookimpl
def register_generators(register: Register) -> None:
    register("sd3", f"{__name__}.generators:Sd3", "A diffusers StableDiffusion3Pipeline")
    register("flux", f"{__name__}.generators:Flux", "A diffusers FluxPipeline")
    register("qwen", f"{__name__}.generators:Qwen", "A diffusers QwenImagePipeline")


@hookimpl
def register_models(register: Register) -> None:
    register("sd3", f"{__name__}.presets:sd3", "Stable Diffusion 3 medium")
    register("flux", f"{__name__}.presets:flux", "FLUX.1 dev")
    register("qwen", f"{__name__}.presets:qwen", "Qwen-Image")


@hookimpl
def preset_for_model(location: str) -> Preset | None:
    from sealmark.plugins.lib.pipelines.presets import preset_at
    from sealmark.plugins.models.flow.presets import FAMILIES

    return preset_at(location, FAMILIES)
