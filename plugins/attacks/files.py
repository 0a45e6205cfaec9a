"""The ways in which people and their programs save a picture."""

from collections.abc import Callable

import numpy as np
from PIL import ExifTags, Image, ImageCms

from sealmark.core.images import saved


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
