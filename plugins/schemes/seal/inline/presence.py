"""Looks for the beacons in a view, and reads from the pilot how large the sealed picture was."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import product

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from sealmark.core.arrays import Floats, unit
from sealmark.core.geometry.pose import Box
from sealmark.core.keys import Key
from sealmark.core.roles import Detection, View
from sealmark.plugins.schemes.seal import whitening
from sealmark.plugins.schemes.seal.inline import layers
from sealmark.plugins.schemes.seal.inline.fields import WORD_BITS
from sealmark.plugins.schemes.seal.inline.sampler import LayerSampler
from sealmark.plugins.schemes.seal.tapes import SURE_WORD, Nonce, read_nonce

_LIKELY_SIZE = 3.5
"""The z that confirms a size which was expected. Any other needs that of a sure word."""
_LIKELY_KEY = 3.3
"""The faintest mark that can be found gives its sync layer a z of 6 or 7. One wrong key in 130
reaches this.
"""
_FEW_VALUES = 2**15
"""Up to this many, a further word costs so little that weak readings are followed too."""
_PAGES = (0, 0), (0, 1), (1, 0), (1, 1)


@dataclass(frozen=True)
class Clues:
    mark: layers.Layers
    seen: Floats
    """The filtered estimate, of length 1."""
    cut: float
    """The z that presence needed."""
    has_pilot: bool = False
    """Without it, the picture's size is a guess, and the codes have nothing to be measured by."""


def find(
    sampler: LayerSampler, key: Key, view: View, usual: Sequence[tuple[int, int]], fpr: float
) -> Detection:
    """`usual` are the likely sizes of a sealed picture, as rows and columns of cells."""
    shape, filtered = view.estimate.shape, _filtered(view)
    # Any nonce may be picked, at any origin and under any filter: a union bound pays for them all.
    starts = list(product(range(len(filtered)), view.origins))
    log_tries = sampler.words * WORD_BITS * math.log(2) + math.log(len(starts))
    cut = -float(ndtri_exp(math.log(fpr) - log_tries))
    openings = (
        (layers.beacon_field(key, (), shape, origin).scores(filtered[row]), row, origin)
        for row, origin in starts
    )
    opening, row, origin = max(openings, key=lambda one: one[0].max())
    seen = filtered[row]

    def scores_after(earlier: Nonce) -> Floats:
        return layers.beacon_field(key, earlier, shape, origin).scores(seen) if earlier else opening

    def detection() -> Detection:
        reading = read_nonce(scores_after, sampler.words, cut, hasty=seen.size > _FEW_VALUES)
        z = reading.total / len(reading.nonce) * math.sqrt(sampler.words)
        if len(reading.nonce) < sampler.words:
            return Detection(False, z, 0.0)
        log10_p = min(0.0, (float(log_ndtr(-z)) + log_tries) / math.log(10))
        if z < cut:
            return Detection(False, z, log10_p)
        opening[reading.nonce[0]] = 0
        mark = sampler.layers(key, reading.nonce, shape, origin)
        return _described(Clues(mark, seen, cut), z, log10_p, usual)

    strongest = detection()
    if strongest.found and opening.max() >= SURE_WORD:
        rival = detection()
        if rival.found and rival.extent == strongest.extent:
            return replace(strongest, rivals=(rival,))
    return strongest


def likely_keys(keys: Sequence[Key], view: View, side: int) -> list[Key]:
    """Those whose sync layer shows in the view, at any of its offsets."""
    steps, pitch = layers.OFFSETS, side // layers.OFFSETS
    seen = _filtered(view).sum(axis=0)
    channels, rows, columns = seen.shape
    # All of a view's origins are whole offsets apart, so any one of them will do.
    top, left = (start % pitch for start in view.origins[0])
    ends = [(0, 0), (top, -(top + rows) % side), (left, -(left + columns) % side)]
    laps = np.pad(seen, ends).reshape(
        channels, -1, side, (left + columns + ends[2][1]) // side, side
    )
    wound = unit(laps.sum(axis=(1, 3)))
    # Each block of the view meets each block of a torus in one small product of matrices.
    blocks = _blocks(wound)
    down, across = np.divmod(np.arange(steps**2), steps)
    partners = (down[:, None] + down) % steps * steps + (across[:, None] + across) % steps

    def best_z(key: Key) -> float:
        products = blocks @ _torus_blocks(key, channels, side)
        return float(products[np.arange(steps**2), partners].sum(axis=1).max())

    return [key for key in keys if best_z(key) >= _LIKELY_KEY]


def _blocks(values: Floats) -> Floats:
    """A row for each square between a torus's offsets, in reading order."""
    steps, pitch = layers.OFFSETS, values.shape[1] // layers.OFFSETS
    squares = values.reshape(-1, steps, pitch, steps, pitch).transpose(1, 3, 0, 2, 4)
    return squares.reshape(steps**2, -1)


@lru_cache(maxsize=layers.CACHED_KEYS)
def _torus_blocks(key: Key, channels: int, side: int) -> Floats:
    return np.ascontiguousarray(_blocks(layers.torus(key, channels, side)).T)


def _filtered(view: View) -> Floats:
    if "inline" not in view.memo:
        view.memo["inline"] = unit(whitening.candidates(view))
    filtered: Floats = view.memo["inline"]
    return filtered


def _described(
    clues: Clues, z: float, log10_p: float, usual: Sequence[tuple[int, int]]
) -> Detection:
    mark, seen = clues.mark, clues.seen
    _, rows, columns = mark.shape
    likely = [(rows + 2 * mark.origin[0], columns + 2 * mark.origin[1]), *usual]
    read, pattern = _read_size(mark, seen, likely), mark.early()
    last = mark.field_after(mark.nonce[:-1]).layer(mark.nonce[-1])
    seal_id = mark.seal_id if read or np.vdot(last, seen) >= SURE_WORD else None
    extents = [
        Box(0, 0, size[1], size[0]).moved(-mark.origin[1], -mark.origin[0])
        for size in ([read] if read else likely)
        if min(size) > 0
    ]
    extent = max(extents, key=lambda box: _z_within(box, seen, pattern), default=None)
    clues = replace(clues, has_pilot=read is not None)
    return Detection(True, z, log10_p, seal_id, clues, extent, pattern, likely_seal_id=mark.seal_id)


def _z_within(box: Box, seen: Floats, pattern: Floats) -> float:
    left, top, right, bottom = (max(0, edge) for edge in box.rounded())
    if not (inside := seen[:, top:bottom, left:right]).any():
        return -math.inf
    return float(np.vdot(unit(inside), pattern[:, top:bottom, left:right]))


def _read_size(
    mark: layers.Layers, seen: Floats, likely: Sequence[tuple[int, int]]
) -> tuple[int, int] | None:
    """The pilot is keyed by the whole nonce, so finding it also confirms the last word."""
    scores = cache(lambda pages: mark.pilot_field(pages).scores(seen))

    def candidates() -> Iterator[list[tuple[float, tuple[int, int]]]]:
        """Each with its z to spare. Further pages are read only if the first has no answer."""
        for pages in _PAGES:
            best = int(scores(pages).argmax())
            spare = [(scores(pages)[best] - SURE_WORD, layers.coded_size(pages, best))]
            for size in likely:
                own_pages, word = layers.size_code(*size)
                if own_pages == pages:
                    spare.append((scores(pages)[word] - _LIKELY_SIZE, size))
            yield spare

    return next((size for spare, size in map(max, candidates()) if spare >= 0), None)
