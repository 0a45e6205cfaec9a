"""Pasting foreign content onto an image, as in the paper's cat attack."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from sealmark.core.attacks import Attacked, Goal, Scene, Victim
from sealmark.core.io.images import read_image
from sealmark.plugins.lib.forgery import banner, paste


class Cat:
    """A square photograph over a share `area` of the image; by default, from 10 to 40%.

    The cat is Chelsea, by Stefan van der Walt, from scikit-image, under CC0.
    """

    goal: Goal = "tampering"

    def __init__(self, area: Annotated[float, Field(ge=0.001, le=1)] | None = None) -> None:
        self._area = area

    def apply(self, victims: Sequence[Victim], scene: Scene) -> list[Attacked]:
        cat, results = read_image(Path(__file__).with_name("cat.jpg")).image, []
        for victim in victims:
            size, area = victim.image.size, self._area or victim.random.uniform(0.1, 0.4)
            share = min(1, math.sqrt(area * math.prod(size)) / min(size))
            results.append(Attacked(*paste(victim.image, cat, victim.random, share)))
        return results


class Banner:
    """Of one colour, and right across, over a share `area` of the image."""

    goal: Goal = "tampering"

    def __init__(self, area: Annotated[float, Field(ge=0.001, le=1)] = 0.25) -> None:
        self._area = area

    def apply(self, victims: Sequence[Victim], scene: Scene) -> list[Attacked]:
        return [Attacked(*banner(v.image, self._area, v.random)) for v in victims]
