"""The sampler of `seal-beacon`: noise = (beacon_1 + ... + beacon_k + code) / sqrt(k + 1)."""

import math
from functools import lru_cache
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt
from scipy import fft

from sealmark.core.arrays import Floats, Integers, Shape
from sealmark.core.errors import ProfileError
from sealmark.core.keys import Key
from sealmark.core.roles import Generator, Hasher, Meaning, Sample
from sealmark.plugins.schemes.seal.tapes import Beacons, Nonce

MAX_GRID = 32
MAX_ALPHABET = 8

_beacons = lru_cache(maxsize=64)(Beacons)


def patch_grid(shape: Shape) -> Integers:
    """The patch (height, width) that each cell belongs to, on a grid of at most 32x32."""
    _, height, width = shape
    rows, columns = min(height, MAX_GRID), min(width, MAX_GRID)
    grid: Integers = np.add.outer(
        np.arange(height) * rows // height * columns, np.arange(width) * columns // width
    )
    return grid


def code_alphabet(sampler: str, hasher: Hasher) -> int:
    if hasher.alphabet % 2 or not 2 <= hasher.alphabet <= MAX_ALPHABET:
        raise ProfileError(
            f"sampler {sampler!r} needs an even alphabet of at most {MAX_ALPHABET} and the hasher "
            f"has {hasher.alphabet} symbols; choose another, or the scheme seal, which takes more"
        )
    return hasher.alphabet


def nonce_of(key: Key, token: bytes, words: int) -> Nonce:
    return tuple(np.frombuffer(key.derive("nonce", token).stream(2 * words), "<u2").tolist())


def seal_id_of(key: Key, nonce: Nonce) -> str:
    return key.derive("seal-id", *nonce).stream(16).hex()


def context_of(nonce: Nonce) -> bytes:
    """What the hasher is keyed by, so that each image has symbols of its own."""
    return np.array(nonce, "<u2").tobytes()


def signs_of(key: Key, symbols: Integers, alphabet: int) -> Floats:
    """For each patch, a keyed and balanced split of the alphabet sends its symbol to 1 or -1."""
    splits = key.derive("split").permutations(len(symbols), alphabet)
    positive = splits[np.arange(len(symbols)), symbols] < alphabet // 2
    return np.where(positive, np.float32(1), np.float32(-1))


class BeaconSampler:
    """`anchor` is the side of a block of lowest DCT frequencies that keeps the seed's own noise.

    Without it, an unconditional model's final image shares no meaning with its draft.
    """

    def __init__(
        self,
        generator: Generator,
        hasher: Hasher,
        words: Annotated[int, Field(ge=1, le=8)] = 4,
        word_bits: Annotated[int, Field(ge=1, le=16)] = 16,
        anchor: NonNegativeInt = 0,
    ) -> None:
        side = min(min(generator.noise_shape(size)[1:]) for size in generator.sizes)
        if anchor > side // 2:
            raise ProfileError(
                f"sampler.anchor = {anchor} leaves too little for the mark; use at most {side // 2}"
            )
        self.words, self.word_bits = words, word_bits
        self._alphabet, self._anchor = code_alphabet("beacon", hasher), anchor

    def draft_noise(self, key: Key, seed_noise: Floats, token: bytes) -> Floats:
        return self._mix(key, self.nonce(key, token), seed_noise, seed_noise)

    def sample(self, key: Key, seed_noise: Floats, token: bytes, meaning: Meaning) -> Sample:
        nonce = self.nonce(key, token)
        code = self.code(key, seed_noise.shape, nonce, meaning)
        return Sample(self._mix(key, nonce, code, seed_noise), self.seal_id(key, nonce))

    def nonce(self, key: Key, token: bytes) -> Nonce:
        return tuple(word % (1 << self.word_bits) for word in nonce_of(key, token, self.words))

    def seal_id(self, key: Key, nonce: Nonce) -> str:
        return seal_id_of(key, nonce)

    def beacons(self, key: Key, shape: Shape) -> Beacons:
        return _beacons(key, shape, self.words, self.word_bits)

    def code(self, key: Key, shape: Shape, nonce: Nonce, meaning: Meaning) -> Floats:
        """Each patch is +w or -w, as its symbol says."""
        grid = patch_grid(shape)
        patches = int(grid.max()) + 1
        symbols = meaning(context_of(nonce), patches)
        key = key.derive("code", *shape, *nonce)
        signs = signs_of(key, symbols, self._alphabet)
        return key.derive("codeword").gaussians(*shape) * signs[grid]

    def above_anchor(self, values: Floats) -> Floats:
        """Arrays (..., height, width) with the anchor's frequencies removed."""
        if not self._anchor:
            return values
        spectrum = fft.dctn(values, axes=(-2, -1), norm="ortho")
        spectrum[..., : self._anchor, : self._anchor] = 0
        return fft.idctn(spectrum, axes=(-2, -1), norm="ortho").astype(np.float32)

    def _mix(self, key: Key, nonce: Nonce, code: Floats, seed_noise: Floats) -> Floats:
        layers = self.beacons(key, seed_noise.shape).layers(nonce)
        mixed = (layers.sum(axis=0, dtype=np.float64) + code) / math.sqrt(self.words + 1)
        noise: Floats = mixed.astype(np.float32)
        return seed_noise + self.above_anchor(noise - seed_noise) if self._anchor else noise
