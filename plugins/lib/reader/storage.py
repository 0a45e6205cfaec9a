"""A reader's weights: a shipped file, and perhaps a last layer that is kept in a profile."""

import base64
from pathlib import Path

import numpy as np

from sealmark.core.arrays import Floats
from sealmark.core.errors import ProfileError, choices

_SHIPPED = Path(__file__).with_name("weights")


def load_weights(name: str) -> dict[str, Floats]:
    shipped = {path.stem: path for path in _SHIPPED.glob("*.npz")}
    if name not in shipped:
        raise ProfileError(
            f"no reader is named {name!r}; choose from {choices(shipped)}, or upgrade Sealmark"
        )
    with np.load(shipped[name]) as arrays:
        return dict(arrays)


def encode_head(kernel: Floats) -> str:
    """Only an estimate's direction matters, so the kernel is scaled to suit float16."""
    return base64.b64encode((kernel / abs(kernel).max()).astype("<f2").tobytes()).decode()


def decode_head(text: str, shape: tuple[int, ...]) -> Floats:
    try:
        kernel = np.frombuffer(base64.b64decode(text, validate=True), "<f2").reshape(shape)
    except ValueError:
        raise ProfileError(
            "the reader's head is damaged, or was fitted to another model; restore the profile, "
            "or run `sealmark calibrate --new-reader`"
        ) from None
    return kernel.astype(np.float32)
