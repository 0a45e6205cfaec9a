"""The options that say where models run, and in what precision."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from sealmark.core.profiles.stack import DTYPES

Command = TypeVar("Command", bound=Callable[..., Any])


def hardware_options(command: Command) -> Command:
    device = click.option(
        "--device", metavar="NAME", help="Such as cpu, cuda:1 or mps.  [default: the best present]"
    )
    dtype = click.option(
        "--dtype",
        type=click.Choice(DTYPES),
        help="Of the denoiser and text encoders.  [default: 16 bits on CUDA, else float32]",
    )
    return device(dtype(command))
