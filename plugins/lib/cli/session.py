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
from sealmark.registry.vault import KEYRING_VARIABLES

if TYPE_CHECKING:  # SQLAlchemy is imported only where the log is used
    from sealmark.registry.audit.log import AuditLog
    from sealmark.registry.audit.notes import SigningKey

KEYRING_VARIABLE, EXPORT_VARIABLE = KEYRING_VARIABLES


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
    return Store(None, catalog, cache(lambda: ask_passphrase("the keyring", *KEYRING_VARIABLES)))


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
        if key:
            out.say(
                f"It goes on from {log.head().size} entries. If it ever had more, that is a fork."
            )
        out.say("`sealmark backup` saves it, with its signing key.")
