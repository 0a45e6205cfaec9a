"""`sealmark init`."""

from pathlib import Path

import click

from sealmark.core.catalog import Catalog
from sealmark.core.cli.terminal import terminal
from sealmark.core.presets import DEFAULT_MODEL, DEFAULT_SCHEME, compose
from sealmark.core.stack import Workshop
from sealmark.plugins.calibrate.command import SHORT_COUNT, run_calibration
from sealmark.registry.store import Store


@click.command()
@click.option(
    "--model", metavar="NAME|HUB_ID|DIR", help=f"The image model.  [default: {DEFAULT_MODEL}]"
)
@click.option("--scheme", metavar="NAME", help=f"The watermark.  [default: {DEFAULT_SCHEME}]")
@click.option(
    "--profile",
    "file",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A TOML profile, whole or in part.",
)
@click.option(
    "--set", "settings", multiple=True, metavar="TABLE.KEY=VALUE", help="One setting; repeatable."
)
@click.option(
    "--prompts",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Prompts for the short calibration that an embedder without thresholds gets.",
)
@click.pass_obj
def init(
    catalog: Catalog,
    model: str | None,
    scheme: str | None,
    file: Path | None,
    settings: tuple[str, ...],
    prompts: Path | None,
) -> None:
    """Make a random key and its profile in SEALMARK_HOME. An existing key is never replaced."""
    store, workshop = Store(None, catalog), Workshop(catalog)
    store.require_empty()
    with terminal() as out:
        with out.progress("Checking the profile"):
            profile = compose(workshop, model, scheme, file, settings)
        if not profile.calibration and "calibration" in workshop.factory(profile, "detector").needs:
            out.note("This embedder has no thresholds on this model, so it is calibrated first.")
            profile = run_calibration(out, workshop, profile, prompts, SHORT_COUNT)
        stack = workshop.assemble(profile)
        key_id = store.create(stack)
        out.say("Made key ", (key_id, "bold"), f" for {profile.model}, scheme {profile.scheme}.")
        out.say(f"Profile: {store.profile_path(key_id)}")
        out.say(f"Back up {store.path} and keep it private: its key both verifies and seals.")
        if profile.calibration and not profile.calibration.fitted:
            out.say("Its thresholds are uncalibrated; `sealmark calibrate` fits them to the model.")
        for option in stack.unpinned():
            out.note(
                ("Warning: ", "yellow"),
                f"{option} = {profile.shaping()[option]!r} is out of reach. It will be pinned at "
                "first use; until then you can change it in the profile.",
            )
