"""Honest wear: changes that keep an image's meaning."""

import io

import numpy as np
from PIL import Image, ImageFilter

from sealmark.core.io.images import saved


def jpeg(image: Image.Image, quality: int) -> Image.Image:
    return Image.open(io.BytesIO(saved(image, "JPEG", quality=quality))).convert("RGB")


def rescale(image: Image.Image, factor: float) -> Image.Image:
    size = round(image.width * factor), round(image.height * factor)
    return image.resize(size, Image.Resampling.BICUBIC)


def blur(image: Image.Image, radius: float) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(radius))


def add_noise(image: Image.Image, sigma: float, random: np.random.Generator) -> Image.Image:
    """Gaussian noise, with `sigma` as a share of the full range."""
    pixels = np.asarray(image, np.float64)
    noisy = pixels + random.normal(0, 255 * sigma, pixels.shape)
    return Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8))


def crop_and_rescale(image: Image.Image, area: float, random: np.random.Generator) -> Image.Image:
    """Keep a share `area` of the image, from anywhere, and scale that back up."""
    width, height = (round(side * area**0.5) for side in image.size)
    left, top = (
        int(random.integers(image.width - width + 1)),
        int(random.integers(image.height - height + 1)),
    )
    return image.crop((left, top, left + width, top + height)).resize(
        image.size, Image.Resampling.BILINEAR
    )
