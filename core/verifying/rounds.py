"""The poses that a search tries, in rounds, the likeliest first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from PIL.Image import Image

from sealmark.core.batches import grouped
from sealmark.core.errors import RequestError
from sealmark.core.geometry import grids
from sealmark.core.geometry.borders import content_boxes
from sealmark.core.geometry.panels import panels
from sealmark.core.geometry.pose import WHOLE, Box, Pose
from sealmark.core.io.sizes import Size
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.roles import Lead, Locator, ManyKeys, PixelReader, Steerable
from sealmark.core.verdict import Effort
from sealmark.core.verifying import steering

_MOST_CELLS = 128
"""Along each side. That much of a larger picture is enough to find its mark."""
_AREAS = {Effort.NORMAL: 7, Effort.THOROUGH: 2}
_MOST = 0.7
"""A picture that fills this much of the image is found by searching all of it."""
_ROUND_COUNTS = {Effort.QUICK: 1, Effort.NORMAL: 3, Effort.THOROUGH: 4}
_ANY_DETECTOR = "resized, mirrored, quarter-turned and bordered copies"

Keys = Sequence[LoadedKey]


@dataclass(frozen=True)
class Round:
    leads: Callable[[Keys, Image], tuple[list[Lead], int]]
    """Gives the poses to try, and how many the false-positive rate must be shared among."""
    rough: bool = False
    """Whether they are too inexact to judge or describe by."""
    full_size: bool = False
    """Whether it needs all of the image's pixels, since its canvas may be of any size."""


def round_count(effort: Effort) -> int:
    return _ROUND_COUNTS[effort]


def rounds_for(key: LoadedKey, effort: Effort) -> Sequence[Round]:
    every = _ANY_SIZE if isinstance(key.stack.detector, Locator) else _DECLARED_SIZES
    return every[: round_count(effort)]


def searched_for(keys: Keys, effort: Effort) -> str:
    """The kinds of copy that this effort finds under every one of the keys."""
    if effort == Effort.QUICK:
        return "whole, upright copies"
    thorough = effort == Effort.THOROUGH
    if all(_can_locate(key) for key in keys):
        turned = "rotated" if thorough else "quarter-turned"
        return f"resized, stretched, mirrored, {turned} and cropped copies, also inside screenshots"
    if all(_can_locate(key) or isinstance(key.stack.detector, Steerable) for key in keys):
        more = (
            "any rotation or a crop down to half the area"
            if thorough
            else "slight rotations and crops"
        )
        return f"{_ANY_DETECTOR}, and {more}"
    return _ANY_DETECTOR


def _can_locate(key: LoadedKey) -> bool:
    return isinstance(key.stack.detector, Locator) and key.stack.inverters[0].reads_pixels


def _all_of(
    *listers: Callable[[Sequence[Size], Image], list[Pose]],
) -> Callable[[Keys, Image], tuple[list[Lead], int]]:
    def leads(keys: Keys, image: Image) -> tuple[list[Lead], int]:
        sizes = keys[0].stack.generator.sizes
        listed = dict.fromkeys(pose for lister in listers for pose in lister(sizes, image))
        return [Lead(pose) for pose in listed], len(listed)

    return leads


def _shortlist(keys: Keys, image: Image, slight: bool) -> tuple[list[Lead], int]:
    poses, screened = steering.shortlist(keys, image, slight)
    return [Lead(pose) for pose in poses], screened


def _upright_or_own_size(keys: Keys, image: Image) -> tuple[list[Lead], int]:
    generator, own = keys[0].stack.generator, Size(*image.size)
    leads, count = _all_of(grids.upright)(keys, image)
    try:
        _, rows, columns = generator.noise_shape(own)
    except RequestError:
        return leads, count
    if own in generator.sizes:
        return leads, count
    cell = own.width / columns
    top, left = (max(0, (cells - _MOST_CELLS) // 2) for cells in (rows, columns))
    middle = Box(left, top, left + min(columns, _MOST_CELLS), top + min(rows, _MOST_CELLS))
    pose = Pose(own, Box.centred(*own)).on_canvas(middle.scaled(cell, cell))
    return [Lead(pose, ((top, left),)), *leads], count + 1


def _located(keys: Keys, image: Image, effort: Effort) -> tuple[list[Lead], int]:
    """These come from keyed values that no test uses, so only those tried share the rate."""
    reader = keys[0].stack.inverters[0].plugin
    if not isinstance(reader, PixelReader):
        return [], 0
    inner = (box for box in panels(image) or content_boxes(image)[:1] if box.overlap(WHOLE) < _MOST)
    areas = [WHOLE, *inner][: _AREAS[effort]]
    leads: list[Lead] = []
    for alike in grouped(keys, lambda key: id(key.stack.detector)):
        detector, secrets = alike[0].stack.detector, [key.sampler_key for key in alike]
        searches: list[Callable[..., Lead | None]] = []
        if isinstance(detector, ManyKeys):
            searches = [partial(detector.locate_any, secrets)]
        elif isinstance(detector, Locator):
            searches = [partial(detector.locate, secret) for secret in secrets]
        for locate in searches:
            leads += islice(filter(None, (locate(image, a, reader, effort) for a in areas)), 1)
    return leads, len(leads)


_DECLARED_SIZES = (
    Round(_all_of(grids.upright)),
    Round(_all_of(grids.turned_or_framed)),
    Round(partial(_shortlist, slight=True), rough=True),
    Round(partial(_shortlist, slight=False), rough=True),
)
_ANY_SIZE = (
    Round(_upright_or_own_size, full_size=True),
    Round(_all_of(partial(grids.turned_or_framed, both=False), grids.in_panels)),
    Round(partial(_located, effort=Effort.NORMAL), rough=True, full_size=True),
    Round(partial(_located, effort=Effort.THOROUGH), rough=True, full_size=True),
)
