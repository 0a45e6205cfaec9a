"""What the auditor's commands share: their options, and how they say that a check failed."""

import os
from pathlib import Path

import click

from sealmark.core.cli.shell import EXIT_CHECK_FAILED
from sealmark.core.cli.terminal import Terminal
from sealmark.core.io.text import read_text
from sealmark.registry.audit.notes import PublicKey

KEY_HELP = "What `audit public-key` prints, or a file that holds it."
OK = "OK  ", "bold green"
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line.")


def failed(out: Terminal, reason: str, as_json: bool = False, **facts: object) -> int:
    if as_json:
        out.json({"ok": False, "error": reason} | facts)
    else:
        out.say(("FAILED  ", "bold red"), f"{reason[:1].upper()}{reason[1:]}.")
    return EXIT_CHECK_FAILED


def read_public_key(given: str) -> PublicKey:
    spelt_out = (not given or "+" in given) and not os.path.isfile(given)  # noqa: PTH113 (may be too long)
    return PublicKey.parse(given if spelt_out else read_text(Path(given), "public key"))
