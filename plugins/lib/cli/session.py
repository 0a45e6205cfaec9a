"""How commands get at the home and its log: like a program, except that a person can be asked."""

import os
import sys
from contextlib import AbstractContextManager, closing
from functools import cache
from typing import TYPE_CHECKING

import click

from sealmark.core.catalog import Catalog
from sealmark.core.cli.terminal import Terminal
from sealmark.core.errors import KeyringError
from sealmark.registry.store import Store

if TYPE_CHECKING:  # SQLAlchemy is imported only where the log is used
    from sealmark.registry.audit.log import AuditLog
    from sealmark.registry.audit.notes import SigningKey

KEYRING_VARIABLE = "SEALMARK_PASSPHRASE"
EXPORT_VARIABLE = "SEALMARK_EXPORT_PASSPHRASE"


def ask_passphrase(what: str, *variables: str, new: bool = False) -> str:
    """From the first variable that is set, or the keyboard. Never an argument, which `ps` shows."""
    for variable in variables:
        if passphrase := os.environ.get(variable):
            return passphrase
    if not sys.stdin.isatty():
        raise KeyringError(f"{what} needs a passphrase; set {variables[0]}")
    prompt = f"{'New passphrase' if new else 'Passphrase'} for {what}"
    return str(click.prompt(prompt, hide_input=True, confirmation_prompt=new, err=True))


def export_passphrase(what: str, new: bool = False) -> str:
    return ask_passphrase(what, EXPORT_VARIABLE, KEYRING_VARIABLE, new=new)


def default_store(catalog: Catalog) -> Store:
    return Store(None, catalog, cache(lambda: ask_passphrase("the keyring", KEYRING_VARIABLE)))


def open_log(catalog: Catalog) -> AbstractContextManager["AuditLog"]:
    from sealmark.registry.audit.log import AuditLog

    return closing(AuditLog.open(default_store(catalog).path))


def start_log(
    out: Terminal, store: Store, url: str | None, key: "SigningKey | None" = None
) -> None:
    from sealmark.registry.audit.log import AuditLog

    with closing(AuditLog.enable(store.path, url, key)) as log:
        out.say(f"The audit log is on, in {log.database.file or log.database.name}.")
        out.say(f"Its public key is {log.public_key}")
        out.say("Back up its signing key with `sealmark audit backup-key`: exports leave it out.")
