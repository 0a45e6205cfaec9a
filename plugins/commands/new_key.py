"""What `init` and `keys rotate` share: the options that describe a new key's profile."""

from pathlib import Path

import click

from sealmark.core.cli.terminal import Terminal
from sealmark.core.errors import ProfileError
from sealmark.core.pins import Pin
from sealmark.core.presets import DEFAULT_MODEL, DEFAULT_SCHEME, compose
from sealmark.core.profile import Profile
from sealmark.core.stack import Stack, Workshop
from sealmark.plugins.calibrate.command import SHORT_COUNT, run_calibration
from sealmark.plugins.calibrate.procedure import takes_calibration
from sealmark.plugins.commands.hardware import Command
from sealmark.registry.store import Store

_PATH = click.Path(path_type=Path)
_OPTIONS = (
    click.option(
        "--model", metavar="NAME|HUB_ID|DIR", help=f"The image model; at first {DEFAULT_MODEL}."
    ),
    click.option("--scheme", metavar="NAME", help=f"The watermark; at first {DEFAULT_SCHEME}."),
    click.option("--profile", "file", type=_PATH, metavar="FILE", help="A TOML profile, or part."),
    click.option(
        "--set", "settings", multiple=True, metavar="TABLE.KEY=VALUE", help="A setting; repeatable."
    ),
    click.option(
        "--prompts",
        type=_PATH,
        metavar="FILE",
        help="Prompts for the short calibration that an embedder without thresholds gets.",
    ),
    click.option(
        "--audit",
        is_flag=False,
        flag_value="",
        metavar="[URL]",
        help="Keep a signed log of decisions: in the home, or in the database at URL.",
    ),
)


def profile_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def prepare(
    out: Terminal,
    store: Store,
    current: Profile | None,
    *,
    model: str | None,
    scheme: str | None,
    file: Path | None,
    settings: tuple[str, ...],
    prompts: Path | None,
    audit: str | None,
) -> Stack:
    """The new key's stack, calibrated if need be. Starts the log first, to hear of the key."""
    workshop = Workshop(store.catalog)
    with out.progress("Checking the profile"):
        profile = compose(workshop, model, scheme, file, settings, current)
    store.with_bundled_models(workshop.assemble(profile))
    if not profile.calibration and takes_calibration(workshop, profile):
        out.note("This embedder has no thresholds on this model, so it is calibrated first.")
        profile = run_calibration(out, workshop, profile, prompts, SHORT_COUNT)
    elif (limits := profile.calibration) and not limits.fitted and limits.region is None:
        raise ProfileError(
            "without a region threshold no paste would be seen; set calibration.region too, "
            "or set no thresholds and have them fitted"
        )
    if audit is not None:
        from sealmark.plugins.audit.operating import start_log

        start_log(out, store, audit or None)
    return workshop.assemble(profile)


def describe(out: Terminal, store: Store, key_id: str, stack: Stack) -> None:
    profile = stack.profile
    out.say("Made key ", (key_id, "bold"), f" for {profile.model}, scheme {profile.scheme}.")
    out.say(f"Profile: {store.profile_path(key_id)}")
    out.say("Back it up with `sealmark keys export`, and keep it private: it verifies and seals.")
    if profile.calibration and not profile.calibration.fitted:
        out.say("Some of its thresholds are uncalibrated; `sealmark calibrate` fits them.")
    if unpinned := [
        reference for _, _, reference in stack.models() if not Pin.parse(reference).revision
    ]:
        out.say(
            f"Its first sealing will fetch and pin {' and '.join(unpinned)}. Until then, you can "
            "point the profile at a local copy."
        )
