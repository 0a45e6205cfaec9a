"""The paper's image transformations, as attacks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from PIL import Image, ImageEnhance
from pydantic import Field, NonNegativeFloat

from sealmark.core.attacks import Attacked, Goal, Scene, Victim
from sealmark.plugins.lib import wear

_PAPER_SIDE = 512


class _Transform(ABC):
    goal: ClassVar[Goal] = "removal"

    def apply(self, victims: Sequence[Victim], scene: Scene) -> list[Attacked]:
        return [Attacked(self.change(victim.image, victim.random)) for victim in victims]

    @abstractmethod
    def change(self, image: Image.Image, random: np.random.Generator) -> Image.Image: ...


@dataclass
class Rotation(_Transform):
    degrees: float = 75.0

    def change(self, image: Image.Image, random: np.random.Generator) -> Image.Image:
        return image.rotate(self.degrees, Image.Resampling.BILINEAR)


@dataclass
class Jpeg(_Transform):
    quality: Annotated[int, Field(ge=1, le=100)] = 25

    def change(self, image: Image.Image, random: np.random.Generator) -> Image.Image:
        return wear.jpeg(image, self.quality)


@dataclass
class Crop(_Transform):
    area: Annotated[float, Field(ge=0.01, le=1)] = 0.75

    def change(self, image: Image.Image, random: np.random.Generator) -> Image.Image:
        return wear.crop_and_rescale(image, self.area, random)


@dataclass
class Blur(_Transform):
    """`radius` is for an image of 512 pixels a side, and is scaled to others."""

    radius: NonNegativeFloat = 8.0

    def change(self, image: Image.Image, random: np.random.Generator) -> Image.Image:
        return wear.blur(image, self.radius * min(image.size) / _PAPER_SIDE)


@dataclass
class Noise(_Transform):
    sigma: NonNegativeFloat = 0.1

    def change(self, image: Image.Image, random: np.random.Generator) -> Image.Image:
        return wear.add_noise(image, self.sigma, random)


@dataclass
class Brightness(_Transform):
    """The factor is drawn evenly from 0 to `most`."""

    most: NonNegativeFloat = 6.0

    def change(self, image: Image.Image, random: np.random.Generator) -> Image.Image:
        return ImageEnhance.Brightness(image).enhance(random.uniform(0, self.most))


class Screenshot(_Transform):
    def change(self, image: Image.Image, random: np.random.Generator) -> Image.Image:
        return wear.screenshot(image, random)
