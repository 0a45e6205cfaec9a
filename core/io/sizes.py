"""Image sizes."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from sealmark.core.errors import ProfileError, RequestError

MAX_SIDE = 4096


class Size(NamedTuple):
    width: int
    height: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"\s*(\d{1,9})\s*[xX\N{MULTIPLICATION SIGN}]\s*(\d{1,9})\s*", text)
        if not match:
            raise RequestError(f"size {text!r} is not WIDTHxHEIGHT; write it like 512x512")
        size = cls(int(match[1]), int(match[2]))
        if min(size) < 1 or max(size) > MAX_SIDE:
            raise RequestError(f"size {size} is out of range; keep each side from 1 to {MAX_SIDE}")
        return size

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"

    def require_multiple(self, step: int) -> None:
        if self.width % step or self.height % step:
            near = Size(*(max(step, side // step * step) for side in self))
            raise RequestError(f"size {self} is not a multiple of {step}; try {near}")


def parse_sizes(texts: Iterable[str]) -> tuple[Size, ...]:
    """The sizes that a generator declares, in order and without repeats."""
    sizes = tuple(dict.fromkeys(map(Size.parse, texts)))
    if not sizes:
        raise ProfileError('generator.sizes is empty; declare at least one, like ["512x512"]')
    return sizes


def nearest_in_aspect(sizes: Sequence[Size], width: float, height: float) -> list[Size]:
    """Those of `sizes` whose aspect ratio is nearest that of width by height, with ties."""
    gaps = [abs(math.log(size.width * height / (size.height * width))) for size in sizes]
    return [size for size, gap in zip(sizes, gaps, strict=True) if gap <= min(gaps) + 0.01]
