"""The blind search for the sync layer, over position, scale, stretch, mirroring and rotation.

The reader is imitated by a linear filter on the picture's brightness. The keyed torus goes through
that filter's transpose, and one FFT then tries every position of one guess at the scale.
"""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import fft

from sealmark.core.arrays import Floats
from sealmark.core.batches import batched
from sealmark.core.geometry.pose import WHOLE, Box, Pose
from sealmark.core.io.sizes import Size
from sealmark.core.keys import Key
from sealmark.core.profiles.inverters import cell_size
from sealmark.core.roles import Generator, Lead, PixelReader
from sealmark.core.verdict import Effort
from sealmark.core.verifying.alignment import Estimate, agreement, fit_pose, posed_reader
from sealmark.plugins.schemes.seal.inline import guesses
from sealmark.plugins.schemes.seal.inline.layers import CACHED_KEYS, OFFSETS, torus, torus_window
from sealmark.plugins.schemes.seal.inline.linear import SAMPLES, Read, brightness_detail, template

Spectra = NDArray[np.complex64]

_WAYS = tuple(product((False, True), range(4)))
"""Whether it was mirrored, and then its quarter turns. Upright comes first."""
_SHORTLIST = 8
_UNLIKELY = 0.4
"""What a peak's z is marked down by, in ranking, if it needs more than a crop and a resize."""
_PROMISING, _CONVINCING, _OBVIOUS = 5.1, 6.0, 9.0
_MOST_CELLS = 128
_KEYS_AT_ONCE = 34
"""Each takes two megabytes while it is searched for."""


class _Peak(NamedTuple):
    rank: float
    guess: guesses.Guess
    way: int
    place: tuple[float, float]
    """On the torus as that way turns it, the row and column of the area's centre, in cells."""
    key: int
    """Its place among the keys."""


@dataclass(frozen=True)
class SyncSearch:
    keys: Sequence[Key]
    side: int
    generator: Generator
    reader: PixelReader
    image: Image.Image
    area: Box

    def lead(self, effort: Effort) -> Lead | None:
        estimate = posed_reader(self.reader, self.image, self.generator)
        peaks = heapq.nlargest(_SHORTLIST * len(self.keys).bit_length(), self._peaks(effort))
        score, peak = max(((self._score(estimate, one), one) for one in peaks), default=(0, None))
        if peak is None or score < _PROMISING:
            return None
        pose, origin = self._posed(peak)
        pose, score = fit_pose(estimate, pose, self._pattern(peak, pose, origin))
        return self._widened(pose, origin) if score >= _CONVINCING else None

    @property
    def _cell(self) -> float:
        return cell_size(self.generator)

    @property
    def _pixels(self) -> Box:
        return self.area.scaled(*self.image.size)

    @property
    def _channels(self) -> int:
        return self.generator.noise_shape(self.generator.sizes[0])[0]

    def _peaks(self, effort: Effort) -> Iterator[_Peak]:
        """The best position for each guess and key. An obvious peak ends the search."""
        area = self._pixels
        usual = [
            (size.width / self._cell, size.height / self._cell) for size in self.generator.sizes
        ]
        brightness = _Brightness(self.image.crop(area.rounded()).convert("L"))
        for family in guesses.families(area, usual, self._cell, effort, self.area == WHOLE):
            best = 0.0
            for places in batched(range(len(self.keys)), _KEYS_AT_ONCE):
                ways = len(_WAYS) if any(guess.any_way for guess in family) else 1
                spectra = {place: self._spectra(self.keys[place], ways) for place in places}
                for guess, detail in brightness.details(family, min(guesses.WINDOW, self.side)):
                    for peak in self._peaks_of(guess, detail, spectra):
                        best = max(best, peak.rank)
                        yield peak
                if best >= _OBVIOUS:
                    return

    def _peaks_of(
        self, guess: guesses.Guess, detail: Floats, spectra: Mapping[int, Spectra]
    ) -> Iterator[_Peak]:
        """One for each key. They share the detail's own transform."""
        length, size = SAMPLES * self.side, np.linalg.norm(detail) + 1e-6
        spectrum = fft.fft(fft.rfft(detail, length), length, axis=0, overwrite_x=True).conj()
        for key, ways in spectra.items():
            scores = fft.irfft2(ways * spectrum, (length, length), overwrite_x=True)
            places = (flat := scores.reshape(len(ways), -1)).argmax(axis=1)
            tops = flat[np.arange(len(ways)), places] / size
            tops[1:] -= _UNLIKELY
            way = int(tops.argmax())
            row, column = divmod(int(places[way]), length)
            place = (row + len(detail) / 2) / SAMPLES, (column + len(detail.T) / 2) / SAMPLES
            yield _Peak(float(tops[way]) - _UNLIKELY * (not guess.is_plain), guess, way, place, key)

    def _spectra(self, key: Key, count: int) -> Spectra:
        """Of the torus as it shows in the brightness, in the first `count` of the ways."""
        shown = _template(
            self.reader.read, self.reader.pixels_a_cell, key, self._channels, self.side
        )
        ways = [
            np.rot90(shown[:, ::-1] if mirrored else shown, turns)
            for mirrored, turns in _WAYS[:count]
        ]
        return np.asarray(fft.rfft2(np.stack(ways)), np.complex64)

    def _posed(self, peak: _Peak) -> tuple[Pose, tuple[int, int]]:
        """On a canvas of whole cells within the area, and where on the torus that begins."""
        (mirrored, turns), (row, column) = _WAYS[peak.way], peak.place
        for _ in range(turns):
            row, column = column, self.side - row
        column = self.side - column if mirrored else column
        guess, area, cell = peak.guess, self._pixels, self._cell
        window = Box.centred(area.width / guess.across * cell, area.height / guess.down * cell)
        pose = Pose(Size(2, 2), window, 90 * turns + guess.degrees, mirrored, self.area)
        columns, rows = self._cells_within(pose, guesses.WINDOW)
        top, left = round(row - rows / 2), round(column - columns / 2)
        canvas = Box(0, 0, columns, rows).moved(left - column, top - row).scaled(cell, cell)
        return pose.on_canvas(canvas.moved(1, 1)), (top, left)

    def _cells_within(self, pose: Pose, most: int) -> list[int]:
        """Across and down the canvas. They are even, as the sizes of most models are."""
        sides = pose.window.width, pose.window.height
        turned = sides[::-1] if round(pose.degrees / 90) % 2 else sides
        return [max(2, min(most, int(side / self._cell / 2) * 2)) for side in turned]

    def _pattern(self, peak: _Peak, pose: Pose, origin: tuple[int, int]) -> Floats:
        columns, rows = (round(side / self._cell) for side in pose.canvas)
        return torus_window(
            torus(self.keys[peak.key], self._channels, self.side), rows, columns, origin
        )

    def _score(self, estimate: Estimate, peak: _Peak) -> float:
        pose, origin = self._posed(peak)
        return float(agreement(estimate, pose, self._pattern(peak, pose, origin)).sum())

    def _widened(self, pose: Pose, origin: tuple[int, int]) -> Lead:
        """To all of the area, with each place in the sealed picture at which that may begin."""
        now = np.divide(pose.canvas, self._cell).round().astype(int)
        margins = np.maximum(0, self._cells_within(pose, _MOST_CELLS) - now) // 2
        box = Box(*-margins, *(now + margins)).scaled(self._cell, self._cell)
        longest = max(max(size) for size in self.generator.sizes) / self._cell
        whole = max(pose.window.width, pose.window.height) / self._cell
        pitch = self.side // OFFSETS
        tops, lefts = [
            _starts(corner - margin, cells + 2 * margin, pitch, max(longest, 1.5 * whole))
            for corner, margin, cells in zip(origin, margins[::-1], now[::-1], strict=True)
        ]
        return Lead(pose.on_canvas(box), tuple(product(tops, lefts)))


