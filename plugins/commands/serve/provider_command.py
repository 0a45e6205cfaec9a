"""`sealmark provider`."""

import click

from sealmark.core.catalog import Catalog
from sealmark.core.cli.terminal import terminal
from sealmark.plugins.lib.cli.session import default_store
from sealmark.registry.provider import read_provider, write_provider


@click.command()
@click.argument("name", required=False)
@click.pass_obj
def provider(catalog: Catalog, name: str | None) -> None:
    """Set or show your name, as in "Made by NAME's AI model". The service and reports use it."""
    store = default_store(catalog)
    store.require_keyring()
    if name is not None:
        write_provider(store.path, name)
    with terminal() as out:
        if current := read_provider(store.path):
            out.say(current)
        else:
            out.note("No name is set; `sealmark provider NAME` sets one.")
