"""`sealmark audit`. Its commands import the database's modules only if they need them."""

import click

from sealmark.plugins.commands.audit import (
    checking,
    listing,
    operating,
    receipts,
    replaying,
    watching,
)


@click.group()
def audit() -> None:
    """Keep a signed, append-only log of decisions, and check one."""


for _command in (
    operating.enable,
    operating.disable,
    operating.resume,
    operating.public_key,
    operating.checkpoint,
    operating.backup_key,
    operating.export,
    operating.erase_owner,
    listing.list_entries,
    checking.verify,
    receipts.check_receipt,
    watching.watch,
    replaying.replay,
):
    audit.add_command(_command)
