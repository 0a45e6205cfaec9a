"""`sealmark backup` and `sealmark restore`."""

from pathlib import Path

import click

from sealmark.core.catalog import Catalog
from sealmark.core.cli.terminal import terminal
from sealmark.plugins.lib.cli.options import PATH
from sealmark.plugins.lib.cli.session import default_store, export_passphrase
from sealmark.registry import backup as backups


@click.command()
@click.argument("file", type=PATH)
@click.pass_obj
def backup(catalog: Catalog, file: Path) -> None:
    """Write the keys, profiles, tokens, settings and audit log to one encrypted file.

    Run it again to bring that file up to date. The passphrase comes from
    SEALMARK_EXPORT_PASSPHRASE, SEALMARK_PASSPHRASE or the keyboard.
    """
    store = default_store(catalog)
    with terminal() as out:
        store.keyring()
        passphrase = export_passphrase("the backup", new=True)
        with out.progress("Backing up"):
            backups.back_up(store, file, passphrase)
        out.say(f"Wrote {file}. Keep it on another machine, and its passphrase elsewhere.")


@click.command()
@click.argument("file", type=PATH)
@click.option(
    "--database", metavar="URL", help="Where the audit log goes.  [default: where it was]"
)
@click.pass_obj
def restore(catalog: Catalog, file: Path, database: str | None) -> None:
    """Put back from a backup whatever this home lacks, or has damaged.

    Nothing newer is undone: no key is lost, and no revocation or log entry.
    """
    store = default_store(catalog)
    with terminal() as out:
        restored = backups.restore(store, file, lambda: export_passphrase("the backup"), database)
        count = len(restored.files)
        out.say(
            f"Put back {count} file{'s' * (count != 1)} as of {restored.made:%Y-%m-%d %H:%M} UTC."
        )
        if restored.keyring:
            out.say(f"The keyring has {restored.keyring}; `sealmark keys encrypt` changes that.")
        if restored.log:
            out.say(restored.log)
        if "tokens.json" in restored.files:
            out.say("A token that was revoked since then works again; see `sealmark tokens list`.")
        if "c2pa.json" in restored.files:
            out.say(
                "C2PA's certificate and key are no part of a backup, and must be where they were."
            )
