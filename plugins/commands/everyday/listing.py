"""`sealmark plugins`."""

import click

from sealmark.core.catalog import ROLES, Catalog
from sealmark.core.cli.terminal import terminal
from sealmark.core.profiles.factories import Factory


@click.command()
@click.pass_obj
def plugins(catalog: Catalog) -> None:
    """List every model, scheme, role, attack and command that is installed, with their options."""
    width = 2 + max(
        len(name) for registrations in catalog.registrations.values() for name in registrations
    )
    with terminal() as out:
        for kind, registrations in catalog.registrations.items():
            out.say((f"{kind.capitalize()}s", "bold"))
            for name, registration in sorted(registrations.items()):
                outside = not registration.plugin.startswith("sealmark.")
                source = f" (from {registration.plugin})" if outside else ""
                out.say((f"  {name:<{width}}", "cyan"), registration.summary, (source, "dim"))
                if kind in (*ROLES, "attack") and (options := Factory(registration).options):
                    out.say((f"  {'':<{width}}options: {', '.join(options)}", "dim"))
