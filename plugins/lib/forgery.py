"""Makes forged and tampered images, for the attacks and for calibration."""

import zlib
from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import fft

from sealmark.core.arrays import Floats, Mask
from sealmark.core.roles import Generator
from sealmark.plugins.lib.ddim import as_denoiser, invert
from sealmark.plugins.lib.wear import SMALL_SIDE, blur

_BANNER_COLOURS = ("black", "white", "red", "navy", "grey")


def stolen_noise(generator: Generator, sealed: Sequence[Image.Image]) -> Floats:
    model = as_denoiser(generator)
    noise = invert(model, model.encode(sealed), steps=20 if generator.prompted else 10)
    return np.asarray(noise / noise.std(axis=(1, 2, 3), keepdims=True))


def reuse_noise(
    generator: Generator, sealed: Sequence[Image.Image], prompts: Sequence[str]
) -> list[Image.Image]:
    """Invert sealed images, and generate other prompts from the noise that comes out.

    An unconditional model would draw the same picture again, so its forger changes the layout:
    the lowest frequencies are swapped for fresh ones.
    """
    noise = stolen_noise(generator, sealed)
    if not generator.prompted:
        spectrum = fft.dctn(noise, axes=(2, 3), norm="ortho")
        for one, stolen in zip(spectrum, noise, strict=True):
            layout = one[:, : noise.shape[2] * 3 // 8, : noise.shape[3] * 3 // 8]
            random = np.random.default_rng(zlib.crc32(stolen.tobytes()))
            layout[...] = random.normal(size=layout.shape)
        noise = fft.idctn(spectrum, axes=(2, 3), norm="ortho").astype(np.float32)
    return generator.generate(prompts, noise)


def unrelated_prompt(prompt: str, prompts: Sequence[str], random: np.random.Generator) -> str:
    """One of those `prompts` that share the fewest words with `prompt`."""
    words = set(prompt.lower().split())
    others = [other for other in prompts if other != prompt] or prompts
    shared = np.array([len(words.intersection(other.lower().split())) for other in others])
    return others[int(random.choice(np.flatnonzero(shared == shared.min())))]


def paste(
    image: Image.Image, donor: Image.Image, random: np.random.Generator, share: float | None = None
) -> tuple[Image.Image, Mask]:
    """Paste a square anywhere: a `share` of the side, or 30 to 60%. Gives the true mask too.

    A donor of the image's own size gives a patch, from anywhere; any other is shrunk whole.
    """
    side = max(1, round(min(image.size) * (share or random.uniform(0.3, 0.6))))

    def corner() -> tuple[int, int]:
        left, top = (int(random.integers(0, length - side + 1)) for length in image.size)
        return left, top

    if donor.size == image.size:
        left, top = corner()
        patch = donor.crop((left, top, left + side, top + side))
    else:
        patch = donor.resize((side, side), Image.Resampling.LANCZOS)
    left, top = corner()
    pasted = image.copy()
    pasted.paste(patch, (left, top))
    mask = np.zeros((image.height, image.width), bool)
    mask[top : top + side, left : left + side] = True
    return pasted, mask


def banner(
    image: Image.Image, share: float, random: np.random.Generator
) -> tuple[Image.Image, Mask]:
    """A plain band at the top, at the bottom or anywhere between. Gives the true mask too."""
    height = max(1, round(share * image.height))
    top = round((image.height - height) * random.choice([0, 1, random.random()]))
    covered, mask = image.copy(), np.zeros((image.height, image.width), bool)
    covered.paste(str(random.choice(_BANNER_COLOURS)), (0, top, image.width, top + height))
    mask[top : top + height] = True
    return covered, mask


def copy_mark(sealed: Image.Image, cover: Image.Image, ghost: float = 0) -> Image.Image:
    """The cover, with the sealed image's fine detail in place of its own. It needs no model.

    A share `ghost` of the sealed image's coarser content is blended in too, for its layout.
    """
    radius = 2 if max(sealed.size) <= SMALL_SIDE else 4
    own, other = (np.asarray(blur(i.resize(sealed.size), radius), float) for i in (sealed, cover))
    pixels = np.asarray(sealed) + (1 - ghost) * (other - own)
    return Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8))
