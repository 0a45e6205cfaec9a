"""One entry in a profile's list of inverters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL.Image import Image

from sealmark.core.arrays import Floats, checked
from sealmark.core.errors import ImageError
from sealmark.core.io.sizes import Size
from sealmark.core.profiles.profile import Tables
from sealmark.core.roles import Generator, Inverter, PixelReader
from sealmark.core.verdict import Effort


def cell_size(generator: Generator) -> float:
    """Pixels to one cell of the noise, along each side."""
    size = generator.sizes[0]
    return size.width / generator.noise_shape(size)[2]


@dataclass(frozen=True, eq=False)
class ListedInverter:
    """An inverter with its place in a profile. What it gives is checked."""

    plugin: Inverter
    table: Tables
    from_effort: Effort
    generator: Generator

    @property
    def name(self) -> str:
        return str(self.table["name"])

    @cached_property
    def reads_pixels(self) -> bool:
        return isinstance(self.plugin, PixelReader)

    def stage_name(self, stage: int) -> str:
        return self.name if self.plugin.stages == 1 else f"{self.name} {stage + 1}"

    def encode(self, images: Sequence[Image]) -> Floats:
        shape = self.generator.noise_shape(Size(*images[0].size))
        return checked(self.plugin.encode(images), (len(images), *shape), "inverter")

    def estimate(self, encoded: Floats, stage: int) -> Floats:
        return checked(self.plugin.estimate(encoded, stage), encoded.shape, "inverter")

    def cell(self) -> float:
        return cell_size(self.generator)

    def estimate_whole(self, image: Image) -> Floats:
        """The first stage, at the image's own size. Pixels past the last whole cell are cut off."""
        cell = self.cell()
        rows, columns = (int(side // cell) for side in (image.height, image.width))
        if not rows * columns:
            raise ImageError(f"the image is under {cell:g} pixels on a side; give a larger one")
        image = image.crop((0, 0, round(columns * cell), round(rows * cell)))
        if isinstance(self.plugin, PixelReader):
            return checked(
                self.plugin.read(image, rows, columns), (None, rows, columns), "inverter"
            )
        return np.asarray(self.estimate(self.encode([image]), 0)[0])
