"""The sampler of `seal-inline`."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat
from scipy import fft

from sealmark.core.arrays import Floats, Shape
from sealmark.core.errors import RequestError
from sealmark.core.keys import Key
from sealmark.core.roles import Caveats, Hasher, Meaning, Sample, Timing
from sealmark.plugins.schemes.seal.beacon import code_alphabet, nonce_of
from sealmark.plugins.schemes.seal.inline.fields import Origin
from sealmark.plugins.schemes.seal.inline.layers import MAX_CELLS, OFFSETS, Layers, with_caveats
from sealmark.plugins.schemes.seal.tapes import Nonce

_DRAFTED = Caveats(rough=True)
_LATE_SHARE = 0.4


class LayerSampler:
    """`start`, `preview` and `detail` are its `Timing`. `torus` is the sync layer's period."""

    def __init__(
        self,
        hasher: Hasher,
        words: Annotated[int, Field(ge=1, le=8)] = 4,
        torus: Annotated[int, Field(ge=32, le=512, multiple_of=OFFSETS)] = 128,
        start: PositiveFloat = 3.0,
        preview: PositiveFloat = 0.65,
        detail: PositiveFloat = 0.3,
    ) -> None:
        self.words, self.torus, self.timing = words, torus, Timing(start, preview, detail)
        self._alphabet = code_alphabet("inline", hasher)

    def mark(self, key: Key, shape: Shape, token: bytes, caveats: Caveats) -> Layers:
        if max(shape[1:]) > MAX_CELLS:
            raise RequestError(
                f"the latents are {shape[2]}x{shape[1]} cells; keep each side to {MAX_CELLS}"
            )
        return self.layers(key, with_caveats(nonce_of(key, token, self.words), caveats), shape)

    def layers(self, key: Key, nonce: Nonce, shape: Shape, origin: Origin = (0, 0)) -> Layers:
        return Layers(key, nonce, shape, self.torus, self._alphabet, origin)

    # For a generator whose steps can't be reached, the whole mark goes into the initial noise.

    def draft_noise(self, key: Key, seed_noise: Floats, token: bytes) -> Floats:
        return _initial(self.mark(key, seed_noise.shape, token, _DRAFTED).early(), seed_noise)

    def sample(self, key: Key, seed_noise: Floats, token: bytes, meaning: Meaning) -> Sample:
        mark = self.mark(key, seed_noise.shape, token, _DRAFTED)
        # The lowest frequencies stay those of the draft, so that the picture keeps its layout.
        spectrum = fft.dctn(mark.late(meaning) - seed_noise, axes=(1, 2), norm="ortho")
        spectrum[:, : spectrum.shape[1] // 2, : spectrum.shape[2] // 2] = 0
        late = seed_noise + fft.idctn(spectrum, axes=(1, 2), norm="ortho").astype(np.float32)
        return Sample(_initial(mark.early(), late), mark.seal_id)


def _initial(early: Floats, late: Floats) -> Floats:
    return math.sqrt(1 - _LATE_SHARE) * early + math.sqrt(_LATE_SHARE) * late
