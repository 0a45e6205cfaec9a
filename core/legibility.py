"""Tells when an image has lost what an embedder reads.

Such an image may well mean something else to the embedder, so a mismatch is no sign of forgery.
"""

import numpy as np
from PIL.Image import Image

_MIN_CHROMA = 1.0
"""RMS levels of colour that brightness doesn't explain. Grey and sepia copies have under 1."""
_MAX_CLIPPED = 0.08


def what_is_lost(image: Image) -> str | None:
    """A phrase that follows "the image", or None if it is fit to be judged."""
    luma, *chroma = np.asarray(image.convert("YCbCr"), np.float64).reshape(-1, 3).T
    curve = np.vander(luma / 255, 5)
    colour = np.stack(chroma, axis=1)
    unexplained = colour - curve @ np.linalg.lstsq(curve, colour)[0]
    if np.sqrt(np.mean(unexplained**2)) < _MIN_CHROMA:
        return "has no colour of its own"
    if (np.asarray(image).max(axis=2) >= 250).mean() > _MAX_CLIPPED:
        return "is overexposed"
    return None
