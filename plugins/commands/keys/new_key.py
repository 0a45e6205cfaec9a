"""What `init` and `keys rotate` share: the options that describe a new key's profile."""

from pathlib import Path

import click

from sealmark.core.cli.terminal import Terminal
from sealmark.core.errors import ProfileError
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.profile import Profile
from sealmark.core.profiles.stack import Stack, StackBuilder
from sealmark.plugins.commands.keys.calibrate import SHORT_COUNT, run_calibration
from sealmark.plugins.lib.calibration.procedure import takes_calibration, takes_region
from sealmark.plugins.lib.cli.options import PATH, Command
from sealmark.plugins.lib.cli.session import start_log
from sealmark.registry.store import Store

_OPTIONS = (
    click.option("--model", metavar="NAME|HUB_ID|DIR", help="The image model; at first sd21."),
    click.option("--scheme", metavar="NAME", help="The watermark; at first seal-inline."),
    click.option("--profile", "file", type=PATH, metavar="FILE", help="A TOML profile, or part."),
    click.option(
        "--set", "settings", multiple=True, metavar="TABLE.KEY=VALUE", help="A setting; repeatable."
    ),
    click.option(
        "--prompts",
        type=PATH,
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
    builder = StackBuilder(store.catalog)
    with out.progress("Checking the profile"):
        profile = compose(builder, model, scheme, file, settings, current)
    store.with_bundled_models(builder.assemble(profile))
    if not profile.calibration and takes_calibration(builder, profile):
        out.note("This embedder has no thresholds on this model, so it is calibrated first.")
        profile = run_calibration(out, builder, profile, prompts, SHORT_COUNT)
    elif (
        (limits := profile.calibration)
        and takes_region(profile)
        and not (limits.fitted or limits.region)
    ):
        raise ProfileError(
            "without a region threshold no paste would be seen; set calibration.region too, "
            "or set no thresholds and have them fitted"
        )
    if audit is not None:
        start_log(out, store, audit or None)
    return builder.assemble(profile)


def describe(out: Terminal, store: Store, key_id: str, stack: Stack) -> None:
    profile = stack.profile
    out.say("Made key ", (key_id, "bold"), f" for {profile.model}, scheme {profile.scheme}.")
    out.say(f"Profile: {store.profile_path(key_id)}")
    out.say("Back it up with `sealmark backup FILE`, and keep it private: it verifies and seals.")
    if profile.calibration and not profile.calibration.fitted:
        out.say("Some of its thresholds are uncalibrated; `sealmark calibrate` fits them.")
    if unpinned := stack.unpinned().values():
        out.say(
            f"Its first sealing will fetch and pin {' and '.join(unpinned)}. Until then, you can "
            "point the profile at a local copy."
        )
