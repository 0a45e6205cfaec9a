"""The detector of `seal-inline`: find the mark, then see whether it belongs on this picture."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from PIL.Image import Image
from pydantic import Field, PositiveFloat

from sealmark.core.arrays import Floats
from sealmark.core.errors import ProfileError, UnavailableError
from sealmark.core.geometry.pose import Box
from sealmark.core.keys import Key
from sealmark.core.profiles.profile import Calibration
from sealmark.core.roles import (
    Caveats,
    Detection,
    Generator,
    Hasher,
    Judgement,
    Lead,
    Meaning,
    PixelReader,
    Sampler,
    View,
)
from sealmark.core.verdict import Effort, Finding, Verdict
from sealmark.plugins.lib.collision_law import collision_law
from sealmark.plugins.schemes.seal.content import Agreement
from sealmark.plugins.schemes.seal.inline import changes, presence
from sealmark.plugins.schemes.seal.inline.layers import MEANING_SHARE, PILOT_SHARE, Layers
from sealmark.plugins.schemes.seal.inline.sampler import LayerSampler
from sealmark.plugins.schemes.seal.inline.sync import SyncSearch
from sealmark.plugins.schemes.seal.inline.tiles import Tiles
from sealmark.plugins.schemes.seal.thresholds import Degrees, Thresholds

_TILE_DIMENSION = 64
"""A law that has to be simulated hardly depends on the length, so any layout is given this one."""
_UNRELATED_DEGREES = 90
_STANDARD_ERRORS = 2.2
_HONEST, _FOREIGN = 0.75, 1.35
"""Of the angle that is accepted. Most honest copies lie under one, and forgeries over the other."""
_SUSPECT_SHARE = 0.42
_PARTIAL = "Only part of it was generated, and the rest was kept from another image."
_TOO_WORN = "Too little of the mark is left to judge it by."


class InlineDetector:
    """The layout passes up to the angle `layout_accept`, and fails from `layout_reject`.

    An area counts as replaced from the score `region`, and as blurred from `blur`. A new image is
    released at once if its z is `margin` times what presence needs.
    """

    needs_meaning: Literal["to-judge"] = "to-judge"

    def __init__(
        self,
        generator: Generator,
        sampler: Sampler,
        hasher: Hasher,
        calibration: Calibration | None,
        layout_accept: Annotated[float, Field(gt=0, le=90)] = 48.0,
        layout_reject: Degrees = 62.0,
        region: PositiveFloat = 10.0,
        blur: PositiveFloat = 7.0,
        margin: Annotated[float, Field(ge=1)] = 1.3,
    ) -> None:
        if not isinstance(sampler, LayerSampler):
            raise ProfileError("detector 'inline' reads only sampler 'inline'; use them both")
        if layout_accept >= layout_reject:
            raise ProfileError("detector.layout_accept must be under layout_reject; correct it")
        self._generator, self._sampler, self._margin = generator, sampler, margin
        self._alphabet, self._law = hasher.alphabet, collision_law(hasher)
        self._layout_limits, self._accept = (
            (layout_accept, layout_reject),
            Thresholds.of(calibration).accept,
        )
        self._region, self._blur = region, blur
        self._usual = [generator.noise_shape(size)[1:] for size in generator.sizes]
        self.best_verdict = Verdict.AUTHENTIC if self._accept else Verdict.MARKED

    def locate(
        self, key: Key, image: Image, area: Box, reader: PixelReader, effort: Effort
    ) -> Lead | None:
        return self.locate_any([key], image, area, reader, effort)

    def locate_any(
        self, keys: Sequence[Key], image: Image, area: Box, reader: PixelReader, effort: Effort
    ) -> Lead | None:
        return SyncSearch(keys, self._sampler.torus, self._generator, reader, image, area).lead(
            effort
        )

    def likely_keys(self, keys: Sequence[Key], view: View) -> list[Key]:
        return presence.likely_keys(keys, view, self._sampler.torus)

    def find(self, key: Key, view: View, meaning: Meaning, fpr: float) -> Detection:
        return presence.find(self._sampler, key, view, self._usual, fpr)

    def judge(self, key: Key, view: View, meaning: Meaning, detection: Detection) -> Judgement:
        clues: presence.Clues = detection.clues
        mark, early, (rows, columns) = clues.mark, detection.pattern, view.valid.shape
        caveats = (_PARTIAL,) * mark.caveats.partial
        unjudged = Judgement(Finding.UNDECIDED, Finding.UNDECIDED, notes=(_TOO_WORN, *caveats))
        if early is None or not clues.has_pilot or detection.extent != Box(0, 0, columns, rows):
            return unjudged
        # To the codes, the early part is only interference.
        known = early * view.valid
        rest = clues.seen - known * np.float32(np.vdot(clues.seen, known) / np.vdot(known, known))
        pilot, code = mark.pilot(rows, columns), mark.layout_code(meaning)
        tiles = Tiles.measure(view, rest, code, pilot, self._alphabet, self._law(_TILE_DIMENSION))
        if tiles is None:
            return unjudged
        layout = self._layout(tiles.whole)
        found = changes.Changes.fit(view, clues.seen, [early, pilot, code.layer], tiles)
        tests = found.tests(mark.caveats, layout == Finding.FAIL, self._region / self._blur)
        score = changes.best_score(tests)
        has_gap = found.has_gap and not mark.caveats.partial
        suspect = score < self._region and (has_gap or score >= _SUSPECT_SHARE * self._region)
        region = Finding.UNDECIDED if suspect or found.reach < self._region else Finding.PASS
        foreign = changes.changed_areas(tests, self._region) if score >= self._region else None
        if foreign is not None:
            is_forged = layout == Finding.FAIL and tiles.fail_outside(foreign)
            region, foreign = (Finding.UNDECIDED, None) if is_forged else (Finding.FAIL, foreign)
        agreement = self._meaning(mark, rest, pilot, meaning)
        content, notes = self._content(layout, agreement, mark.caveats)
        notes = [] if region == Finding.FAIL else notes
        return Judgement(
            content,
            region,
            agreement.angle() if agreement else None,
            narrow=detection.score < self._margin * clues.cut,
            region_score=score,
            foreign=foreign,
            absence=changes.heat(tests, self._region),
            suspect=suspect,
            layout_angle=tiles.whole.angle(),
            untested=found.untested,
            notes=(*notes, *caveats),
            limited=mark.caveats.rough,
        )

    def _layout(self, whole: Agreement) -> Finding:
        """Either answer must be clearly out of the other's reach."""
        accept, reject = self._layout_limits
        if whole.angle() <= accept and whole.errors_under(_FOREIGN * accept) >= _STANDARD_ERRORS:
            return Finding.PASS
        if whole.angle() >= reject and whole.errors_under(_HONEST * accept) <= -_STANDARD_ERRORS:
            return Finding.FAIL
        return Finding.UNDECIDED

    def _meaning(
        self, mark: Layers, seen: Floats, pilot: Floats, meaning: Meaning
    ) -> Agreement | None:
        """None where the embedder can't run."""
        try:
            code = mark.meaning_code(meaning)
        except UnavailableError:
            return None
        by_pilot = code.sums(seen * pilot) * math.sqrt(MEANING_SHARE / PILOT_SHARE)
        return Agreement(code.sums(seen * code.layer), by_pilot, self._alphabet, self._law(meaning))

    def _content(
        self, layout: Finding, meaning: Agreement | None, caveats: Caveats
    ) -> tuple[Finding, list[str]]:
        """Only the layout may accuse, since a filter can change the meaning. Both must pass."""
        if layout != Finding.PASS and caveats.rough:
            return Finding.UNDECIDED, ["Its layout was sealed only roughly, and can't be judged."]
        if layout == Finding.UNDECIDED:
            return layout, ["Its layout is neither clearly the sealed one, nor clearly another."]
        if layout == Finding.FAIL:
            return layout, []
        if meaning is None or not self._accept:
            return Finding.UNDECIDED, ["Its layout matches."]
        is_clear = meaning.errors_under(_UNRELATED_DEGREES) >= _STANDARD_ERRORS
        if is_clear and meaning.angle() <= self._accept:
            return Finding.PASS, []
        return Finding.UNDECIDED, [
            "Its layout matches, but its meaning may not. A filter can do that."
        ]
