"""Running torch models. Torch is imported only when one is needed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from sealmark.core.arrays import Floats
from sealmark.core.errors import ComputeError, RequestError, first_line
from sealmark.plugins.lib.weights.libraries import require_libraries
from sealmark.plugins.lib.weights.quiet import quiet

if TYPE_CHECKING:
    import torch


def pick_device(requested: str | None) -> torch.device:
    """The device asked for, or the best one present."""
    require_libraries()
    import torch

    if requested is None:
        if torch.cuda.is_available():
            return torch.device("cuda")
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    try:
        return torch.empty(0, device=requested).device
    except (RuntimeError, AssertionError) as error:
        raise RequestError(
            f"device {requested!r} is not available ({first_line(error)}); try cpu"
        ) from None


def pick_dtype(requested: str | None, device: torch.device, half: str) -> torch.dtype:
    """The type asked for; or the model's 16-bit one, on a CUDA device that computes in it."""
    import torch

    if requested is None and device.type == "cuda":
        native = half == "float16" or torch.cuda.is_bf16_supported(including_emulation=False)
        requested = half if native else None
    dtype: torch.dtype = getattr(torch, requested or "float32")
    return dtype


@contextmanager
def inference() -> Iterator[None]:
    """In our own precision, whatever the caller's autocast."""
    require_libraries()
    import torch

    with ExitStack() as stack:
        stack.enter_context(quiet())
        stack.enter_context(torch.no_grad())
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield


def to_tensor(array: Floats, device: torch.device) -> torch.Tensor:
    import torch

    return torch.tensor(array, dtype=torch.float32, device=device)


def to_array(tensor: torch.Tensor) -> Floats:
    return tensor.detach().float().contiguous().cpu().numpy()


def to_pixels(images: Sequence[Image.Image]) -> Floats:
    """(count, 3, height, width) in [-1, 1]."""
    pixels = np.stack([np.asarray(image, np.float32) for image in images])
    return (pixels.transpose(0, 3, 1, 2) / 127.5 - 1).astype(np.float32)


def to_images(pixels: Floats) -> list[Image.Image]:
    """The inverse of `to_pixels`. NaN would otherwise turn into a black picture."""
    if not np.isfinite(pixels).all():
        raise ComputeError("the generator gave NaN or infinity; check its weights and device")
    levels = ((pixels.clip(-1, 1) + 1) * 127.5).round().astype(np.uint8)
    return [Image.fromarray(image) for image in levels.transpose(0, 2, 3, 1)]
