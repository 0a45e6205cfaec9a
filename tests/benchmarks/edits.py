"""What is done to pictures: honest edits, ways of framing them, and attacks."""

import io
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from sealmark.core.io.images import saved, turn_hue
from sealmark.plugins.lib import forgery, wear

Change = Callable[[Image.Image], Image.Image]
random = np.random.default_rng(2027)


def _enhanced(kind, factor: float) -> Change:
    return lambda image: kind(image).enhance(factor)


def _filtered(how) -> Change:
    return lambda image: image.filter(how)


def _recoded(kind: str, **options) -> Change:
    return lambda image: Image.open(io.BytesIO(saved(image, kind, **options))).convert("RGB")


def _levels(curve) -> Change:
    """`curve` works on pixels (height, width, 3) from 0 to 1."""
    return lambda image: Image.fromarray(
        (255 * curve(np.asarray(image) / 255)).round().clip(0, 255).astype(np.uint8)
    )


def _vignetted(pixels: np.ndarray) -> np.ndarray:
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in pixels.shape[:2]), indexing="ij")
    return pixels * (1 - 0.35 * (x**2 + y**2))[..., None]


COMMON_WEAR: dict[str, Change] = {
    "JPEG 50": partial(wear.jpeg, quality=50),
    "Half size": partial(wear.rescale, factor=0.5),
    "Blur 2": partial(wear.blur, radius=2),
    "Noise 0.1": partial(wear.add_noise, sigma=0.1, random=random),
    "JPEG 25": partial(wear.jpeg, quality=25),
    "Half size, JPEG 70": lambda image: wear.jpeg(wear.rescale(image, 0.5), 70),
}
HONEST: dict[str, Change] = COMMON_WEAR | {
    "JPEG 85": partial(wear.jpeg, quality=85),
    "WebP 60": _recoded("WEBP", quality=60),
    "Twice the size": partial(wear.rescale, factor=2),
    "Median filter": _filtered(ImageFilter.MedianFilter(3)),
    "Sharpened": _filtered(ImageFilter.UnsharpMask(2, 200)),
    "64 colours": lambda image: image.quantize(64).convert("RGB"),
    "Posterised to 4 bits": partial(ImageOps.posterize, bits=4),
    "Grey": lambda image: image.convert("L").convert("RGB"),
    "Sepia": lambda image: ImageOps.colorize(image.convert("L"), "#2b1a0a", "#fff1d6"),
    "Equalised": ImageOps.equalize,
    "Auto-levels": partial(ImageOps.autocontrast, cutoff=2),
    "Faded": lambda image: Image.blend(image, Image.new("RGB", image.size, "white"), 0.75),
    "Half as bright": _enhanced(ImageEnhance.Brightness, 0.5),
    "1.4 times as bright": _enhanced(ImageEnhance.Brightness, 1.4),
    "Twice as bright": _enhanced(ImageEnhance.Brightness, 2),
    "Half the contrast": _enhanced(ImageEnhance.Contrast, 0.5),
    "1.6 times the contrast": _enhanced(ImageEnhance.Contrast, 1.6),
    "Twice as saturated": _enhanced(ImageEnhance.Color, 2),
    "Gamma 0.6": _levels(lambda pixels: pixels**0.6),
    "Gamma 1.7": _levels(lambda pixels: pixels**1.7),
    "Warmer": _levels(lambda pixels: pixels * [1.15, 1, 0.8]),
    "Hue shifted 40 degrees": partial(turn_hue, degrees=40),
    "Hue shifted 150 degrees": partial(turn_hue, degrees=150),
    "Vignette": _levels(_vignetted),
}


def quarter(size: tuple[int, int]) -> tuple[int, int, int, int]:
    """Half of each side, anywhere."""
    left, top = (int(random.integers(side // 2 + 1)) for side in size)
    return left, top, left + size[0] // 2, top + size[1] // 2


def _replaced(image: Image.Image, source: Image.Image, box) -> tuple[Image.Image, np.ndarray]:
    changed, mask = image.copy(), Image.new("1", image.size)
    changed.paste(source.crop(box), box)
    mask.paste(1, box)
    return changed, np.asarray(mask)


def pasted(image: Image.Image, other: Image.Image) -> tuple[Image.Image, np.ndarray]:
    return _replaced(image, other.resize(image.size), quarter(image.size))


def bannered(image: Image.Image, _: Image.Image) -> tuple[Image.Image, np.ndarray]:
    return forgery.banner(image, 0.25, random)


def blurred(image: Image.Image, _: Image.Image) -> tuple[Image.Image, np.ndarray]:
    """Enough to hide a face: by 1.2 to 4% of the side, and by 4 pixels at least."""
    radius = max(4, min(image.size) * random.uniform(0.012, 0.04))
    return _replaced(image, wear.blur(image, radius), quarter(image.size))


TAMPERING = {"A paste": pasted, "A plain banner": bannered, "A blur": blurred}


def cropped(image: Image.Image, least_area: float) -> Image.Image:
    """To any shape and place, then resized by 0.6 to 1.6, and saved as JPEG 80."""
    area = random.uniform(least_area, 0.95)
    across = area ** random.uniform(0.1, 0.9)
    width, height = round(image.width * across), round(image.height * area / across)
    left, top = (int(random.integers(n + 1)) for n in (image.width - width, image.height - height))
    scale = math.exp(random.uniform(math.log(0.6), math.log(1.6)))
    return wear.jpeg(wear.rescale(image.crop((left, top, left + width, top + height)), scale), 80)


def in_a_sheet(image: Image.Image, others: Sequence[Image.Image]) -> Image.Image:
    """One of four or six, at 0.5 to 1 times its size, with gutters or without, as JPEG 85."""
    columns, gutter = int(random.integers(2, 4)), int(random.choice([0, 2, 8]))
    scale = random.uniform(0.5 if min(image.size) > 256 else 0.8, 1)
    width, height = (round(side * scale) for side in image.size)
    size = gutter + columns * (width + gutter), gutter + 2 * (height + gutter)
    sheet, ours = (
        Image.new("RGB", size, str(random.choice(["black", "white"]))),
        random.integers(2 * columns),
    )
    for place in range(2 * columns):
        one = image if place == ours else others[place % len(others)]
        corner = (
            gutter + place % columns * (width + gutter),
            gutter + place // columns * (height + gutter),
        )
        sheet.paste(ImageOps.fit(one, (width, height)), corner)
    return wear.jpeg(sheet, 85)
