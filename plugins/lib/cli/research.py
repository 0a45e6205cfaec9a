"""What research commands share: the profile and prompts that they work on. They need no key."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from sealmark.core.catalog import Catalog
from sealmark.core.errors import ProfileError, RequestError
from sealmark.core.io.text import read_prompts
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.presets import find_preset
from sealmark.core.profiles.profile import Profile
from sealmark.core.profiles.stack import Stack, StackBuilder
from sealmark.core.sealing.requests import checked_prompt
from sealmark.plugins.lib.cli.options import PATH, Command, hardware_options
from sealmark.plugins.lib.cli.session import default_store

_OPTIONS = (
    click.option("--model", metavar="NAME|HUB_ID|DIR", help="[default: your active key's]"),
    click.option("--profile", "file", type=PATH, metavar="FILE", help="A TOML profile, or part."),
    click.option(
        "--prompts", type=PATH, metavar="FILE", help="One a line.  [default: the model's examples]"
    ),
    click.option(
        "--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True, metavar="N"
    ),
)


def research_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return hardware_options(command)


def chosen_stack(
    builder: StackBuilder, model: str | None, file: Path | None, scheme: str = ""
) -> Stack:
    """The stack that the options name. Without a model, it starts from the active key's profile."""
    store, current = default_store(builder.catalog), None
    if model is None and store.exists:
        keyring = store.keyring()
        current = Profile.read(store.profile_path((keyring.active or keyring.keys[-1]).id))
    profile = compose(builder, model, scheme or None, file, current=current)
    return store.with_bundled_models(builder.assemble(profile))


def given_prompts(
    catalog: Catalog, stack: Stack, file: Path | None
) -> tuple[list[str], Sequence[str]]:
    """The user's prompts, and the model's examples. A prompted model has one or the other."""
    given = [checked_prompt(stack, prompt) for prompt in read_prompts(file)] if file else []
    examples: Sequence[str] = ()
    with suppress(ProfileError):  # a whole profile's model may be a mere label
        examples = find_preset(catalog, stack.profile.model).prompts
    if stack.generator.prompted and not (given or examples):
        raise RequestError(f"model {stack.profile.model} has no example prompts; give --prompts")
    return given, examples
