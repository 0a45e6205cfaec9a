"""`--ray` and `--workers`."""

from contextlib import AbstractContextManager, nullcontext

import click

from sealmark.core.errors import RequestError, needing_extra
from sealmark.core.profiles.stack import StackBuilder
from sealmark.plugins.lib.cli.options import Command
from sealmark.plugins.lib.ray.tasks import Workers

LOCAL = "local"


def ray_options(command: Command) -> Command:
    address = click.option(
        "--ray",
        is_flag=False,
        flag_value=LOCAL,
        metavar="[ADDRESS]",
        help="Work on a Ray cluster: the one at ADDRESS, or a new one on this machine.",
    )
    workers = click.option(
        "--workers",
        type=click.IntRange(1, 10_000),
        metavar="N",
        help="With --ray.  [default: one for each GPU, or else for each machine]",
    )
    return address(workers(command))


def pool_at(
    address: str | None, workers: int | None, builder: StackBuilder
) -> AbstractContextManager[Workers | None]:
    if address is None:
        if workers:
            raise RequestError("--workers counts Ray's workers; add --ray")
        return nullcontext()
    if ":" in (builder.hardware["device"] or ""):
        raise RequestError("Ray gives each worker its own GPU; leave the number out of --device")
    with needing_extra("ray"):
        from sealmark.plugins.lib.ray.cluster import connected
    return connected(None if address == LOCAL else address, workers, builder.hardware)
