"""What differs between families of pipelines."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from sealmark.core.arrays import Floats


def latent_shape(vae: Mapping[str, Any]) -> tuple[int, int]:
    """From a VAE's configuration: its channels, and its pixels to a cell along each side."""
    blocks = vae.get("block_out_channels") or vae.get("dim_mult") or [0] * 4
    return vae.get("latent_channels") or vae.get("z_dim") or 4, 2 ** (len(blocks) - 1)


class Schedule(ABC):
    """How a model mixes signal and noise, in the terms of `roles.Denoiser`."""

    levels: Floats

    @abstractmethod
    def scheduler(self) -> Any:
        """A deterministic one: others may forget the initial noise."""

    @abstractmethod
    def ask(self, latents: Floats, timestep: int) -> tuple[Floats, float]:
        """The latents and the time as the model takes them."""

    @abstractmethod
    def split(self, asked: Floats, output: Floats, timestep: int) -> tuple[Floats, Floats]:
        """The clean latents and the noise that its answer implies."""


class Family(ABC):
    pipeline_class: ClassVar[str]
    relatives: ClassVar[str]
    """Matches the start of the name of each pipeline class that works in the same latents."""
    denoiser: ClassVar[str]
    """The name of that component."""
    vae_class: ClassVar[str] = "AutoencoderKL"
    half: ClassVar[str]
    """The 16-bit type that its denoiser is known to work in."""
    vae_overflows: ClassVar[bool] = False
    """Whether a VAE that asks to be upcast really can't run in float16."""
    patch: ClassVar[int] = 1
    """Each side of the latents is a multiple of this."""
    load_options: ClassVar[Mapping[str, Any]] = {}
    takes_negative_prompt: ClassVar[bool] = True

    @abstractmethod
    def schedule(self, config: Mapping[str, Any]) -> Schedule:
        """From the configuration of the model's own scheduler."""

    @abstractmethod
    def empty_prompt(self, pipeline: Any) -> tuple[Any, ...]:
        """The text encoders' outputs for "", with a batch of one."""

    @abstractmethod
    def predict(self, pipeline: Any, latents: Any, time: Any, prompt: tuple[Any, ...]) -> Any:
        """One denoiser call, without guidance. Every argument has a row for each image."""

    def guidance_options(self, scale: float, negative: str | None, count: int) -> dict[str, Any]:
        """The pipeline's arguments for this guidance, with a batch of `count`."""
        return {"guidance_scale": scale} | (
            {"negative_prompt": [negative] * count} if negative else {}
        )

    def latents(self, vae: Any, pixels: Any) -> Any:
        """Of pixels in [-1, 1], as the denoiser takes them."""
        shift, scale = self._by_channel(vae, pixels)
        return (self.encode(vae, pixels) - shift) * scale

    def pixels(self, vae: Any, latents: Any) -> Any:
        """The inverse of `latents`, in the VAE's own type."""
        shift, scale = self._by_channel(vae, latents)
        return self.decode(vae, (latents / scale + shift).to(vae.dtype))

    def _by_channel(self, vae: Any, like: Any) -> list[Any]:
        return [like.new_tensor(value).view(-1, 1, 1) for value in self.normalisation(vae.config)]

    def encode(self, vae: Any, pixels: Any) -> Any:
        return vae.encode(pixels).latent_dist.mode()

    def decode(self, vae: Any, encoding: Any) -> Any:
        return vae.decode(encoding).sample

    def pack(self, latents: Any) -> Any:
        """From (count, channels, height, width) to what the pipeline's `latents` takes."""
        return latents

    def unpack(self, latents: Any, height: int, width: int) -> Any:
        return latents

    def normalisation(self, vae: Mapping[str, Any]) -> tuple[Any, Any]:
        """Latents are (encoding - shift) * scale. Each is a number, or a list by channel."""
        return 0.0, vae["scaling_factor"]

    def is_blocked(self, pipeline: Any, pixels: Floats) -> bool:
        """Whether the pipeline's safety checker would black out any of these."""
        return False
