"""Presets for unconditional pixel models."""

from dataclasses import replace
from pathlib import Path

from sealmark.core.profiles.presets import Preset
from sealmark.plugins.lib.weights.source import ModelSource

_ROOM_FOR_FOUR_WORDS = 64 * 64


def cifar10() -> Preset:
    return Preset.read(Path(__file__).with_name("cifar10.toml"))


def preset_at(location: str) -> Preset | None:
    source = ModelSource(location)
    if source.read_json("model_index.json").get("_class_name") not in (
        "DDPMPipeline",
        "DDIMPipeline",
    ):
        return None
    unet = source.read_json("unet/config.json") or source.read_json("config.json")
    side = unet.get("sample_size") or 32
    height, width = (side, side) if isinstance(side, int) else side
    preset = cifar10().with_generator(
        model=source.pin(),
        multiple=2 ** (len(unet.get("block_out_channels", [0] * 4)) - 1),
        sizes=[f"{width}x{height}"],
    )
    if width * height < _ROOM_FOR_FOUR_WORDS:
        return preset
    beacon = preset.schemes["seal-beacon"]
    beacon = beacon | {"sampler": beacon["sampler"] | {"words": 4}}
    return replace(preset, schemes={**preset.schemes, "seal-beacon": beacon})
