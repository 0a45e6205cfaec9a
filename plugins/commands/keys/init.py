"""`sealmark init`."""

from typing import Any

import click

from sealmark.core.catalog import Catalog
from sealmark.core.cli.terminal import terminal
from sealmark.plugins.commands.keys.new_key import describe, prepare, profile_options
from sealmark.plugins.lib.cli.session import default_store


@click.command()
@profile_options
@click.pass_obj
def init(catalog: Catalog, /, **options: Any) -> None:
    """Make a random key and its profile in SEALMARK_HOME. An existing key is never replaced."""
    store = default_store(catalog)
    store.require_empty()
    with terminal() as out:
        stack = prepare(out, store, None, **options)
        describe(out, store, store.create(stack), stack)
