"""Beacons: windows onto keyed Gaussian tapes, whose offsets spell a nonce word by word."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.special import ndtri

from sealmark.core.arrays import Floats, Shape
from sealmark.core.keys import Key

Nonce = tuple[int, ...]

SURE_WORD = 6.0
"""The z at which a word is surely read: the best of 2^16 wrong ones reaches it once in 15,000."""
_BLOCKS = 8
_BEAM = 6
_BEAM_DEPTH = 2.0
"""A reading is dropped once its summed z is this far under the best one's."""
_PACE_SLACK = 1.5
_FIRST_WORD_SLACK = 0.5
_HASTY_RATE = 0.05
"""The share of unmarked images in which a hasty search goes on to the second word."""


class Tape:
    """One tape and its permutation. Word w's beacon is the window at offset w, scattered.

    A small latent is scored against the tape in overlapping blocks, whose FFTs run side by side.
    """

    def __init__(self, key: Key, size: int, offsets: int) -> None:
        self._size, self._offsets = size, offsets
        self._values = key.derive("tape").gaussians(offsets + size)
        self.order = key.derive("permutation").permutations(1, size)[0]
        self.stride = offsets // _BLOCKS if 4 * size <= offsets and offsets >= _BLOCKS else offsets
        self.length = fft.next_fast_len(self.stride + size, real=True)

    def beacon(self, word: int) -> Floats:
        beacon = np.empty(self._size, np.float32)
        beacon[self.order] = self._values[word : word + self._size]
        return beacon

    def scores(self, units: Floats) -> Floats:
        """Each word's beacon dotted with flat vectors (..., size), by FFT: (..., offsets)."""
        spectra = fft.rfft(units.take(self.order, axis=-1), self.length).conj()
        scores = np.empty((*units.shape[:-1], self._offsets), np.float32)
        for row in np.ndindex(units.shape[:-1]):  # one at a time, to stay in the CPU's cache
            blocks = fft.irfft(spectra[row] * self.spectra, self.length, overwrite_x=True)
            scores[row].reshape(len(blocks), -1)[:] = blocks[:, : self.stride]
        return scores

    @cached_property
    def spectra(self) -> np.typing.NDArray[np.complex64]:
        blocks = sliding_window_view(self._values, self.stride + self._size)[:: self.stride]
        return fft.rfft(blocks, self.length)


_recent_tape = lru_cache(maxsize=12)(Tape)  # a nonce's tapes are walked again right after reading


@dataclass(frozen=True)
class Reading:
    nonce: Nonce
    total: float
    """The sum of its beacons' z scores."""


def read_nonce(
    scores_after: Callable[[Nonce], Floats], words: int, cut: float, hasty: bool
) -> Reading:
    """The nonce that fits best, by beam search. Each word's z depends on the words before it.

    Readings are followed only while on pace to reach `cut`, the z that presence needs, so the
    nonce of an unmarked image mostly comes back short. A later word costs as much as a cheap
    estimate does, so a `hasty` search follows only a first word that stands out.
    """
    pace = cut / math.sqrt(words)
    beam = [Reading((), 0.0)]
    for level in range(1, words + 1):
        readings = []
        for reading in beam:
            scores = scores_after(reading.nonce)
            near = np.flatnonzero(scores >= scores.max() - _BEAM_DEPTH)
            if len(near) > _BEAM:
                near = near[np.argpartition(-scores[near], _BEAM)[:_BEAM]]
            readings += [
                Reading((*reading.nonce, int(word)), reading.total + float(scores[word]))
                for word in near
            ]
        best, *others = sorted(readings, key=lambda reading: -reading.total)[:_BEAM]
        floor, slack = level * pace - _PACE_SLACK, _FIRST_WORD_SLACK * (level == 1)
        if hasty and level == 1:
            standing_out = -float(ndtri(_HASTY_RATE / len(scores)))
            floor, slack = max(floor, min(pace, standing_out)), 0
        if best.total < floor - slack:
            return best
        beam = [best, *(r for r in others if r.total >= max(floor, best.total - _BEAM_DEPTH))]
    return beam[0]


class Beacons:
    """All beacons of one key at one shape. Each tape is keyed by the words before it."""

    def __init__(self, key: Key, shape: Shape, words: int, word_bits: int) -> None:
        self.words, self.word_bits, self.shape = words, word_bits, shape
        self._key = key.derive("beacons", *shape, words, word_bits)
        self.first = self._tape(())

    def layers(self, nonce: Nonce) -> Floats:
        """The nonce's beacons (words, *shape). The last is the pilot."""
        tapes = [self._tape(nonce[:i]) if i else self.first for i in range(self.words)]
        beacons = [tape.beacon(word) for tape, word in zip(tapes, nonce, strict=True)]
        return np.stack(beacons).reshape(self.words, *self.shape)

    def read(self, units: Floats, cut: float, hasty: bool = False) -> Reading:
        """The nonce that best fits one of some unit vectors (count, *shape)."""
        flat = units.reshape(len(units), -1)
        opening = self.first.scores(flat)
        row = int(opening.max(axis=1).argmax())

        def scores_after(earlier: Nonce) -> Floats:
            return self._tape(earlier).scores(flat[row]) if earlier else opening[row]

        return read_nonce(scores_after, self.words, cut, hasty)

    def _tape(self, earlier: Nonce) -> Tape:
        return _recent_tape(self._key.derive(*earlier), math.prod(self.shape), 1 << self.word_bits)
