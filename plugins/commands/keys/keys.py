"""`sealmark keys`."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import click

from sealmark.core.catalog import Catalog
from sealmark.core.cli.terminal import terminal
from sealmark.core.profiles.profile import Profile
from sealmark.core.profiles.stack import StackBuilder
from sealmark.plugins.commands.keys.new_key import describe, prepare, profile_options
from sealmark.plugins.lib.calibration.reader import with_shipped_reader
from sealmark.plugins.lib.cli import session
from sealmark.plugins.lib.cli.options import PATH
from sealmark.plugins.lib.cli.session import default_store
from sealmark.registry.audit.folder import AuditFolder
from sealmark.registry.transfer import export_keys, import_keys

_FILE = click.argument("file", type=PATH)
_STYLES = {"active": "bold green", "revoked": "bold red", "staged": "yellow"}


@click.group()
def keys() -> None:
    """Manage keys. Every key verifies; only the active one seals."""


@keys.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a key.")
@click.pass_obj
def list_keys(catalog: Catalog, as_json: bool) -> None:
    """Show each key's id, state, date, model and scheme."""
    store = default_store(catalog)
    with terminal() as out:
        store.hear_of_revocations()
        for key_id in store.lost_keys(keyring := store.keyring()):
            out.note(("Warning: ", "yellow"), f"the keyring has lost key {key_id}; restore it.")
        for entry in keyring.keys:
            profile = Profile.read(store.profile_path(entry.id))
            if as_json:
                facts = {"key_id": entry.id, "state": entry.state}
                facts |= {"created": entry.created.isoformat()}
                out.json(facts | {"model": profile.model, "scheme": profile.scheme})
            else:
                state = f"  {entry.state:<9}", _STYLES.get(entry.state, "")
                out.say(
                    entry.id, state, f"{entry.created:%Y-%m-%d}  {profile.model}, {profile.scheme}"
                )


@keys.command()
@profile_options
@click.option("--stage", is_flag=True, help="Don't seal with it until `keys activate`.")
@click.pass_obj
def rotate(catalog: Catalog, /, stage: bool, **options: Any) -> None:
    """Make a new key. It keeps the present profile, except as the options say.

    Images sealed with the old keys keep verifying.
    """
    store = default_store(catalog)
    with terminal() as out:
        keyring = store.keyring()
        current = Profile.read(store.profile_path((keyring.active or keyring.keys[-1]).id))
        stack = prepare(out, store, current, **options)
        key_id = store.rotate(stack, stage)
        describe(out, store, key_id, stack)
        if stage:
            out.say(f"Import it wherever you verify, then run: sealmark keys activate {key_id[:8]}")


@keys.command()
@click.argument("key_id", metavar="ID")
@click.pass_obj
def activate(catalog: Catalog, key_id: str) -> None:
    """Seal with a staged key from now on."""
    with terminal() as out:
        out.say(f"Key {default_store(catalog).activate(key_id).id} now seals.")


@keys.command()
@click.argument("key_id", metavar="ID")
@click.pass_obj
def revoke(catalog: Catalog, key_id: str) -> None:
    """Mark a key as leaked, for good: its images will read `revoked`."""
    with terminal() as out:
        store = default_store(catalog)
        out.say(f"Revoked key {store.revoke(key_id)}.")
        out.say("Hosts that share this audit log follow at once. Export and import to tell others.")
        if store.keyring().active is None:
            out.say("No key is active; run `sealmark keys rotate` to seal again.")


@keys.command("add-reader")
@click.pass_obj
def add_reader(catalog: Catalog) -> None:
    """Give each key that lacks one its model's reader, which verifies without the generator.

    The key also gets the region threshold that suits the reader. Its images keep verifying.
    """
    store, builder = default_store(catalog), StackBuilder(catalog)
    with terminal() as out:
        for entry in store.keyring().keys:
            stack = store.stack(entry, builder)
            if stack.inverters[0].reads_pixels:
                outcome = "already has a reader"
            elif profile := with_shipped_reader(builder, stack):
                store.update_profile(entry.id, builder, profile)
                outcome = f"now has the reader {profile.inverter[0]['weights']}"
                old, new = (
                    getattr(p.calibration, "region", None) for p in (stack.profile, profile)
                )
                if old != new:
                    outcome += f", and a region threshold of {new} in place of {old}"
            else:
                outcome = "is unchanged: no shipped reader suits its model and scheme"
            out.say(f"Key {entry.id} {outcome}.")


