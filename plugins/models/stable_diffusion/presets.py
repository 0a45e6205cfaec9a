"""The named models whose denoiser is a UNet."""

from dataclasses import replace

from sealmark.core.profiles.presets import Preset
from sealmark.plugins.lib.pipelines.presets import MEGAPIXEL_SIZES, LatentSpace

SD = LatentSpace("sd-1", region=68.0, channels=4, scaling_factor=0.18215)
SDXL = LatentSpace("sdxl-1", region=68.0, channels=4, scaling_factor=0.13025)


def sd21() -> Preset:
    return SD.preset()


def sd15() -> Preset:
    return SD.preset(model="stable-diffusion-v1-5/stable-diffusion-v1-5")


def paper() -> Preset:
    preset = sd21()
    models = {
        "captioner": "Salesforce/blip2-flan-t5-xl",
        "encoder": "sentence-transformers/paraphrase-mpnet-base-v2",
    }
    generator = {"name": "stable-diffusion", "model": preset.generator["model"]}
    # It keeps its captioner under every scheme, and so the paper's angles too.
    limits = {"fitted": False, "accept": 55.0, "reject": 75.0}
    inline = {"inverter": preset.schemes["seal-inline"]["inverter"], "calibration": limits}
    schemes = {**preset.schemes, "seal-inline": inline}
    return replace(preset, generator=generator, embedder=preset.embedder | models, schemes=schemes)


def sdxl() -> Preset:
    model = "stabilityai/stable-diffusion-xl-base-1.0"
    return SDXL.preset(name="sdxl", model=model, sizes=MEGAPIXEL_SIZES, guidance=5.0)


FAMILIES = {"StableDiffusionPipeline": (sd21, SD), "StableDiffusionXLPipeline": (sdxl, SDXL)}
