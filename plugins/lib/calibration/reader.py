"""Gives a profile a reader: a shipped one, or one with a last layer fitted by ridge regression."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL.Image import Image, Resampling

from sealmark.core.arrays import Floats, unit
from sealmark.core.errors import ModelError, ProfileError
from sealmark.core.profiles.presets import find_preset
from sealmark.core.profiles.profile import FROM_EFFORT, Profile, Tables
from sealmark.core.profiles.stack import Stack, StackBuilder
from sealmark.core.verdict import Effort
from sealmark.plugins.lib import wear
from sealmark.plugins.lib.reader import network
from sealmark.plugins.lib.reader.storage import encode_head, load_weights

PICTURES = 20
USEFUL_Z = 26.0
"""The self-check asks for twice what presence needs, of the four fifths that are beacons."""
_HELD_OUT = 4
_BASE = "sd-1"
_RIDGE = 0.003
_FULL_SIZE = 256
_LATENTS = ("name", "channels", "downscale")


@dataclass(frozen=True)
class FittedReader:
    table: Tables
    z: float
    """The median against the whole noise, on pictures that it was not fitted on."""


def fit_reader(
    pictures: Sequence[tuple[Image, Floats]], random: np.random.Generator
) -> FittedReader:
    """From pictures of one size, each with its initial noise."""
    weights = load_weights(_BASE)
    side, _, features, _ = weights["head"].shape
    channels, rows, columns = pictures[0][1].shape
    inputs = side * side * features
    gram, moments = np.zeros((inputs, inputs)), np.zeros((inputs, channels))
    for image, noise in pictures[_HELD_OUT:]:
        for copy in (image, image, *worn_copies(image, random)):
            pixels = network.to_pixels(copy, rows, columns)[None]
            hidden = network.NUMPY.pad(network.features(weights, pixels, network.NUMPY), side // 2)
            seen = network.windows(hidden, side).reshape(-1, inputs)
            gram += seen.T @ seen
            moments += seen.T @ noise.reshape(channels, -1).T
    kernel = np.linalg.solve(gram + _RIDGE * gram.diagonal().mean() * np.eye(inputs), moments)
    weights["head"] = kernel.astype(np.float32).reshape(side, side, features, channels)
    scores = [
        np.vdot(unit(network.read(weights, image, rows, columns)), noise)
        for image, noise in pictures[:_HELD_OUT]
    ]
    table = {"name": "reader", "weights": _BASE, "head": encode_head(weights["head"])}
    return FittedReader(table, float(np.median(scores)))


def with_reader(stack: Stack, reader: Tables) -> Profile:
    """The profile with this reader first. At full size, the slow inverters wait for `thorough`."""
    others = [table for table in stack.profile.listed("inverter") if table["name"] != "reader"]
    if min(stack.generator.sizes[0]) >= _FULL_SIZE:
        others = [{FROM_EFFORT: str(Effort.THOROUGH)} | table for table in others]
    return stack.profile.replace(inverter=[reader, *others])


def with_shipped_reader(builder: StackBuilder, stack: Stack) -> Profile | None:
    """The profile with the reader that a new key for its model would get, if there is one."""
    profile = stack.profile
    try:
        preset = find_preset(builder.catalog, profile.model)
    except (ProfileError, ModelError):  # the name may be a mere label, or of a model that is gone
        return None
    tables = preset.schemes.get(profile.scheme, {})
    listed = tables.get("inverter")
    usual = builder.factory("generator", preset.generator).complete(preset.generator)
    same_latents = all(usual.get(key) == profile.generator.get(key) for key in _LATENTS)
    if not (isinstance(listed, list) and same_latents):
        return None
    profile = with_reader(stack, listed[0])
    if profile.calibration and (region := tables.get("calibration", {}).get("region")):
        profile = profile.replace(
            calibration=profile.calibration.model_copy(update={"region": region})
        )
    return profile


def worn_copies(image: Image, random: np.random.Generator) -> list[Image]:
    """What the internet does to a picture, at random strengths, each back at the picture's size."""

    def compressed(source: Image, low: int, high: int) -> Image:
        return wear.jpeg(source, int(random.integers(low, high)))

    def shrunk(low: float, high: float) -> Image:
        small = wear.rescale(image, random.uniform(low, high))
        return compressed(small, 55, 90).resize(image.size, Resampling.LANCZOS)

    return [
        *(compressed(image, *qualities) for qualities in ((15, 30), (20, 45), (35, 90))),
        *(shrunk(*factors) for factors in ((0.4, 0.55), (0.45, 0.6), (0.5, 0.9))),
        wear.add_noise(image, random.uniform(0.01, 0.12), random),
        wear.blur(image, random.uniform(0.8, 2.5)),
    ]
