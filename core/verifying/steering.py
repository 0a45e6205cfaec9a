"""Searches over poses that a detector's cheap score steers. They make no denoiser call."""

import heapq
import json
import math
from collections.abc import Callable, Sequence

import numpy as np
from PIL.Image import Image

from sealmark.core.arrays import Floats, checked, unit
from sealmark.core.batches import batched, grouped
from sealmark.core.geometry import grids
from sealmark.core.geometry.pose import Pose
from sealmark.core.profiles.inverters import ListedInverter
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.roles import Detection, Lenient, PixelReader, Steerable
from sealmark.core.verifying.alignment import posed_reader

_SHORTLIST = 6
_SCREEN_VALUES = 2**18
_NEAR_PIXELS = 2
_MIN_GAIN = 0.3
_MAX_MOVES = 24
_RESTORATION_GAIN = 1.0


def shortlist(keys: Sequence[LoadedKey], image: Image, slight: bool) -> tuple[list[Pose], int]:
    """The likeliest rotations and crops under any of the keys, and how many were screened.

    With `slight`, only the first steps of each. The keys share a generator and their inverters.
    """
    stack = keys[0].stack
    if not any(isinstance(key.stack.detector, Steerable) for key in keys):
        return [], 0
    inverter = stack.inverters[0]
    encode = _posed_encoder(inverter, image)
    scored: list[tuple[float, grids.Family, tuple[int, int]]] = []
    count = 0
    for size in stack.generator.sizes:
        families = [
            family
            for grid in (grids.rotations, grids.crops)
            for family in grid(size, inverter.cell(), image, slight)
        ]
        count += sum(len(family.shifts) for family in families)
        at_once = max(1, _SCREEN_VALUES // math.prod(stack.generator.noise_shape(size)))
        for batch in batched(families, stack.batch_size):
            poses = [family.pose for family in batch]
            encoded = encode(poses)
            moves = [(row, shift) for row, f in enumerate(batch) for shift in f.shifts]
            for alike in grouped(keys, _screening):
                if not isinstance(detector := alike[0].stack.detector, Steerable):
                    continue
                whitened = _whiten(detector, inverter, encoded, poses)
                for part in batched(moves, at_once):
                    # What the roll brings round is the canvas beyond the window, which is zero.
                    moved = np.stack([np.roll(whitened[row], by, (1, 2)) for row, by in part])
                    scores = np.max([_screen(detector, s, moved, None) for s in alike], axis=0)
                    scored += [(s, batch[r], by) for s, (r, by) in zip(scores, part, strict=True)]
            scored = heapq.nlargest(1 if slight else _SHORTLIST, scored, key=lambda entry: entry[0])
    return [family.member(shift) for _, family, shift in scored], count


def refine(key: LoadedKey, image: Image, start: Pose, detection: Detection, rough: bool) -> Pose:
    """Climb to the pose that best fits a mark that was found. `rough` says that it is near."""
    detector, inverter = key.stack.detector, key.stack.inverters[0]
    if not isinstance(detector, Steerable):
        return start

    def scores(poses: Sequence[Pose]) -> list[float]:
        return _fit(detector, key, detection, [pose.align(image) for pose in poses], poses)

    pose, (score,) = start, scores([start])
    steps = [cells * inverter.cell() for cells in (0.5, 0.2)]
    if steps[-1] > 1:  # a pixel's error costs a full-size picture a third of its mark
        steps.append(0.5)
    for step in steps:
        for _ in range(_MAX_MOVES):
            near = grids.neighbours(pose, step)
            best, candidate = max(zip(scores(near), near, strict=True), key=lambda pair: pair[0])
            if best < score + _MIN_GAIN:
                break
            pose, score = candidate, best
        if pose == start and not rough and step <= _NEAR_PIXELS:
            break
    return pose


def restore(key: LoadedKey, aligned: Image, pose: Pose, detection: Detection) -> Image:
    """The image with its colour or brightness restored, if that clearly brings out its mark."""
    detector = key.stack.detector
    if not (isinstance(detector, Steerable) and isinstance(detector, Lenient)):
        return aligned
    images = [aligned, *detector.restorations(aligned)]
    scores = np.array(_fit(detector, key, detection, images, [pose] * len(images)))
    scores[0] += _RESTORATION_GAIN
    return images[int(scores.argmax())]


def _screening(key: LoadedKey) -> str:
    """Keys that agree in this share their filtering."""
    profile = key.stack.profile
    return json.dumps([profile.hasher, profile.sampler, profile.detector], sort_keys=True)


def _posed_encoder(inverter: ListedInverter, image: Image) -> Callable[[Sequence[Pose]], Floats]:
    if not isinstance(reader := inverter.plugin, PixelReader):
        return lambda poses: inverter.encode([pose.align(image) for pose in poses])
    read = posed_reader(reader, image, inverter.generator)
    return lambda poses: np.stack([read(pose) for pose in poses])


def _fit(
    detector: Steerable,
    key: LoadedKey,
    detection: Detection,
    aligned: Sequence[Image],
    poses: Sequence[Pose],
) -> list[float]:
    inverter = key.stack.inverters[0]
    whitened = _whiten(detector, inverter, inverter.encode(aligned), poses)
    return _screen(detector, key, whitened, detection)


def _whiten(
    detector: Steerable, inverter: ListedInverter, encoded: Floats, poses: Sequence[Pose]
) -> Floats:
    valid = np.stack([pose.covered(*encoded.shape[2:]) for pose in poses])
    if inverter.reads_pixels:
        return unit(encoded * valid[:, None])
    return checked(detector.whiten(encoded, valid), encoded.shape, "detector")


def _screen(
    detector: Steerable, key: LoadedKey, whitened: Floats, detection: Detection | None
) -> list[float]:
    scores = detector.screen(key.sampler_key, whitened, detection)
    return [float(score) for score in checked(scores, (len(whitened),), "detector")]
