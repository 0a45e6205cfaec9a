"""Lays images out side by side, each with its verdict."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image, ImageDraw, ImageFont

from sealmark.core.verdict import Decision, Verdict

_SIDE, _GAP, _TITLE, _CAPTION = 256, 24, 28, 110
_COLOURS = {Verdict.AUTHENTIC: "#1a7f37", Verdict.MARKED: "#9a6700", Verdict.UNMARKED: "#57606a"}


@dataclass(frozen=True)
class Panel:
    title: str
    image: Image.Image
    decision: Decision


def poster(panels: Sequence[Panel]) -> Image.Image:
    size = _GAP + len(panels) * (_SIDE + _GAP), _GAP + _TITLE + _SIDE + _CAPTION
    sheet = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(sheet)
    small, large = ImageFont.load_default(15), ImageFont.load_default(26)
    for column, panel in enumerate(panels):
        left, top = _GAP + column * (_SIDE + _GAP), _GAP + _TITLE
        verdict = panel.decision.verdict
        draw.text((left, _GAP), panel.title, "black", small)
        sheet.paste(panel.image.resize((_SIDE, _SIDE), Image.Resampling.LANCZOS), (left, top))
        draw.text((left, top + _SIDE + 10), verdict, _COLOURS.get(verdict, "#cf222e"), large)
        draw.text((left, top + _SIDE + 46), textwrap.fill(verdict.sentence, 36), "#24292f", small)
    return sheet
