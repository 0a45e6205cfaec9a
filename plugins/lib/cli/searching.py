"""The options that say how far to search for a mark, and how sure to be."""

from collections.abc import Callable

import click

from sealmark.core.verdict import Effort
from sealmark.core.verifying.options import DEFAULT_FPR
from sealmark.plugins.lib.cli.hardware import Command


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
