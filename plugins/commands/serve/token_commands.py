"""`sealmark tokens`."""

import click

from sealmark.core.catalog import Catalog
from sealmark.core.cli.terminal import terminal
from sealmark.plugins.commands.serve.tokens import Tokens
from sealmark.plugins.lib.cli.session import default_store


@click.group()
def tokens() -> None:
    """Bearer tokens for `sealmark serve`. A running service follows each change at once."""


@tokens.command()
@click.argument("name")
@click.option(
    "--details",
    is_flag=True,
    help="Also show owners, and the scores and maps with which a forger can tune an attack.",
)
@click.pass_obj
def add(catalog: Catalog, name: str, details: bool) -> None:
    """Print a new token. NAME is its holder's, and goes into the audit log."""
    click.echo(Tokens(default_store(catalog).path).add(name, details))
    click.echo("Only its hash is kept, so it can't be shown again.", err=True)


@tokens.command("list")
@click.pass_obj
def list_tokens(catalog: Catalog) -> None:
    """List who has a token."""
    with terminal() as out:
        for token in (held := Tokens(default_store(catalog).path).all()):
            sees = "details " if token.details else "verdicts"
            out.say(f"{token.created:%Y-%m-%d}  {sees}  ", (token.name, "bold"))
        if not held:
            out.note("There are no tokens; `sealmark tokens add NAME` makes one.")


@tokens.command()
@click.argument("name")
@click.pass_obj
def revoke(catalog: Catalog, name: str) -> None:
    """Withdraw a token."""
    Tokens(default_store(catalog).path).revoke(name)
    with terminal() as out:
        out.say(f"Revoked the token of {name}.")
