"""What the presets of diffusers pipelines share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sealmark.core.io.sizes import Size
from sealmark.core.profiles.presets import Preset
from sealmark.core.profiles.profile import FROM_EFFORT
from sealmark.plugins.lib.pipelines.family import latent_shape
from sealmark.plugins.lib.weights.source import ModelSource

MEGAPIXEL_SIZES = [
    "1024x1024",
    *("1152x896", "896x1152", "1216x832", "832x1216", "1344x768", "768x1344"),
]


_BEACON, _INLINE = "seal-beacon", "seal-inline"
_UNMEASURED_REGION = 100.0


@dataclass(frozen=True)
class LatentSpace:
    """What the models that share one VAE have in common."""

    reader: str
    region: float
    """`seal-beacon`'s region threshold: 1.5 times the highest score of a real, honest copy."""
    channels: int
    scaling_factor: float | None

    def preset(self, **generator: Any) -> Preset:
        """Stable Diffusion 2.1's embedders, prompts and angles, for a generator in this space."""
        preset = Preset.read(Path(__file__).with_name("sd21.toml")).with_generator(**generator)
        reader = {"name": "reader", "weights": self.reader}
        inverters = [reader, {"name": "one-call", FROM_EFFORT: "thorough"}]
        preset = preset.with_tables(_INLINE, inverter=[reader])
        return preset.with_tables(_BEACON, inverter=inverters, calibration={"region": self.region})

    def is_of(self, vae: Mapping[str, Any]) -> bool:
        """By its shape and scale. Stable Diffusion 1's configuration predates the scale."""
        scale = vae.get("scaling_factor", self.scaling_factor)
        return (*latent_shape(vae), scale) == (self.channels, 8, self.scaling_factor)


def preset_at(
    location: str, families: Mapping[str, tuple[Callable[[], Preset], LatentSpace]]
) -> Preset | None:
    """`families` gives, for each pipeline class, a named model's preset and its latent space.

    A model of that one's native size gets its sizes; any other, only its own. A model with
    another VAE gets no reader until `calibrate` fits one.
    """
    source = ModelSource(location)
    if (
        family := families.get(source.read_json("model_index.json").get("_class_name", ""))
    ) is None:
        return None
    (named, space), vae = family, source.read_json("vae/config.json")
    preset = named()
    if not space.is_of(vae):
        limits = {"region": _UNMEASURED_REGION}
        preset = preset.with_tables(_BEACON, inverter={"name": "one-call"}, calibration=limits)
        preset = preset.with_tables(_INLINE, inverter={"name": "one-call"})
    denoiser = source.read_json("unet/config.json") or source.read_json("transformer/config.json")
    channels, downscale = latent_shape(vae)
    usual = Size.parse(preset.generator["sizes"][0])
    cells = denoiser.get("sample_size") or usual.width // 8
    rows, columns = (cells, cells) if isinstance(cells, int) else cells
    native = Size(columns * downscale, rows * downscale)
    is_schnell = preset.generator["name"] == "flux" and denoiser.get("guidance_embeds") is False
    distilled = {"steps": 4, "guidance": 0.0} if is_schnell or _is_turbo(source) else {}
    return preset.with_generator(
        model=source.pin(),
        channels=channels,
        downscale=downscale,
        sizes=preset.generator["sizes"] if native == usual else [str(native)],
        **distilled,
    )


def _is_turbo(source: ModelSource) -> bool:
    """By its name, or by the scheduler that such models come with."""
    scheduler = source.read_json("scheduler/scheduler_config.json")
    return "turbo" in Path(source.location).name.lower() or (
        scheduler.get("timestep_spacing") == "trailing"
        and scheduler.get("_class_name", "").startswith("Euler")
        and scheduler.get("prediction_type", "epsilon") == "epsilon"
    )
