"""The named flow-matching models."""

from sealmark.core.profiles.presets import Preset
from sealmark.plugins.lib.pipelines.presets import MEGAPIXEL_SIZES, LatentSpace

SD3 = LatentSpace("sd3-1", region=72.0, channels=16, scaling_factor=1.5305)
FLUX = LatentSpace("flux-1", region=72.0, channels=16, scaling_factor=0.3611)
QWEN = LatentSpace("qwen-1", region=72.0, channels=16, scaling_factor=None)

_SHARED = {"sizes": MEGAPIXEL_SIZES, "channels": 16, "steps": 28, "draft_steps": 10}
_QWEN_SIZES = ["1328x1328", "1024x1024", "1664x928", "928x1664", "1472x1104", "1104x1472"]


def sd3() -> Preset:
    model = "stabilityai/stable-diffusion-3-medium-diffusers"
    return SD3.preset(name="sd3", model=model, guidance=7.0, **_SHARED)


def flux() -> Preset:
    model = "black-forest-labs/FLUX.1-dev"
    return FLUX.preset(name="flux", model=model, guidance=3.5, **_SHARED)


def qwen() -> Preset:
    options = _SHARED | {"sizes": _QWEN_SIZES, "steps": 50, "guidance": 4.0}
    return QWEN.preset(name="qwen", model="Qwen/Qwen-Image", **options)


FAMILIES = {
    "StableDiffusion3Pipeline": (sd3, SD3),
    "FluxPipeline": (flux, FLUX),
    "QwenImagePipeline": (qwen, QWEN),
}
