"""`sealmark prove`: a short evaluation of one profile, as it stands, under ordinary wear."""

import runpy
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from sealmark.core.catalog import Catalog
from sealmark.core.cli.shell import EXIT_CHECK_FAILED
from sealmark.core.cli.terminal import terminal
from sealmark.core.errors import ItemError, RequestError, first_line
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.stack import Stack, StackBuilder
from sealmark.core.verdict import Effort
from sealmark.core.verifying.options import DEFAULT_FPR
from sealmark.plugins.commands.evaluate import jobs, proof_report
from sealmark.plugins.commands.evaluate.dataset import Dataset, Split
from sealmark.plugins.commands.evaluate.plan import Plan, Variant, plan_attacks, split_prompts
from sealmark.plugins.commands.evaluate.run import run_variant
from sealmark.plugins.lib.cli.options import PATH
from sealmark.plugins.lib.cli.research import chosen_stack, given_prompts, research_options
from sealmark.plugins.lib.pipelines.fit import generator_for
from sealmark.plugins.lib.weights.libraries import require_libraries

_SETTINGS = ["jpeg.quality=50", "blur.radius=2", "noise.sigma=0.03"]


@click.command()
@research_options
@click.option(
    "--pipeline",
    "program",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE.py",
    help="A program that sets `pipe` to your own diffusers pipeline, unwrapped.",
)
@click.option("--size", metavar="WxH", help="[default: the model's own]")
@click.option("--steps", type=int, metavar="N", help="[default: the profile's]")
@click.option("--guidance", type=float, metavar="SCALE", help="[default: the profile's]")
@click.option(
    "-n", "count", type=click.IntRange(1, 1000), default=36, show_default=True, metavar="COUNT"
)
@click.option("-o", "folder", type=PATH, default="proof", show_default=True, metavar="DIR")
@click.pass_obj
def prove(
    catalog: Catalog,
    /,
    model: str | None,
    file: Path | None,
    prompts: Path | None,
    seed: int,
    program: Path | None,
    count: int,
    folder: Path,
    device: str | None,
    dtype: str | None,
    **changes: Any,
) -> int:
    """Seal some pictures, wear them, and write a short report on what held and what it cost.

    It uses your active key's profile with a throwaway key, and records nothing. Exits with 1 if a
    count falls short.
    """
    require_libraries()
    with terminal() as out, tempfile.TemporaryDirectory() as work:
        builder = StackBuilder(catalog, device, dtype)
        stack = _changed(builder, chosen_stack(builder, model, file), **changes)
        proof_report.claim_folder(folder)
        plan = _plan(catalog, stack, prompts, seed, count)
        if program:
            pipeline = _pipeline_of(program)
            generator_for(stack, pipeline).weights.use(pipeline)
        dataset = Dataset(builder, plan, Path(work), out.progress, None)
        with out.progress("Loading the models"), suppress(ItemError):  # so that it isn't timed
            jobs.seal(stack.profile, seed, builder, [dataset.request(stack, Split.REFERENCE, 0)])
        record = run_variant(dataset, plan.variants[0], None).record
        proof = proof_report.write(folder, dataset, stack, record, program)
        for row in proof.rows:
            outcome = ("ok     ", "bold") if row.holds else ("short  ", "bold red")
            out.say(outcome, f"{row.name}: {row.count} of {row.total} {row.wanted}")
        out.say(proof.cost)
        out.say(f"Wrote {folder / proof_report.PAGE}. Look at its pictures.")
    return 0 if all(row.holds for row in proof.rows) else EXIT_CHECK_FAILED


def _changed(
    builder: StackBuilder, stack: Stack, size: str | None, steps: int | None, guidance: float | None
) -> Stack:
    given = {"sizes": size and f'["{size}"]', "steps": steps, "guidance": guidance}
    settings = [f"generator.{name}={value}" for name, value in given.items() if value is not None]
    return (
        builder.assemble(compose(builder, settings=settings, current=stack.profile))
        if settings
        else stack
    )


def _plan(catalog: Catalog, stack: Stack, file: Path | None, seed: int, count: int) -> Plan:
    prompts: Sequence[str] = [""]
    if stack.generator.prompted:
        given, examples = given_prompts(catalog, stack, file)
        prompts = given or split_prompts([], examples, seed)[0]
    attacks = plan_attacks(catalog, list(proof_report.ATTACKS), _SETTINGS, [])
    variant = Variant(stack.profile.scheme, None, stack.profile, {}, refits=False)
    return Plan(
        [variant], attacks, prompts, prompts, seed, count, count, 0, DEFAULT_FPR, Effort.NORMAL
    )


def _pipeline_of(program: Path) -> Any:
    try:
        pipeline = runpy.run_path(str(program)).get("pipe")
    except Exception as error:
        raise RequestError(f"{program} failed ({first_line(error)}); run it by itself") from error
    if pipeline is None:
        raise RequestError(f"{program} sets no `pipe`; assign your diffusers pipeline to that name")
    return getattr(pipeline, "unwrapped", pipeline)
