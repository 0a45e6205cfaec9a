"""`sealmark evaluate`."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from sealmark.core.catalog import Catalog
from sealmark.core.cli.shell import EXIT_CHECK_FAILED
from sealmark.core.cli.terminal import Terminal, terminal
from sealmark.core.errors import RequestError
from sealmark.core.profiles.profile import read_tables
from sealmark.core.profiles.stack import StackBuilder
from sealmark.core.verdict import Effort
from sealmark.core.verifying.options import require_rate
from sealmark.plugins.commands.evaluate import charts, output
from sealmark.plugins.commands.evaluate import plan as planning
from sealmark.plugins.commands.evaluate.dataset import Dataset
from sealmark.plugins.commands.evaluate.fingerprints import software
from sealmark.plugins.commands.evaluate.plan import Plan, Sweep, words
from sealmark.plugins.commands.evaluate.quality import FEATURES, Quality
from sealmark.plugins.commands.evaluate.run import run_variant
from sealmark.plugins.commands.evaluate.series import Record
from sealmark.plugins.lib.calibration.procedure import MIN_PROMPTS
from sealmark.plugins.lib.cli.options import PATH, Command, search_options
from sealmark.plugins.lib.cli.research import chosen_stack, given_prompts, research_options
from sealmark.plugins.lib.ray.options import pool_at, ray_options
from sealmark.plugins.lib.weights.libraries import require_libraries

_MAX_COUNT = 100_000


def _count(*names: str, least: int = 1, **options: Any) -> Callable[[Command], Command]:
    kind = click.IntRange(least, _MAX_COUNT)
    return click.option(*names, type=kind, metavar="COUNT", show_default=True, **options)


@click.command()
@click.option("--schemes", default="", metavar="A,B", help="[default: the profile's]")
@click.option("--attacks", metavar="A,B", help='"" for none.  [default: all]')
@research_options
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="TABLE.KEY=VALUE",
    help="Add a variant with these settings; a repeated key starts another. "
    "With an attack's name for TABLE, set that attack's option.",
)
@click.option("--sweep", metavar="TABLE.KEY=A,B", help="Vary one setting, or an attack's option.")
@_count("-n", "count", default=100, help="Images a cell.")
@_count("--costly", default=30, help="The most images for a costly attack.")
@_count("--calibration", least=8, default=24, help="Images to calibrate each variant on.")
@search_options(Effort.QUICK)
@click.option("--quality/--no-quality", default=True, help="Measure the pictures with DINOv2.")
@click.option("--clip", metavar="HUB_ID|DIR", help="A CLIP model, to add the CLIP score.")
@click.option("-o", "folder", type=PATH, required=True, metavar="DIR")
@ray_options
@click.pass_obj
def evaluate(
    catalog: Catalog, /, folder: Path, quality: bool, clip: str | None, **options: Any
) -> int:
    """Compare schemes, or variants of one, under attack. Writes results.json and report.html.

    It uses a throwaway key. Run it again to resume. Exits with 1 if calibration refused a variant,
    or an image got no verdict.
    """
    if clip and not quality:
        raise RequestError("--clip measures quality; leave out --no-quality")
    require_libraries()
    address, workers = options.pop("ray"), options.pop("workers")
    with terminal() as out, ExitStack() as cluster:
        builder = StackBuilder(catalog, options.pop("device"), options.pop("dtype"))
        sweep = Sweep.parse(options["sweep"]) if options["sweep"] is not None else None
        options["sweep"] = sweep.settings() if sweep else []
        plan = _plan(builder, **options)
        if address is None:  # otherwise the models are the workers' to load
            planning.try_inverters(builder, plan)
        pool = cluster.enter_context(pool_at(address, workers, builder))
        dataset = Dataset(builder, plan, folder / "work", out.progress, pool)
        gauge = Quality(dataset, clip) if quality else None
        output.claim_folder(folder)
        results = []
        for variant in plan.variants:
            out.say((variant.name, "bold"))
            results.append(run_variant(dataset, variant, gauge))
            _show(out, results[-1].record)
        settings = {
            "model": plan.variants[0].profile.model,
            **{k: v for k, v in vars(plan).items() if k not in ("variants", "attacks")},
            "sweep": sweep and sweep.parameter,
            "features": gauge and FEATURES,
            "clip": gauge and gauge.clip_model,
            "software": software(),
            "hardware": builder.hardware,
        }
        output.write(folder, settings, results)
        out.say(f"Wrote {folder / 'results.json'} and {folder / 'report.html'}")
    records = [result.record for result in results]
    flawed = any(r["refused"] or any(c["failed"] for c in r["cells"].values()) for r in records)
    return EXIT_CHECK_FAILED if flawed else 0


def _plan(
    builder: StackBuilder,
    *,
    schemes: str,
    attacks: str | None,
    model: str | None,
    file: Path | None,
    prompts: Path | None,
    seed: int,
    settings: Sequence[str],
    sweep: Sequence[str],
    count: int,
    costly: int,
    calibration: int,
    fpr: float,
    effort: str,
) -> Plan:
    catalog = builder.catalog
    require_rate(fpr)
    for scheme in words(schemes):
        catalog.get("scheme", scheme)

    def part(texts: Sequence[str], for_attack: bool) -> list[str]:
        return [text for text in texts if planning.is_for_attack(catalog, text) == for_attack]

    names = None if attacks is None else words(attacks)
    specs = planning.plan_attacks(catalog, names, part(settings, True), part(sweep, True))
    if file and "scheme" not in read_tables(file):  # a part of a profile goes with every scheme
        starts = [chosen_stack(builder, model, file, s).profile for s in words(schemes) or [""]]
    else:
        base = chosen_stack(builder, model, file).profile
        starts = [planning.under_scheme(builder, base, s) for s in words(schemes) or [base.scheme]]
    variants = planning.plan_variants(builder, starts, part(settings, False), part(sweep, False))
    main, others, stack = [""], [""], builder.assemble(starts[0])
    given, examples = given_prompts(catalog, stack, prompts)
    if stack.generator.prompted:
        fitting = any(variant.is_fitted(builder) for variant in variants)
        main, others = planning.split_prompts(given, examples, seed)
        if fitting and len(others) < MIN_PROMPTS:
            raise RequestError(
                f"half of the prompts go to calibration; give at least {2 * MIN_PROMPTS}"
            )
        if not fitting:
            main += [prompt for prompt in others if prompt in given]
    counts = count, min(costly, count), calibration
    return Plan(variants, specs, main, others, seed, *counts, fpr, Effort(effort))


def _show(out: Terminal, variant: Record) -> None:
    if variant["refused"]:
        out.say(("  refused: ", "red"), variant["refused"])
    width = max(map(len, variant["cells"]), default=0)
    for name, cell in variant["cells"].items():
        rate = charts.headline(cell)
        verb = "found" if rate is cell["found"] else "accepted"
        failures = "".join(f"; {count} failed: {error}" for error, count in cell["errors"].items())
        verdicts = ", ".join(f"{n} {v}" for v, n in Counter(cell["verdicts"]).most_common())
        summary = f"{rate['count']} of {rate['total']} {verb}" + f" ({verdicts})" * bool(verdicts)
        out.say(f"  {name:<{width}}  {summary}", (failures, "red"))