@keys.command()
@_FILE
@click.option("--with-models", is_flag=True, help="Bundle the weights, to verify without a hub.")
@click.pass_obj
def export(catalog: Catalog, file: Path, with_models: bool) -> None:
    """Write every key to a new file, encrypted with a passphrase.

    The passphrase comes from SEALMARK_EXPORT_PASSPHRASE, SEALMARK_PASSPHRASE or the keyboard.
    """
    store = default_store(catalog)
    with terminal() as out:
        store.keyring()
        passphrase = session.export_passphrase("the export", new=True)
        with out.progress("Exporting"):
            count = len(export_keys(store, file, passphrase, with_models).keys)
        out.say(f"Wrote {count} key{'s' * (count != 1)}{' and models' * with_models} to {file}.")


@keys.command("import")
@_FILE
@click.option("--plain", is_flag=True, help="Give a new home's keyring no passphrase.")
@click.pass_obj
def import_(catalog: Catalog, file: Path, plain: bool) -> None:
    """Merge an export into this home. No key is lost, and no revocation is undone.

    A new home's keyring is encrypted, with SEALMARK_PASSPHRASE or else the export's passphrase.
    """
    store, passphrase = (
        default_store(catalog),
        cache(lambda: session.export_passphrase("the export")),
    )

    def new_passphrase() -> str | None:
        return None if plain else os.environ.get(session.KEYRING_VARIABLE) or passphrase()

    with terminal() as out:
        result = import_keys(store, file, passphrase, new_passphrase)
        before = {entry.id: entry.state for entry in result.before.keys}
        for entry in result.after.keys:
            was = before.get(entry.id)
            change = "new" if was is None else "unchanged" if was == entry.state else f"was {was}"
            out.say(entry.id, (f"  {entry.state:<9}", _STYLES.get(entry.state, "")), change)
        if result.after.active is None:
            out.say(
                "No key is active here, so this home only verifies; "
                "`sealmark keys activate ID` changes that."
            )
        if not result.before.keys and store.encrypted:
            out.say("The keyring is encrypted. Commands ask for SEALMARK_PASSPHRASE.")
        if not AuditFolder(store.path).enabled:
            out.say(("The audit log is off here", "yellow"), ", so nothing will be recorded.")
        if not result.before.keys:
            out.say(
                "An export holds only keys. To bring the log, tokens and C2PA signing too, "
                "use `sealmark backup` and `sealmark restore`."
            )
        if result.models:
            out.say(f"The home holds {result.models} bundled models, in {store.path / 'models'}.")


@keys.command()
@click.pass_obj
def encrypt(catalog: Catalog) -> None:
    """Encrypt the keyring, or change its passphrase.

    The new passphrase comes from SEALMARK_NEW_PASSPHRASE or the keyboard. Commands then need it in
    SEALMARK_PASSPHRASE, or ask for it.
    """
    store = default_store(catalog)
    with terminal() as out:
        store.keyring()
        variables = ["SEALMARK_NEW_PASSPHRASE", *[session.KEYRING_VARIABLE] * (not store.encrypted)]
        store.set_passphrase(session.ask_passphrase("the keyring", *variables, new=True))
        out.say("The keyring is encrypted. Without the passphrase, its keys are lost.")


@keys.command()
@click.pass_obj
def decrypt(catalog: Catalog) -> None:
    """Store the keyring without a passphrase again."""
    store = default_store(catalog)
    with terminal() as out:
        store.keyring()
        store.set_passphrase(None)
        out.say("The keyring has no passphrase. Only its owner can read it.")
