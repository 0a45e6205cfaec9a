"""How commands get at the home: like a program, except that a person can be asked."""

import os
import sys
from functools import cache

import click

from sealmark.core.catalog import Catalog
from sealmark.core.errors import KeyringError
from sealmark.registry.store import Store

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
