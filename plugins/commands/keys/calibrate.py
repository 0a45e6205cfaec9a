"""`sealmark calibrate`."""

import secrets
from collections.abc import Sequence
from pathlib import Path

import click

from sealmark.core.catalog import Catalog
from sealmark.core.cli.terminal import Terminal, terminal
from sealmark.core.io.text import read_prompts
from sealmark.core.profiles.presets import find_preset
from sealmark.core.profiles.profile import Profile
from sealmark.core.profiles.stack import StackBuilder
from sealmark.core.roles import Locator, Steerable
from sealmark.plugins.lib.calibration.procedure import calibrate as run_procedure
from sealmark.plugins.lib.calibration.reader import USEFUL_Z
from sealmark.plugins.lib.cli.options import PATH, hardware_options
from sealmark.plugins.lib.cli.session import default_store

SHORT_COUNT = 24


@click.command()
@click.option(
    "--prompts",
    type=PATH,
    metavar="FILE",
    help="Prompts like those you will seal, one a line.  [default: the model's examples]",
)
@click.option(
    "-n",
    "count",
    type=click.IntRange(16, 10_000),
    default=96,
    show_default=True,
    metavar="COUNT",
    help="Images to seal: half to fit on, half to test on.",
)
@click.option(
    "--seed", type=click.IntRange(0), metavar="N", help="Repeat a run.  [default: random]"
)
@click.option("--keep-centre", is_flag=True, help="Fit only the thresholds, and keep the key.")
@click.option("--new-reader", is_flag=True, help="Fit a reader even if the profile has one.")
@hardware_options
@click.pass_obj
def calibrate(
    catalog: Catalog,
    /,
    prompts: Path | None,
    count: int,
    seed: int | None,
    keep_centre: bool,
    new_reader: bool,
    **hardware: str | None,
) -> None:
    """Generate, wear and forge images; fit the centre and thresholds; print the error rates.

    A model with no reader gets one. A new centre starts a new key; images sealed with the old one
    keep verifying.
    """
    store = default_store(catalog)
    with terminal() as out:
        home = store.open(**hardware)
        key = home.keys.load_active()
        old, detector = key.stack.profile, key.stack.detector
        # The other schemes stay as their papers have them.
        new_reader |= (
            isinstance(detector, Steerable | Locator) and not key.stack.inverters[0].reads_pixels
        )
        new = run_calibration(out, home.builder, old, prompts, count, seed, keep_centre, new_reader)
        if new.calibration and new.frozen_settings() == old.frozen_settings():
            store.update_profile(key.key_id, home.builder, new)
            out.say(f"Saved the thresholds in {store.profile_path(key.key_id)}.")
        else:
            key_id = store.rotate(home.builder.assemble(new))
            out.say("The new centre starts key ", (key_id, "bold"), ". Old images keep verifying.")
            out.say("Run `sealmark backup`, and import the key wherever you verify.")


def run_calibration(
    out: Terminal,
    builder: StackBuilder,
    profile: Profile,
    file: Path | None,
    count: int,
    seed: int | None = None,
    keep_centre: bool = False,
    new_reader: bool = False,
) -> Profile:
    """Calibrate with a progress bar, and print what came of it."""
    prompts: Sequence[str] = ()
    if file:
        prompts = read_prompts(file)
    elif builder.assemble(profile).generator.prompted:
        prompts = find_preset(builder.catalog, profile.model).prompts
    seed = secrets.randbits(32) if seed is None else seed
    with out.progress("Calibrating", 2 * count) as advance:
        result = run_procedure(
            builder, profile, prompts, count, seed, keep_centre, advance, new_reader
        )
    out.say(f"Calibrated on {profile.model} with {count} sealed images, seed {seed}.")
    if result.reader:
        outcome = "so it now comes first"
        if result.reader.z < USEFUL_Z:
            outcome = f"which is under the {USEFUL_Z:g} that sealing needs, so it is not used"
        out.say(f"Reader: it finds the noise at a z of {result.reader.z:.0f}, {outcome}.")
    if (limits := result.profile.calibration) and limits.accept:
        fails = "" if result.profile.layout else f", fails from {limits.reject:g}"
        out.say(f"Content: passes up to {limits.accept:g} degrees{fails}.")
    if limits and limits.region:
        out.say(f"Region: tampered from a score of {limits.region:g}.")
    out.say(("Errors on images that the fit did not see, with 95% intervals:", "bold"))
    for name, rate in result.errors.items():
        out.say(f"  {name:<42}{rate}")
    return result.profile
