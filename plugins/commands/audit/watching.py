"""`sealmark audit watch`."""

import json
import os
import time
from datetime import UTC, datetime
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, urlopen

import click

from sealmark.core.cli.terminal import terminal
from sealmark.core.errors import RequestError, first_line
from sealmark.core.io.files import prepare_folder, replace_file, write_new
from sealmark.plugins.commands.audit.outcomes import (
    KEY_HELP,
    OK,
    failed,
    json_option,
    read_public_key,
)
from sealmark.plugins.lib.cli.options import PATH
from sealmark.registry.audit import merkle
from sealmark.registry.audit.entries import timestamp
from sealmark.registry.audit.errors import AuditError, Contradiction
from sealmark.registry.audit.notes import Checkpoint, PublicKey, from_base64
from sealmark.registry.audit.receipts import read_signed

_MOST_BYTES = 2**16
_TIMEOUT_SECONDS = 30
_PATIENCE_SECONDS = 24 * 3600


@click.command()
@click.argument("url")
@click.option("--public-key", required=True, metavar="KEY", help=KEY_HELP)
@click.option(
    "--state", required=True, type=PATH, metavar="FILE", help="Holds the last checkpoint."
)
@click.option("--once", is_flag=True, help="Check once, as from cron.")
@click.option(
    "--interval",
    type=click.FloatRange(0.1, 86_400),
    default=300,
    show_default=True,
    metavar="SECONDS",
)
@json_option
def watch(
    url: str, public_key: str, state: Path, once: bool, interval: float, as_json: bool
) -> int:
    """Follow the log of the service at URL. Exits with 1 on a fork or a rollback.

    It exits with 2 if the service gives no answer for a day, or with --once, at once. A service
    that is not public needs a token, in SEALMARK_TOKEN.
    """
    if not url.lower().startswith(("http://", "https://")):
        raise RequestError(f"{url!r} is no service's URL; write it like https://check.example.org")
    key, answered = read_public_key(public_key), time.monotonic()
    last = _stored(state, key)
    prepare_folder(state.parent)
    with terminal() as out:
        while True:
            now = timestamp(datetime.now(UTC))
            try:
                head = _next_checkpoint(url.rstrip("/"), key, last, state)
            except Contradiction as error:
                return failed(out, str(error), as_json, time=now)
            except AuditError as error:
                if once or time.monotonic() - answered > _PATIENCE_SECONDS:
                    raise
                out.note(("Warning: ", "yellow"), f"{now}: {error}.")
            else:
                replace_file(state, head.note.encode())
                if as_json:
                    out.json(
                        {
                            "ok": True,
                            "time": now,
                            "entries": head.size,
                            "before": last and last.size,
                        }
                    )
                elif once or head != last:
                    since = f"continues the {last.size} seen before" if last else "is now watched"
                    out.say(OK, f"{now}: the log has {head.size} entries, and {since}.")
                last, answered = head, time.monotonic()
            if once:
                return 0
            time.sleep(interval)


def _stored(state: Path, key: PublicKey) -> Checkpoint | None:
    try:
        return key.open(read_signed(state, "state"), str(state)) if state.exists() else None
    except Contradiction as error:
        raise RequestError(
            f"{error}; give this log's key, or put back its last checkpoint"
        ) from None


def _next_checkpoint(url: str, key: PublicKey, last: Checkpoint | None, state: Path) -> Checkpoint:
    note = _get(f"{url}/v1/log/checkpoint")
    head = key.open(note, "the service's checkpoint")
    if last is None or not last.size or head == last:
        return head
    if head.size > last.size:
        answer = _get(f"{url}/v1/log/consistency?old={last.size}&new={head.size}")
        try:
            proof = [from_base64(text) for text in json.loads(answer)["proof"]]
        except (ValueError, LookupError, TypeError):
            proof = []
        if merkle.proves_consistency(last.size, head.size, last.root, head.root, proof):
            return head
    evidence = write_new(state.parent, f"{state.name}.conflict", ".txt", note.encode())
    fault = "was rolled back" if head.size < last.size else "has forked"
    raise Contradiction(
        f"the log {fault}: its {head.size} entries don't continue the {last.size} seen before. "
        f"Both checkpoints are signed, so keep {state} and {evidence} as evidence"
    )


def _get(url: str) -> str:
    try:
        request = Request(url)
        if token := os.environ.get("SEALMARK_TOKEN", "").strip():
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        with urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            return str(response.read(_MOST_BYTES).decode(errors="replace"))
    except (OSError, HTTPException, ValueError) as error:
        is_refused = getattr(error, "code", None) == 401
        remedy = "set SEALMARK_TOKEN" if is_refused else "check the URL, or ask the operator"
        raise AuditError(f"{url} gave no answer ({first_line(error)}); {remedy}") from None
