"""Forgeries that copy the mark as pixels show it."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from PIL.Image import Image
from pydantic import Field

from sealmark.core.attacks import Attacked, Goal, Scene, Victim
from sealmark.core.io.sizes import Size
from sealmark.plugins.lib.forgery import copy_mark


class Copy:
    goal: Goal = "forgery"

    def apply(self, victims: Sequence[Victim], scene: Scene) -> list[Attacked]:
        return [Attacked(copy_mark(victim.image, victim.other_image)) for victim in victims]


class Ghost:
    """A forger who knows that the layout is checked lets a share `strength` of it show through."""

    goal: Goal = "forgery"

    def __init__(self, strength: Annotated[float, Field(ge=0, le=1)] = 0.3) -> None:
        self._strength = strength

    def apply(self, victims: Sequence[Victim], scene: Scene) -> list[Attacked]:
        pairs = zip(victims, _of_the_same_prompts(victims, scene), strict=True)
        return [Attacked(copy_mark(victim.image, cover, self._strength)) for victim, cover in pairs]


class CopySame(Ghost):
    def __init__(self) -> None:
        super().__init__(0)


def _of_the_same_prompts(victims: Sequence[Victim], scene: Scene) -> list[Image]:
    shape = scene.generator.noise_shape(Size(*victims[0].image.size))
    noise = np.stack([victim.random.standard_normal(shape, np.float32) for victim in victims])
    return scene.generator.generate([victim.prompt for victim in victims], noise)
