"""The paper's sampler: patch i is Gaussian noise derived from the key, i and its symbol."""

from functools import cache, lru_cache

import numpy as np

from sealmark.core.arrays import Floats, Integers, Shape
from sealmark.core.errors import ProfileError
from sealmark.core.keys import Key
from sealmark.core.roles import Hasher, Meaning, Sample

PATCH_VALUES = 16
"""Fixed at every shape, so that the paper's tau keeps its meaning."""
MAX_ALPHABET = 1024


@cache
def patch_layout(shape: Shape) -> Integers:
    """Flat indices (patches, 16). With four channels, a patch is one 2x2 block of cells.

    Values run by block row, block column, channel, row and column. Any left over are in none.
    """
    channels, height, width = shape
    rows, columns = height // 2, width // 2
    indices = np.arange(channels * height * width).reshape(shape)[:, : 2 * rows, : 2 * columns]
    ordered = indices.reshape(channels, rows, 2, columns, 2).transpose(1, 3, 0, 2, 4).ravel()
    return ordered[: len(ordered) // PATCH_VALUES * PATCH_VALUES].reshape(-1, PATCH_VALUES)


@lru_cache(maxsize=4)
def _codebook(key: Key, shape: Shape, alphabet: int) -> Floats:
    patches = len(patch_layout(shape))
    return key.derive("codebook", *shape, alphabet).gaussians(patches, alphabet, PATCH_VALUES)


class PatchSampler:
    def __init__(self, hasher: Hasher) -> None:
        if hasher.alphabet > MAX_ALPHABET:
            raise ProfileError(
                f"sampler 'patches' takes at most {MAX_ALPHABET} symbols and the hasher has "
                f"{hasher.alphabet}; use fewer symbols"
            )
        self._alphabet = hasher.alphabet

    def draft_noise(self, key: Key, seed_noise: Floats, token: bytes) -> Floats:
        return seed_noise

    def sample(self, key: Key, seed_noise: Floats, token: bytes, meaning: Meaning) -> Sample:
        noise = seed_noise.copy()
        noise.flat[patch_layout(noise.shape)] = self.patches(key, noise.shape, meaning)
        return Sample(noise)

    def codebook(self, key: Key, shape: Shape) -> Floats:
        """Every patch's codewords (patches, alphabet, 16)."""
        return _codebook(key, shape, self._alphabet)

    def patches(self, key: Key, shape: Shape, meaning: Meaning) -> Floats:
        """The codewords (patches, 16) that this meaning selects."""
        codebook = self.codebook(key, shape)
        return codebook[np.arange(len(codebook)), meaning(b"", len(codebook))]
