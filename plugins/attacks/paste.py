"""Pasting foreign content onto an image, as in the paper's cat attack."""

import numpy as np
from PIL import Image

from sealmark.core.arrays import Mask


def paste(
    image: Image.Image, donor: Image.Image, random: np.random.Generator
) -> tuple[Image.Image, Mask]:
    """Paste a square of 30 to 60% of the side, anywhere. Gives the image and the true mask.

    A donor of the image's own size gives a patch, from anywhere; any other is shrunk whole.
    """
    side = round(min(image.size) * random.uniform(0.3, 0.6))

    def corner() -> tuple[int, int]:
        left, top = (int(random.integers(0, length - side + 1)) for length in image.size)
        return left, top

    if donor.size == image.size:
        left, top = corner()
        patch = donor.crop((left, top, left + side, top + side))
    else:
        patch = donor.resize((side, side), Image.Resampling.LANCZOS)
    left, top = corner()
    pasted = image.copy()
    pasted.paste(patch, (left, top))
    mask = np.zeros((image.height, image.width), bool)
    mask[top : top + side, left : left + side] = True
    return pasted, mask
