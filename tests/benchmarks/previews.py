"""A pessimistic stand-in for the preview that a full-size model would have given of a picture.

The picture's latents, from Stable Diffusion's real VAE, get noise of the preview's level. A Wiener
filter then cleans them, which a real denoiser does far better.
"""

from functools import cache
from pathlib import Path

import diffusers
import numpy as np
import torch
from PIL import Image
from scipy import fft, ndimage

from sealmark.plugins.lib.weights import runtime

SIGMA = 0.6


@cache
def vae():
    """In bfloat16, which is several times faster on a CPU that has it."""
    model = diffusers.AutoencoderKL.from_pretrained("stabilityai/sd-vae-ft-mse")
    return model.to(torch.bfloat16, memory_format=torch.channels_last)


@torch.no_grad()
def stand_in(image: Image.Image, seed: int) -> Image.Image:
    model = vae()
    pixels = torch.tensor(runtime.to_pixels([image])).to(model.dtype)
    latents = runtime.to_array(model.encode(pixels).latent_dist.mode()) * 0.18215
    noisy = latents + SIGMA * np.random.default_rng(seed).standard_normal(latents.shape)
    clean, seen = (fft.dctn(one, axes=(2, 3), norm="ortho") for one in (latents, noisy))
    power = ndimage.gaussian_filter(clean**2, 2, axes=(2, 3))
    cleaned = fft.idctn(seen * power / (power + SIGMA**2), axes=(2, 3), norm="ortho")
    decoded = model.decode(torch.tensor(cleaned / 0.18215).to(model.dtype)).sample
    return runtime.to_images(runtime.to_array(decoded))[0]


def kept_stand_in(picture: Path, folder: Path) -> Image.Image:
    """Made once, since a megapixel takes a minute."""
    path = folder / "previews" / f"{picture.stem}.png"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        seed = int.from_bytes(picture.stem.encode())
        stand_in(Image.open(picture).convert("RGB"), seed).save(path)
    return Image.open(path).convert("RGB")
