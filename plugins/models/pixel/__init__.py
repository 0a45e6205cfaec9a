"""Unconditional diffusion models that work on pixels, and the model name `cifar10`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sealmark.core.hookspecs import Register, hookimpl

if TYPE_CHECKING:
    from sealmark.core.profiles.presets import Preset


@hookimpl
def register_generators(register: Register) -> None:
    register(
        "pixel",
        f"{__name__}.generator:PixelDiffusion",
        "An unconditional diffusers UNet2DModel, sampled with DDIM",
    )


@hookimpl
def register_models(register: Register) -> None:
    register("cifar10", f"{__name__}.presets:cifar10", "Google's 32x32 CIFAR-10 DDPM, with DINOv2")


@hookimpl
def preset_for_model(location: str) -> Preset | None:
    from sealmark.plugins.models.pixel.presets import preset_at

    return preset_at(location)
