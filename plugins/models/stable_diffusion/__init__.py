"""Stable Diffusion 1.x, 2.x and XL pipelines, and the model names that use them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sealmark.core.hookspecs import Register, hookimpl

if TYPE_CHECKING:
    from sealmark.core.profiles.presets import Preset


@hookimpl
def register_generators(register: Register) -> None:
    register(
        "stable-diffusion",
        f"{__name__}.generators:StableDiffusion",
        "A diffusers StableDiffusionPipeline, sampled with DDIM",
    )
    register(
        "sdxl",
        f"{__name__}.generators:StableDiffusionXl",
        "A diffusers StableDiffusionXLPipeline, sampled with DDIM",
    )


@hookimpl
def register_models(register: Register) -> None:
    register("sd15", f"{__name__}.presets:sd15", "Stable Diffusion 1.5")
    register("sd21", f"{__name__}.presets:sd21", "Stable Diffusion 2.1 base")
    register("paper", f"{__name__}.presets:paper", "The SEAL paper's: SD 2.1 base, BLIP-2, mpnet")
    register("sdxl", f"{__name__}.presets:sdxl", "Stable Diffusion XL base")


@hookimpl(trylast=True)
def default_name(kind: str) -> str | None:
    return "sd21" if kind == "model" else None


@hookimpl
def preset_for_model(location: str) -> Preset | None:
    from sealmark.plugins.lib.pipelines.presets import preset_at
    from sealmark.plugins.models.stable_diffusion.presets import FAMILIES

    return preset_at(location, FAMILIES)
