"""The ways in which people and their programs save and retouch a picture."""

from collections.abc import Callable

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageDraw

from sealmark.core.io.images import saved


def _on_its_side(image: Image.Image) -> bytes:
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return saved(image.transpose(Image.Transpose.ROTATE_90), "JPEG", quality=90, exif=exif)


def _tagged(image: Image.Image) -> bytes:
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
    return saved(image, "PNG", icc_profile=profile.tobytes())


def _deep_grey(image: Image.Image) -> bytes:
    return saved(Image.fromarray(np.asarray(image.convert("L"), np.uint16) * np.uint16(257)), "PNG")


ORDINARY: dict[str, Callable[[Image.Image], bytes]] = {
    "WebP": lambda image: saved(image, "WEBP"),
    "AVIF": lambda image: saved(image, "AVIF"),
    "HEIC": lambda image: saved(image, "HEIF", quality=80),
    "TIFF": lambda image: saved(image, "TIFF", compression="tiff_lzw"),
    "BMP": lambda image: saved(image, "BMP"),
    "GIF": lambda image: saved(image, "GIF"),
    "PNG with alpha": lambda image: saved(image.convert("RGBA"), "PNG"),
    "PNG with an ICC profile": _tagged,
    "CMYK JPEG": lambda image: saved(image.convert("CMYK"), "JPEG", quality=90),
    "JPEG with an EXIF orientation": _on_its_side,
}
"""These keep the picture's colours."""

REDUCED: dict[str, Callable[[Image.Image], bytes]] = {
    "Greyscale, 16-bit": _deep_grey,
    "16-colour palette": lambda image: saved(image.quantize(16), "PNG"),
}


def plain_sky(image: Image.Image) -> Image.Image:
    """A smooth gradient over the top third."""
    pixels = np.array(image)
    rows = image.height // 3
    pixels[:rows] = np.linspace((90, 140, 230), (170, 200, 245), rows)[:, None]
    return Image.fromarray(pixels)


def white_background(image: Image.Image) -> Image.Image:
    """A cut-out: all outside a large ellipse is white."""
    mask = Image.new("L", image.size)
    ImageDraw.Draw(mask).ellipse([side * f for f in (0.08, 0.92) for side in image.size], 255)
    return Image.composite(image, Image.new("RGB", image.size, "white"), mask)
