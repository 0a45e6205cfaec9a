"""The layers of one image's mark. docs/formats.md is their specification."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sealmark.core.arrays import Floats, Integers, Shape
from sealmark.core.keys import Key
from sealmark.core.roles import Caveats, Meaning
from sealmark.plugins.schemes.seal.beacon import context_of, seal_id_of, signs_of
from sealmark.plugins.schemes.seal.inline.fields import Field, Origin, first_field, recent_field
from sealmark.plugins.schemes.seal.tapes import Nonce

SYNC_SHARE = 0.28
"""Of the early part's variance. The beacons have the rest."""
PILOT_SHARE, MEANING_SHARE, LAYOUT_SHARE = 0.24, 0.2, 0.56
"""Of the late part's."""
OFFSETS = 4
"""The sync layer starts at one of this many even steps along each side of its torus."""
PAGE = 256
"""The pilot's word is the picture's size in cells, modulo this. Its key has the quotients."""
MAX_CELLS = 2 * PAGE

CACHED_KEYS = 256
"""Every image meets every key's sync layer, which takes up to a megabyte."""

_PATCHES = 256
"""Of the meaning, and of each tile."""
_TILE_CELLS, _MIN_TILES, _MAX_TILES = 8, 2, 16


class Code(NamedTuple):
    layer: Floats
    patches: Integers
    """The patch that each value belongs to."""
    patch_count: int

    def sums(self, values: Floats) -> NDArray[np.float64]:
        """Of an array of the layer's shape, by patch."""
        return np.bincount(self.patches.ravel(), values.ravel(), self.patch_count).astype(
            np.float64
        )


def beacon_field(key: Key, earlier: Nonce, shape: Shape, origin: Origin = (0, 0)) -> Field:
    draw = recent_field if earlier else first_field
    return draw(key.derive("beacon", *earlier), shape, origin)


@lru_cache(maxsize=8)
def torus(key: Key, channels: int, side: int) -> Floats:
    return key.derive("sync", side).gaussians(channels, side, side)


def torus_window(values: Floats, rows: int, columns: int, origin: Origin) -> Floats:
    down, across = origin[0] + np.arange(rows), origin[1] + np.arange(columns)
    return values.take(down, axis=1, mode="wrap").take(across, axis=2, mode="wrap")


def tile_grid(shape: Shape) -> tuple[int, int]:
    rows, columns = (min(_MAX_TILES, max(_MIN_TILES, side // _TILE_CELLS)) for side in shape[1:])
    return rows, columns


def with_caveats(nonce: Nonce, caveats: Caveats) -> Nonce:
    return *nonce[:-1], nonce[-1] & ~3 | caveats.partial | caveats.rough << 1


@dataclass(frozen=True)
class Layers:
    """A `Mark`. A verifier makes one too, for a window whose first cell is `origin`."""

    key: Key
    nonce: Nonce
    shape: Shape
    torus_side: int
    alphabet: int
    origin: Origin = (0, 0)

    @property
    def seal_id(self) -> str:
        return seal_id_of(self.key, self.nonce)

    @property
    def caveats(self) -> Caveats:
        return Caveats(bool(self.nonce[-1] & 1), bool(self.nonce[-1] & 2))

    def early(self) -> Floats:
        return _mixed((1 - SYNC_SHARE, self.beacons()), (SYNC_SHARE, self.sync()))

    def late(self, meaning: Meaning) -> Floats:
        return _mixed(
            (PILOT_SHARE, self.pilot(*self.shape[1:])),
            (MEANING_SHARE, self.meaning_code(meaning).layer),
            (LAYOUT_SHARE, self.layout_code(meaning).layer),
        )

    def beacons(self) -> Floats:
        """Their sum, as unit noise."""
        fields = (self.field_after(self.nonce[:place]) for place in range(len(self.nonce)))
        pairs = zip(fields, self.nonce, strict=True)
        return _mixed(*((1 / len(self.nonce), field.layer(word)) for field, word in pairs))

    def field_after(self, earlier: Nonce) -> Field:
        return beacon_field(self.key, earlier, self.shape, self.origin)

    @property
    def sync_origin(self) -> Origin:
        """The cell of the torus that lies under our first one."""
        pitch = self.torus_side // OFFSETS
        steps = self.key.derive("sync-offset", *self.nonce).stream(2)
        down, across = (step % OFFSETS * pitch for step in steps)
        return self.origin[0] + down, self.origin[1] + across

    def sync(self) -> Floats:
        channels, rows, columns = self.shape
        return torus_window(
            torus(self.key, channels, self.torus_side), rows, columns, self.sync_origin
        )

    def pilot(self, rows: int, columns: int) -> Floats:
        """That of a picture of this size."""
        pages, word = size_code(rows, columns)
        return self.pilot_field(pages).layer(word)

    def pilot_field(self, pages: tuple[int, int]) -> Field:
        return recent_field(self.key.derive("pilot", *self.nonce, *pages), self.shape, self.origin)

    def meaning_code(self, meaning: Meaning) -> Code:
        return self._code("meaning", meaning(context_of(self.nonce), _PATCHES))

    def layout_code(self, meaning: Meaning) -> Code:
        symbols = meaning.layout(context_of(self.nonce), *tile_grid(self.shape), _PATCHES)
        return self._code("layout", symbols.ravel())

    def _code(self, name: str, symbols: Integers) -> Code:
        """Every patch is scattered over the whole picture, so no part of it can hide one."""
        key = self.key.derive(name, *self.nonce)
        field = Field.draw(key, self.shape)
        patches = field.slots.astype(np.int64) % len(symbols)
        signs = signs_of(key, symbols, self.alphabet)
        return Code(field.layer() * signs[patches], patches, len(symbols))


def size_code(rows: int, columns: int) -> tuple[tuple[int, int], int]:
    """The pages that key the pilot, and its word."""
    (row_page, row), (column_page, column) = divmod(rows - 1, PAGE), divmod(columns - 1, PAGE)
    return (row_page, column_page), row * PAGE + column


def coded_size(pages: tuple[int, int], word: int) -> tuple[int, int]:
    return pages[0] * PAGE + word // PAGE + 1, pages[1] * PAGE + word % PAGE + 1


def _mixed(*parts: tuple[float, Floats]) -> Floats:
    """Each layer with its share of the variance."""
    return np.asarray(sum(math.sqrt(share) * layer for share, layer in parts), np.float32)
