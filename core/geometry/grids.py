"""The poses that each effort tries. None depends on a key, so a p-value can pay for them all."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from PIL.Image import Image

from sealmark.core.geometry.borders import content_boxes
from sealmark.core.geometry.panels import panels
from sealmark.core.geometry.pose import WHOLE, Box, Pose
from sealmark.core.io.sizes import Size, nearest_in_aspect

MIN_CROP = 0.5
"""The least share of the area that the crop search looks for."""
_SLIGHT_STEPS = 2
_MAX_STRAIGHTENING = 15
_ASPECT_SLACK = 0.025


@dataclass(frozen=True)
class Family:
    """A pose and its moves by whole cells, (down, right), which can all share one encoding."""

    pose: Pose
    shifts: Sequence[tuple[int, int]] = ((0, 0),)
    cell: float = 1.0

    def member(self, shift: tuple[int, int]) -> Pose:
        move = np.multiply(shift[::-1] * 2, self.cell)
        return replace(self.pose, window=Box(*np.add(self.pose.window, move).tolist()))


def upright(sizes: Sequence[Size], image: Image) -> list[Pose]:
    """The declared sizes of the image's shape; or else of the nearest shape."""
    alike = [size for size in sizes if _alike(size, image.size)]
    return [
        Pose(size, Box.centred(*size)) for size in alike or nearest_in_aspect(sizes, *image.size)
    ]


def turned_or_framed(sizes: Sequence[Size], image: Image, both: bool = True) -> list[Pose]:
    """Every mirroring and quarter turn, borders, and perhaps `both`; less the upright poses."""
    boxes = [WHOLE, *content_boxes(image)]
    # The further guesses at a border count only where they leave a declared shape.
    boxes[2:] = [box for box in boxes[2:] if _has_declared_shape(sizes, image, box)]
    ways = product(boxes, (0, 90, 180, 270), (False, True))
    wanted = (way for way in ways if both or way[0] == WHOLE or way[1:] == (0, False))
    poses = [pose for way in wanted for pose in _fitted(sizes, image, *way)]
    poses += [Pose(size, Box.centred(*size)) for size in sizes]
    if not _alike(sizes[0], image.size):  # or every unmarked image of the usual size would pay
        poses += [pose for size in sizes for pose in _beside_bars(size, image)]
    tried = upright(sizes, image)
    return [pose for pose in dict.fromkeys(poses) if pose not in tried]


def in_panels(sizes: Sequence[Size], image: Image) -> list[Pose]:
    """Each rectangular picture within the image, as a whole copy of a declared size."""
    return [
        Pose(size, Box.centred(*size), content=box)
        for box in panels(image)
        for size in sizes
        if _alike(size, (box.width * image.width, box.height * image.height))
    ]


def rotations(size: Size, cell: float, image: Image, slight: bool) -> Iterator[Family]:
    """Any angle: in the same frame, in a frame grown to fit, or straightened and cropped."""
    quarter = math.ceil(math.pi / 2 * max(size) / 2 / (0.7 * cell))  # edges move 0.7 cells a step
    for step in range(1, 4 * quarter):
        if slight and min(step, 4 * quarter - step) > _SLIGHT_STEPS:
            continue
        degrees = 90 * step / quarter
        cos, sin = (abs(f(math.radians(degrees))) for f in (math.cos, math.sin))
        grown = size.width * cos + size.height * sin, size.width * sin + size.height * cos
        frames = [(size.width, size.height), grown]
        if min(degrees, 360 - degrees) <= _MAX_STRAIGHTENING:
            zoom = max(grown[0] / size.width, grown[1] / size.height)
            frames.append((size.width / zoom, size.height / zoom))
        for width, height in frames:
            if _alike((width, height), image.size):
                yield Family(Pose(size, Box.centred(width, height), degrees))


def crops(size: Size, cell: float, image: Image, slight: bool) -> Iterator[Family]:
    """Any upright window of the image's shape: sizes a cell apart, places half a cell apart."""
    scale = min(size.width / image.width, size.height / image.height)
    trim = (_SLIGHT_STEPS + 0.5) * cell
    least = (size.width - trim) * (size.height - trim) if slight else MIN_CROP * math.prod(size)
    while (width := scale * image.width) * (height := scale * image.height) >= least:
        for x, y in product((0, cell / 2), repeat=2):
            left, top = x - size.width / 2, y - size.height / 2
            room = (size.height - height - y) / cell, (size.width - width - x) / cell
            if shifts := list(product(*(range(math.floor(r + 0.25) + 1) for r in room))):
                pose = Pose(size, Box(left, top, left + width, top + height))
                yield Family(pose, [(down, right) for down, right in shifts], cell)
        scale -= cell / max(image.size)


def neighbours(pose: Pose, step: float) -> list[Pose]:
    """The pose with one edge moved by `step` canvas pixels, or turned about as far."""
    moves = np.concatenate([np.eye(4), -np.eye(4)]) * step
    turn = math.degrees(2 * step / max(pose.canvas))
    return [
        *(replace(pose, window=Box(*(pose.window + move).tolist())) for move in moves),
        *(replace(pose, degrees=pose.degrees + sign * turn) for sign in (1, -1)),
    ]


def _fitted(
    sizes: Sequence[Size], image: Image, content: Box, degrees: int, mirrored: bool
) -> Iterator[Pose]:
    order = -1 if degrees % 180 else 1
    shape = (content.width * image.width, content.height * image.height)[::order]
    for size in nearest_in_aspect(sizes, *shape):
        yield Pose(size, Box.centred(*size[::order]), degrees, mirrored, content)


def _beside_bars(size: Size, image: Image) -> Iterator[Pose]:
    """A bar with a caption in it is not plain, but the picture lies at an edge or in the middle."""
    if _alike(size, image.size):
        return
    scale = min(image.width / size.width, image.height / size.height)
    width, height = (min(1, round(scale * a) / b) for a, b in zip(size, image.size, strict=True))
    for place in (0, 0.5, 1):
        left, top = place * (1 - width), place * (1 - height)
        content = Box(left, top, min(1, left + width), min(1, top + height))
        yield Pose(size, Box.centred(*size), content=content)


def _has_declared_shape(sizes: Sequence[Size], image: Image, box: Box) -> bool:
    shape = box.width * image.width, box.height * image.height
    return any(_alike(size, shape) or _alike(size, shape[::-1]) for size in sizes)


def _alike(one: Sequence[float], other: Sequence[float]) -> bool:
    """Whether two (width, height) have the same shape."""
    return abs(math.log(one[0] * other[1] / (one[1] * other[0]))) <= _ASPECT_SLACK
