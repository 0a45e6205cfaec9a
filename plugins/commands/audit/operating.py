"""The operator's commands: starting the log, and handing out what auditors need."""

import io
from datetime import UTC, datetime
from pathlib import Path

import click

from sealmark.core.catalog import Catalog
from sealmark.core.cli.terminal import terminal
from sealmark.core.io.files import creating
from sealmark.core.io.text import read_text
from sealmark.core.labels import checked_name, require_label
from sealmark.plugins.lib.cli.options import PATH
from sealmark.plugins.lib.cli.session import default_store, export_passphrase, open_log, start_log
from sealmark.registry import vault
from sealmark.registry.audit import exports
from sealmark.registry.audit.errors import AuditError
from sealmark.registry.audit.folder import AuditFolder
from sealmark.registry.audit.notes import SigningKey
from sealmark.registry.audit.recomputing import recompute


@click.command()
@click.argument("url", required=False)
@click.option(
    "--signing-key", type=PATH, metavar="FILE", help="Carry on a log with a key from `backup-key`."
)
@click.pass_obj
def enable(catalog: Catalog, url: str | None, signing_key: Path | None) -> None:
    """Turn the log on: in a SQLite file in the home, or in the database at URL."""
    store, key = default_store(catalog), None
    with terminal() as out:
        keyring = store.keyring() if store.exists else None
        if signing_key:
            data, what = read_text(signing_key, "backup").encode(), f"backup {signing_key}"
            key = SigningKey.parse(
                vault.decrypt("signing-key", data, lambda: export_passphrase("the backup"), what)
            )
            if key is None:
                raise AuditError(f"{what} holds no signing key; get a whole copy")
        start_log(out, store, url, key)
        if keyring:
            store.record_events([*store.history.events(), *keyring.states()])


@click.command()
@click.option("--reason", metavar="TEXT", help="Why, for your auditors.")
@click.pass_obj
def disable(catalog: Catalog, reason: str | None) -> None:
    """Turn the log off, with a last entry that says so. `audit enable` continues it."""
    from sealmark.registry.audit import interruptions

    require_label(reason or "", "reason")
    with open_log(catalog) as log, terminal() as out:
        interruptions.disable(log, reason)
        out.say("The audit log is off. Verdicts and sealed images now go unrecorded.")


@click.command()
@click.argument("url", required=False)
@click.option("--reason", required=True, metavar="TEXT", help="What happened, for your auditors.")
@click.pass_obj
def resume(catalog: Catalog, url: str | None, reason: str) -> None:
    """Go on after entries were lost for good, with a signed entry that admits it.

    The log continues from what is left in its database, or in the one at URL. Try
    `sealmark restore` first.
    """
    from sealmark.registry.audit import interruptions

    store = default_store(catalog)
    with terminal() as out:
        entry = interruptions.resume(store.path, checked_name(reason, "reason"), url)
        signed = entry["signed"] or "an unknown number"
        out.say(f"The log goes on from {entry['kept']} entries, where {signed} had been signed.")
        out.say(f"Its public key is {_signing_key(catalog).public}")
        out.say("Tell your auditors: later checkpoints and receipts of the old log won't fit it.")
        store.record_events(store.history.events())


@click.command()
@click.pass_obj
def public_key(catalog: Catalog) -> None:
    """Print the key with which anyone can check checkpoints, exports and receipts."""
    click.echo(_signing_key(catalog).public)


@click.command()
@click.argument("file", type=PATH)
@click.pass_obj
def backup_key(catalog: Catalog, file: Path) -> None:
    """Write the log's signing key to a new file, encrypted with a passphrase."""
    key = _signing_key(catalog)
    sealed = vault.encrypt("signing-key", key.reveal(), export_passphrase("the backup", new=True))
    with creating(file) as target, terminal() as out:
        target.write(sealed)
        out.say(f"Wrote {file}. Restore it with `sealmark audit enable --signing-key`.")


@click.command()
@click.pass_obj
def checkpoint(catalog: Catalog) -> None:
    """Print the latest signed checkpoint. Kept elsewhere, it exposes any later rewrite."""
    with open_log(catalog) as log:
        click.echo(log.head().note.encode(), nl=False)


@click.command()
@click.argument("file", type=PATH)
@click.pass_obj
def export(catalog: Catalog, file: Path) -> None:
    """Write the whole log to a new file: CSV if it is named .csv, otherwise JSON Lines.

    Only JSON Lines can be checked by `audit verify --export`.
    """
    from sealmark.registry.audit.reading import records

    start = exports.csv_writer if file.suffix.lower() == ".csv" else exports.jsonl_writer
    with open_log(catalog) as log, terminal() as out:
        head = log.head()
        with creating(file) as raw, out.progress("Exporting", head.size) as advance:
            text = io.TextIOWrapper(raw, "utf-8", newline="")
            write = start(text, head)
            # Recomputed on the way, so that no edited entry goes out under a good checkpoint.
            recompute(records(log, head.size), head, {}, lambda record: (write(record), advance()))
            text.detach()
        out.say(f"Wrote {head.size} entries to {file}.")


@click.command()
@click.argument("name")
@click.pass_obj
def erase_owner(catalog: Catalog, name: str) -> None:
    """Forget for good which images were made for an owner. Their records stay, without a name."""
    from sealmark.registry.records.owners import erase

    with open_log(catalog) as log, terminal() as out:
        count = erase(log, checked_name(name, "owner"), datetime.now(UTC))
        out.say(f"Erased the owner of {count} record{'s' * (count != 1)}. Backups still name them.")


def _signing_key(catalog: Catalog) -> SigningKey:
    folder = AuditFolder(default_store(catalog).path)
    folder.url()  # says so if the log is off
    return folder.signing_key()
