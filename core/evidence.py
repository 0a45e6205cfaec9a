"""What lies behind a decision, for masks and reports."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from sealmark.core.arrays import Floats, Mask
    from sealmark.core.geometry.pose import Pose
    from sealmark.core.profile import Calibration


@dataclass(frozen=True, eq=False)
class Evidence:
    size: tuple[int, int]
    """Of the upright image."""
    poses: int
    """How many were tried or screened."""
    steered: bool
    """Whether every key's detector can search rotations and crops."""
    pose: Pose | None = None
    foreign: Mask | None = None
    absence: Floats | None = None
    calibration: Calibration | None = None
    preview: Image.Image | None = None
    """This and `caption` are kept only when asked for."""
    caption: str | None = None

    def mask(self, size: tuple[int, int] | None = None) -> Image.Image | None:
        """White where the image is foreign, at `size` or the image's own."""
        return self._lay(self.foreign, size)

    def heat(self, size: tuple[int, int] | None = None) -> Image.Image | None:
        """Brighter where the mark should be and is not."""
        return self._lay(self.absence, size)

    def _lay(self, cells: Floats | Mask | None, size: tuple[int, int] | None) -> Image.Image | None:
        if cells is None or self.pose is None:
            return None
        levels = (255 * cells.astype(np.float32).clip(0, 1)).round().astype(np.uint8)
        return self.pose.project(Image.fromarray(levels), size or self.size)
