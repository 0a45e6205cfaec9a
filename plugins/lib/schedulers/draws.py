"""Lets us see, and replace, the fresh noise that a scheduler draws within a step."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

Supply = Callable[[Callable[[], torch.Tensor]], torch.Tensor]
"""Gets the means to make the real draw, and gives the noise to use."""


class _Draws(TorchFunctionMode):
    """It holds only in the thread that enters it."""

    def __init__(self, supply: Supply) -> None:
        self._supply = supply

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        def call() -> Any:
            return func(*args, **kwargs or {})

        return self._supply(call) if func in (torch.randn, torch.randn_like) else call()


@contextmanager
def supplying(scheduler: Any, supply: Supply) -> Iterator[None]:
    if not hasattr(scheduler, "noise_sampler"):
        with _Draws(supply):
            yield
        return
    # DPMSolverSDE asks a Brownian tree, which draws for many intervals at once.
    tree = scheduler.noise_sampler
    scheduler.noise_sampler = lambda *interval: supply(lambda: tree(*interval))
    try:
        yield
    finally:
        scheduler.noise_sampler = tree
