"""Options that several commands take."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from sealmark.core.profiles.stack import DTYPES
from sealmark.core.verdict import Effort
from sealmark.core.verifying.options import DEFAULT_FPR

Command = TypeVar("Command", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)
threads_option = click.option(
    "--threads",
    type=click.IntRange(1, 256),
    metavar="N",
    help="[default: one for each core, up to 8]",
)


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


def search_options(default: Effort) -> Callable[[Command], Command]:
    rate = click.option(
        "--fpr",
        type=float,
        default=DEFAULT_FPR,
        show_default=True,
        metavar="P",
        help="The most chance of finding a mark in an image that has none.",
    )
    effort = click.option(
        "--effort",
        type=click.Choice([str(effort) for effort in Effort]),
        default=str(default),
        show_default=True,
        help="quick: resized copies. normal: also mirrored, quarter-turned, bordered, or slightly "
        "rotated or cropped. thorough: also any rotation, or a crop down to half the area, and at "
        "full size the generator itself.",
    )
    return lambda command: rate(effort(command))