def _starts(on_torus: int, cells: int, pitch: int, longest: float) -> range:
    """Those that put the view's centre inside a picture whose side is at most `longest`."""
    first = int((on_torus + cells // 2) % pitch - cells // 2)
    return range(first, math.ceil(longest - cells / 3), pitch)


@lru_cache(maxsize=CACHED_KEYS)
def _template(read: Read, pixels_a_cell: int, key: Key, channels: int, side: int) -> Floats:
    return template(read, pixels_a_cell, torus(key, channels, side))


class _Brightness:
    """An area's brightness, from which the middle is cut for each guess."""

    def __init__(self, grey: Image.Image) -> None:
        self._size = grey.size
        self._halvings = [grey.convert("F")]

    def details(
        self, family: Sequence[guesses.Guess], most: int
    ) -> Iterator[tuple[guesses.Guess, Floats]]:
        """Guesses of about one scale share the filtering, and only resample its result."""
        for scale, alike in guesses.by_scale(family):
            if alike == [guesses.Guess(scale, scale, any_way=alike[0].any_way)]:
                yield alike[0], self._detail(scale, most)
                continue
            source = Image.fromarray(self._detail(scale, round(most * guesses.MAX_STRETCH)))
            for guess in alike:
                yield guess, _resampled(source, scale, guess, most)

    def _detail(self, scale: float, most: int) -> Floats:
        """At `scale` pixels a cell."""
        level = max(0, int(math.log2(scale / SAMPLES / 1.5)))
        while len(self._halvings) <= level:
            self._halvings.append(self._halvings[-1].reduce(2))
        samples = [min(SAMPLES * most, int(side / scale * SAMPLES)) for side in self._size]
        box = Box.centred(*samples).scaled(scale / SAMPLES, scale / SAMPLES)
        box = box.moved(self._size[0] / 2, self._size[1] / 2).scaled(0.5**level, 0.5**level)
        source = self._halvings[level]
        inside = np.clip(box, 0, source.size * 2).tolist()
        return brightness_detail(source.resize(samples, Image.Resampling.BICUBIC, inside))


def _resampled(source: Image.Image, scale: float, guess: guesses.Guess, most: int) -> Floats:
    across, down = guess.across / scale, guess.down / scale
    size = (
        min(SAMPLES * most, int(source.width / across)),
        min(SAMPLES * most, int(source.height / down)),
    )
    if not guess.degrees:
        box = Box.centred(*size).scaled(across, down).moved(source.width / 2, source.height / 2)
        inside = np.clip(box, 0, source.size * 2).tolist()
        return np.asarray(source.resize(size, Image.Resampling.BICUBIC, inside))
    cos, sin = (f(math.radians(guess.degrees)) for f in (math.cos, math.sin))
    turn = np.array([[across * cos, across * sin], [-down * sin, down * cos]])
    matrix = np.column_stack([turn, (source.size - turn @ size) / 2]).ravel().tolist()
    return np.asarray(
        source.transform(size, Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC)
    )
