"""WIND's sampler: noise i of a keyed list, with the group i mod 2^rings written into it."""

from typing import Annotated

import numpy as np
from pydantic import Field

from sealmark.core.arrays import Floats, Shape
from sealmark.core.keys import Key
from sealmark.core.roles import Generator, Meaning, Sample
from sealmark.plugins.lib.rings import Rings

_FIRST_RADIUS = 4


class WindSampler:
    """Each ring holds one bit of the group, as +1 or -1."""

    def __init__(
        self,
        generator: Generator,
        noises: Annotated[int, Field(ge=1, le=100_000)] = 10_000,
        rings: Annotated[int, Field(ge=1, le=16)] = 11,
        channel: int = -1,
    ) -> None:
        self.noises = noises
        self.rings = Rings(channel, _FIRST_RADIUS, rings, centred=True)
        self.rings.require_room(generator)

    def draft_noise(self, key: Key, seed_noise: Floats, token: bytes) -> None:
        return None

    def sample(self, key: Key, seed_noise: Floats, token: bytes, meaning: Meaning) -> Sample:
        index = int.from_bytes(key.derive("index", token).stream(16)) % self.noises
        bits = index >> np.arange(self.rings.count) & 1
        noise = noise_key(key, seed_noise.shape, index).gaussians(*seed_noise.shape)
        return Sample(self.rings.write(noise, (2 * bits - 1).astype(np.float32)))


def noise_key(key: Key, shape: Shape, index: int) -> Key:
    return key.derive("noise", *shape, index)
