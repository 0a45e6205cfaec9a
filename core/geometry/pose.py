"""A pose: one guess at how an image lies over the canvas that it was generated on."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from sealmark.core.arrays import Mask
from sealmark.core.io.sizes import Size


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def area(self) -> float:
        return self.width * self.height

    @classmethod
    def centred(cls, width: float, height: float) -> "Box":
        return cls(-width / 2, -height / 2, width / 2, height / 2)

    def scaled(self, across: float, down: float) -> "Box":
        return Box(self.left * across, self.top * down, self.right * across, self.bottom * down)

    def moved(self, across: float, down: float) -> "Box":
        return Box(self.left + across, self.top + down, self.right + across, self.bottom + down)

    def rounded(self) -> tuple[int, int, int, int]:
        return round(self.left), round(self.top), round(self.right), round(self.bottom)

    def overlap(self, other: "Box") -> float:
        """The area that the two share."""
        width = min(self.right, other.right) - max(self.left, other.left)
        height = min(self.bottom, other.bottom) - max(self.top, other.top)
        return max(0, width) * max(0, height)


WHOLE = Box(0, 0, 1, 1)


def tiles(image: Image.Image, rows: int, columns: int) -> list[Image.Image]:
    """Of one size, in reading order."""
    width, height = image.width // columns, image.height // rows
    even = image.resize((width * columns, height * rows))
    return [
        even.crop((column * width, row * height, (column + 1) * width, (row + 1) * height))
        for row, column in np.ndindex(rows, columns)
    ]


@dataclass(frozen=True)
class Pose:
    """The canvas was mirrored, then turned anticlockwise, and then `window` was cut from it."""

    canvas: Size
    window: Box
    """In canvas pixels from the canvas's centre, along the image's own axes."""
    degrees: float = 0.0
    mirrored: bool = False
    content: Box = WHOLE
    """The part of the image that shows the window, in fractions: the rest is border."""

    def align(self, image: Image.Image) -> Image.Image:
        """The image put back on its canvas. What is missing is filled by reflection."""
        if self.degrees % 90 == 0:
            return self._align_square(image)
        width, height = max(1, round(self.window.width)), max(1, round(self.window.height))
        left, top, right, bottom = np.multiply(self.content, image.size * 2).tolist()
        patch = image.resize((width, height), Image.Resampling.LANCZOS, (left, top, right, bottom))
        matrix = np.diag([width, height, 1]) @ self._to_window()
        corners = matrix[:2] @ [
            [0, self.canvas.width] * 2,
            [0, 0, *[self.canvas.height] * 2],
            [1] * 4,
        ]
        pad = 3 + math.ceil(max(0, -corners.min(), *(corners.max(axis=1) - (width, height))))
        matrix[:2, 2] += pad
        return _warp(_reflected(patch, pad), self.canvas, matrix, Image.Resampling.BICUBIC)

    def reduced(self, factor: int) -> "Pose":
        """The same pose, on a canvas that is `factor` times smaller."""
        canvas = Size(*(side // factor for side in self.canvas))
        return replace(self, canvas=canvas, window=Box(*(edge / factor for edge in self.window)))

    def on_canvas(self, box: Box) -> "Pose":
        """The same placement, with this part of the canvas, in its pixels, as the whole."""
        centre = (box.left + box.right) / 2, (box.top + box.bottom) / 2
        across, down = self.along_image(*np.subtract(centre, np.divide(self.canvas, 2)))
        canvas = Size(round(box.width), round(box.height))
        return replace(self, canvas=canvas, window=self.window.moved(-across, -down))

    def showing(self, content: Box) -> "Pose":
        """The same placement, with another part of the image taken to show the canvas."""
        old, window = self.content, self.window
        if content == old:
            return self
        from_corner = content.moved(-old.left, -old.top)
        scaled = from_corner.scaled(window.width / old.width, window.height / old.height)
        return replace(self, window=scaled.moved(window.left, window.top), content=content)

    def along_image(self, across: Any, down: Any) -> tuple[Any, Any]:
        """Distances on the canvas, as they run along the image's own axes."""
        radians = math.radians(self.degrees)
        cos, sin = round(math.cos(radians), 12), round(math.sin(radians), 12)
        across = -across if self.mirrored else across
        return cos * across + sin * down, cos * down - sin * across

    def bounds(self) -> Box:
        """Around the whole canvas, in fractions of the image. It may reach past the image."""
        width, height = self.canvas
        corners = self.showing(WHOLE)._to_window()[:2] @ [
            [0, width, 0, width],
            [0, 0, height, height],
            [1, 1, 1, 1],
        ]
        return Box(*corners.min(axis=1).tolist(), *corners.max(axis=1).tolist())

    def covered(self, rows: int, columns: int) -> Mask:
        """Which cells of a grid over the canvas the image covers."""
        step = self.canvas.width / columns
        y, x = (np.indices((rows, columns)) + 0.5) * [[[self.canvas.height / rows]], [[step]]]
        across, down = np.tensordot(self._to_window()[:2], [x, y, np.ones_like(x)], 1)
        inset = 0.2 * step
        inside: Mask = (abs(across - 0.5) <= 0.5 - inset / self.window.width) & (
            abs(down - 0.5) <= 0.5 - inset / self.window.height
        )
        return inside

    def project(self, cells: Image.Image, size: tuple[int, int]) -> Image.Image:
        """A map over the canvas, as it lies on the image at `size`. Elsewhere it is 0."""
        box = self.content
        to_image = np.diag([*size, 1]) @ [
            [box.width, 0, box.left],
            [0, box.height, box.top],
            [0, 0, 1],
        ]
        to_cells = np.diag([cells.width / self.canvas.width, cells.height / self.canvas.height, 1])
        matrix = to_cells @ np.linalg.inv(to_image @ self._to_window())
        return _warp(cells, size, matrix, Image.Resampling.NEAREST)

    @property
    def whole(self) -> bool:
        """Whether nothing is missing but corners."""
        y, x = np.indices((64, 64)) - 31.5
        return bool(self.covered(64, 64)[np.hypot(x, y) <= 32].mean() >= 0.97)

    def describe(self, plain_border: bool = True) -> list[str]:
        """What was done to the image, in phrases that follow "it was"."""
        degrees = -((180 - round(self.degrees)) % 360 - 180)
        phrases = ["mirrored"] if self.mirrored else []
        if self.mirrored and degrees == 180:
            phrases, degrees = ["flipped top to bottom"], 0
        if degrees:
            way = "" if degrees == 180 else " anticlockwise" if degrees > 0 else " clockwise"
            phrases.append(f"rotated {abs(degrees)} degree{'s' * (abs(degrees) > 1)}{way}")
        kept = float(self.covered(256, 256).mean())
        area = self.window.width * self.window.height / math.prod(self.canvas)
        if kept < 0.99 and (degrees % 90 == 0 or area < 0.93):
            phrases.append(f"cropped to {kept:.0%} of its area")
        if not plain_border:
            phrases.append("placed in a larger image")
        elif self.content != WHOLE or (degrees % 90 == 0 and area > kept + 0.02):
            phrases.append("given a border")
        return phrases

    def _align_square(self, image: Image.Image) -> Image.Image:
        """Quarter turns need only a resize and a transposition, far faster than a warp."""
        turns = int(self.degrees // 90) % 4
        size = Size(*self.canvas[:: -1 if turns % 2 else 1])
        content = np.multiply(self.content, image.size * 2)
        scale = np.tile((content[2:] - content[:2]) / (self.window.width, self.window.height), 2)
        box = (content + np.subtract(Box.centred(*size), self.window) * scale).round(6)
        if (missing := max(*(content - box)[:2], *(box - content)[2:])) > 1e-3:
            inner, pad = content.round(), math.ceil(missing) + 1
            image = _reflected(image.crop(tuple(inner.tolist())), pad)
            box += pad - np.tile(inner[:2], 2)
        box = box.clip(0, image.size * 2)
        aligned = image.resize(size, Image.Resampling.LANCZOS, tuple(box.tolist()))
        if turns:
            aligned = aligned.rotate(-90 * turns, expand=True)
        return ImageOps.mirror(aligned) if self.mirrored else aligned

    def _to_window(self) -> NDArray[np.float64]:
        """From canvas pixels to fractions of the window, in homogeneous coordinates."""
        window = self.window
        centre = [[1, 0, -self.canvas.width / 2], [0, 1, -self.canvas.height / 2], [0, 0, 1]]
        across, down = self.along_image(*np.eye(2))
        turn = np.array([[*across, -window.left], [*down, -window.top], [0, 0, 1]])
        matrix: NDArray[np.float64] = (
            np.diag([1 / window.width, 1 / window.height, 1]) @ turn @ centre
        )
        return matrix


def _reflected(image: Image.Image, pad: int) -> Image.Image:
    return Image.fromarray(np.pad(np.asarray(image), ((pad, pad), (pad, pad), (0, 0)), "symmetric"))


def _warp(
    image: Image.Image, size: tuple[int, int], matrix: NDArray[np.float64], how: Image.Resampling
) -> Image.Image:
    # Rounded, so that a whole-pixel move copies pixels exactly.
    return image.transform(size, Image.Transform.AFFINE, matrix[:2].round(9).ravel().tolist(), how)
