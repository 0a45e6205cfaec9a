"""Gaussian Shading's sampler and detector, with one bit a value."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.special import bdtrc

from sealmark.core.arrays import Floats, Integers, Shape
from sealmark.core.errors import ProfileError
from sealmark.core.keys import Key
from sealmark.core.roles import Detection, Generator, Judgement, Meaning, Sample, Sampler, View
from sealmark.core.verdict import Verdict


class ShadingSampler:
    """`message` is text, which is padded with zeros to `bits`.

    The paper draws a new cipher nonce for each image, and so needs a database. Here a key has one,
    so all of its images share their signs.
    """

    def __init__(
        self,
        generator: Generator,
        message: str | int = "sealmark",
        bits: Annotated[int, Field(ge=32, le=4096, multiple_of=8)] = 256,
    ) -> None:
        text = str(message).encode()
        if len(text) > bits // 8:
            raise ProfileError(
                f"sampler.message has {len(text)} bytes and {bits} bits hold {bits // 8}; "
                "shorten it, or raise sampler.bits"
            )
        if bits > (room := min(math.prod(generator.noise_shape(s)) for s in generator.sizes)):
            raise ProfileError(f"the noise has only {room} values; use fewer sampler.bits")
        self._message = np.unpackbits(np.frombuffer(text.ljust(bits // 8, b"\0"), np.uint8))

    def draft_noise(self, key: Key, seed_noise: Floats, token: bytes) -> None:
        return None

    def sample(self, key: Key, seed_noise: Floats, token: bytes, meaning: Meaning) -> Sample:
        return Sample(abs(seed_noise) * self.signs(key, seed_noise.shape))

    def layout(self, shape: Shape) -> Integers:
        """The bit of the message that each value carries: one block, tiled over the noise."""
        side = math.ceil(math.sqrt(len(self._message) / shape[0]))
        channel, row, column = np.indices(shape)
        places: Integers = (channel * side + row % side) * side + column % side
        return places % len(self._message)

    def signs(self, key: Key, shape: Shape) -> Floats:
        """The tiled message under the key's stream cipher, as +1 and -1."""
        count = math.prod(shape)
        stream = np.frombuffer(key.derive("cipher", *shape).stream(math.ceil(count / 8)), np.uint8)
        cipher = self._message[self.layout(shape)] ^ np.unpackbits(stream)[:count].reshape(shape)
        return np.where(cipher, np.float32(1), np.float32(-1))


class ShadingDetector:
    """Without the key each bit's vote is a fair coin, on any image: the binomial tail is exact."""

    best_verdict = Verdict.MARKED
    needs_meaning: Literal["never"] = "never"

    def __init__(self, sampler: Sampler) -> None:
        if not isinstance(sampler, ShadingSampler):
            raise ProfileError(
                "detector 'gaussian-shading' reads only sampler 'gaussian-shading'; use them both"
            )
        self._sampler = sampler

    def find(self, key: Key, view: View, meaning: Meaning, fpr: float) -> Detection:
        shape = view.estimate.shape
        agreement = np.sign(view.estimate) * self._sampler.signs(key, shape) * view.valid
        votes = np.bincount(self._sampler.layout(shape).ravel(), agreement.ravel())
        right, cast = int((votes > 0).sum()), int((votes != 0).sum())  # a tie is no evidence
        p = max(float(bdtrc(right - 1, cast, 0.5)), 1e-300) if right else 1.0
        accuracy = (right + (len(votes) - cast) / 2) / len(votes)
        return Detection(p <= fpr, accuracy, math.log10(p))

    def judge(self, key: Key, view: View, meaning: Meaning, detection: Detection) -> Judgement:
        return Judgement()
