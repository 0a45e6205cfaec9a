"""`sealmark verify`."""

from collections import Counter

import click

from sealmark.core.catalog import Catalog
from sealmark.core.cli.shell import EXIT_CHECK_FAILED, EXIT_ERROR
from sealmark.core.cli.terminal import terminal
from sealmark.core.cli.verdicts import show_result
from sealmark.core.verdict import Failure
from sealmark.core.verifying import DEFAULT_FPR
from sealmark.registry.store import Store


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option(
    "--fpr",
    type=float,
    default=DEFAULT_FPR,
    show_default=True,
    metavar="P",
    help="The most chance of finding a mark in an image that has none.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object an image.")
@click.pass_obj
def verify(catalog: Catalog, paths: tuple[str, ...], fpr: float, as_json: bool) -> int:
    """Check images for your mark.

    Exits with 0 if every image gets its scheme's best verdict, 1 for any other verdict, and 2
    if any image can't be read.
    """
    status = 0
    tally: Counter[str] = Counter()
    with terminal() as out:
        with out.progress("Verifying", len(paths)) as advance:
            for result in Store(None, catalog).open().verify_many(paths, fpr=fpr):
                advance()
                if isinstance(result, Failure):
                    status = EXIT_ERROR
                elif not result.ok:
                    status = max(status, EXIT_CHECK_FAILED)
                tally["failed" if isinstance(result, Failure) else result.verdict] += 1
                if as_json:
                    out.json(result.as_json())
                else:
                    show_result(out, result)
        if len(paths) > 1:
            out.note(", ".join(f"{count} {name}" for name, count in tally.most_common()))
    return status
