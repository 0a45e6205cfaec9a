"""Fits batches to a device's memory."""

from __future__ import annotations

import gc
from collections.abc import Callable, Sequence
from functools import wraps
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

import numpy as np

from sealmark.core.arrays import Floats
from sealmark.core.batches import BATCH_SIZE
from sealmark.core.errors import ModelError
from sealmark.core.io.sizes import Size

if TYPE_CHECKING:
    import torch

Method = TypeVar("Method", bound=Callable[..., Floats | list[Any]])
_BYTES_A_PIXEL = 6000
"""A guess at a float32 VAE's activations, which outweigh the denoiser's."""
_MOST = 32
_MODEST_PIXELS = 2 * 512**2
"""About 2.5 GB in Stable Diffusion's VAE."""
_EMBEDDER_BYTES = 2**30
_OUT_OF_MEMORY = (
    "out of memory",
    "can't allocate memory",
    "not enough memory",
    "Invalid buffer size",
)


class Limits:
    """What one model has learnt about how many images fit."""

    def __init__(self) -> None:
        self.by_method: dict[str, int] = {}
        self._room: int | None = None

    def batch_size(self, device: torch.device, size: Size) -> int:
        """From what is left beside the weights, not from what is free, so that runs repeat."""
        import torch

        if device.type != "cuda":
            return modest_batch(size)
        if self._room is None:
            self._room = torch.cuda.mem_get_info(device)[1] - torch.cuda.memory_allocated(device)
        return min(_MOST, max(1, self._room // (_BYTES_A_PIXEL * size.width * size.height)))


def modest_batch(size: Size) -> int:
    """For a device whose memory is the whole machine's. That may be overcommitted, and then gives
    no error to halve on.
    """
    return min(BATCH_SIZE, max(1, _MODEST_PIXELS // (size.width * size.height)))


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has an error class for it."""
    return isinstance(error, MemoryError) or any(words in str(error) for words in _OUT_OF_MEMORY)


def offloading(
    device: torch.device, weights: Sequence[int], size: Size
) -> Literal["models", "layers"] | None:
    """What has to take turns on the device, for networks of so many bytes."""
    import torch

    if device.type != "cuda":
        return None
    gc.collect()
    torch.cuda.empty_cache()  # or networks that were dropped would still count
    working = _BYTES_A_PIXEL * size.width * size.height + _EMBEDDER_BYTES
    room = torch.cuda.mem_get_info(device)[0] - working
    return None if sum(weights) <= room else "models" if max(weights) <= room else "layers"


def halving(method: Method) -> Method:
    """On running out of memory, halve the batch, and keep it so.

    The method's positional arguments and its result have a row for each image. Its object has
    `limits`.
    """

    @wraps(method)
    def in_parts(self: Any, *columns: Any, **options: Any) -> Floats | list[Any]:
        limits, count, start = self.limits.by_method, len(columns[0]), 0
        parts = []
        while start < count:
            size = min(count - start, limits.get(method.__name__, count))
            try:
                parts.append(method(self, *(c[start : start + size] for c in columns), **options))
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if size == 1:
                    raise ModelError(
                        "the device ran out of memory on a single image; free some, or use "
                        "--dtype float16 or --device cpu"
                    ) from None
                limits[method.__name__] = size // 2
            else:
                start += size
                continue
            gc.collect()  # outside the handler, whose traceback holds the failed call's tensors
        return list(chain(*parts)) if isinstance(parts[0], list) else np.concatenate(parts)

    return cast(Method, in_parts)
