"""Honest wear: changes that keep an image's meaning."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from sealmark.core.io.images import saved

SMALL_SIDE = 256
_SHOWN_AT = {False: (0.45, 1.3), True: (1.0, 3.5)}
"""How a feed scales a picture, by whether it is small."""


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


def screenshot(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """The image as a post in a feed, on a phone or a wider screen, light or dark."""
    width = round(image.width * random.uniform(*_SHOWN_AT[image.width <= SMALL_SIDE]))
    post = image.resize(
        (width, round(image.height * width / image.width)), Image.Resampling.BICUBIC
    )
    line = max(8, width // 24)
    left, right = (int(margin) for margin in random.integers(0, width // 2, 2) * random.integers(2))
    top, bottom = (
        int(margin) for margin in random.integers(4 * line, width * 2 // 3 + 4 * line, 2)
    )
    paper, ink = ("white", "black") if random.integers(2) else ("#15202b", "white")
    screen = Image.new("RGB", (left + width + right, top + post.height + bottom), paper)
    screen.paste(post, (left, top))
    pen = ImageDraw.Draw(screen)
    pen.ellipse((left + line, top - 3 * line, left + 3 * line, top - line), "steelblue")
    pen.text((left + 4 * line, top - 2.6 * line), "an account, 2 hours ago", ink, font_size=line)
    for y in range(top + post.height + line, screen.height - line, 2 * line):
        pen.text((left + line, y), "What people say about it, line after line", ink, font_size=line)
    return screen
