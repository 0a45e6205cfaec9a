"""`sealmark verify`."""

import os
from collections import Counter
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import click

from sealmark.core.catalog import Catalog
from sealmark.core.cli.shell import EXIT_CHECK_FAILED, EXIT_ERROR
from sealmark.core.cli.terminal import terminal
from sealmark.core.cli.verdicts import show_result
from sealmark.core.errors import RequestError
from sealmark.core.io.files import prepare_folder, write_new
from sealmark.core.io.folders import expand
from sealmark.core.io.images import saved
from sealmark.core.verdict import Decision, Effort, Failure
from sealmark.core.verifying.options import Labels, Options
from sealmark.plugins.lib.cli.options import PATH, hardware_options, search_options, threads_option
from sealmark.plugins.lib.cli.session import default_store
from sealmark.plugins.lib.ray.options import LOCAL, pool_at, ray_options

_MAX_STEM_BYTES = 200


@click.command()
@click.argument("paths", nargs=-1, metavar="PATH...")
@search_options(Effort.NORMAL)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object an image.")
@click.option("--masks", type=PATH, metavar="DIR", help="Write NAME.png for each tampered image.")
@click.option("--report", "page", type=PATH, metavar="FILE", help="Write an HTML report.")
@click.option("--receipts", type=PATH, metavar="DIR", help="Write NAME.tlog-proof for each image.")
@click.option("--actor", metavar="NAME", help="Who is asking, for the audit log.")
@click.option("--case", metavar="REFERENCE", help="What it is for, for the audit log.")
@threads_option
@ray_options
@hardware_options
@click.pass_obj
def verify(
    catalog: Catalog,
    /,
    paths: tuple[str, ...],
    fpr: float,
    effort: str,
    as_json: bool,
    masks: Path | None,
    page: Path | None,
    receipts: Path | None,
    actor: str | None,
    case: str | None,
    threads: int | None,
    ray: str | None,
    workers: int | None,
    **hardware: str | None,
) -> int:
    """Check images, or the images under folders, for your mark.

    Exits with 0 if every image gets its scheme's best verdict, 1 for any other verdict, and 2
    if any image can't be read.
    """
    if ray and os.path.lexists(ray):  # `--ray images` means a local cluster, and that folder
        ray, paths = LOCAL, (ray, *paths)
    if not paths:
        raise click.UsageError("Missing argument 'PATH...'.")
    status = 0
    tally: Counter[str] = Counter()
    with terminal() as out, ExitStack() as cluster:
        store = default_store(catalog)
        home, files = store.open(**hardware), list(expand(paths))
        options, labels = Options(fpr, effort, explain=page is not None), Labels(actor, case)
        if pool := cluster.enter_context(pool_at(ray, workers, home.builder)):
            from sealmark.plugins.lib.ray.verifying import verify_on

            results = verify_on(pool, store, home, files, options, labels)
        else:
            results = home.verify_many(files, **vars(options), **vars(labels), threads=threads)
        report = None
        if page:
            from sealmark.plugins.commands.everyday.report import Report

            report = Report(page, home.path)
        for folder in filter(None, (masks, receipts)):
            prepare_folder(folder)
        with out.progress("Verifying", len(files)) as advance:
            for result in results:
                advance()
                written: dict[str, str] = {}
                if isinstance(result, Failure):
                    status = EXIT_ERROR
                    tally["failed"] += 1
                else:
                    if (receipts or actor or case) and not result.receipt:
                        raise RequestError(
                            "--receipts, --actor and --case need the audit log; "
                            "run `sealmark audit enable`"
                        )
                    if receipts and result.receipt:
                        data = result.receipt.encode()
                        written["receipt"] = _save(receipts, result, ".tlog-proof", data)
                    status = max(status, 0 if result.ok else EXIT_CHECK_FAILED)
                    tally[result.verdict] += 1
                    if masks and (mask := result.mask()):
                        written["mask"] = _save(masks, result, ".png", saved(mask, "PNG"))
                if as_json:
                    out.json(result.as_json() | written)
                else:
                    show_result(out, result, saved=written)
                if report:
                    report.add(result)
        if len(files) > 1:
            out.note(", ".join(f"{count} {name}" for name, count in tally.most_common()))
        if report:
            report.write(datetime.now(UTC))
            out.note(f"Wrote {report.path}")
    return status


def _save(folder: Path, decision: Decision, suffix: str, data: bytes) -> str:
    stem = Path(decision.path or "image").stem
    while len(stem.encode(errors="replace")) > _MAX_STEM_BYTES:  # leave room for the suffix
        stem = stem[:-1]
    return str(write_new(folder, stem, suffix, data))
