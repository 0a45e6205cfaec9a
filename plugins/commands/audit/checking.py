"""The auditor's commands. With a public key, neither needs a home, a database or a model."""

import os
from collections.abc import Iterable
from pathlib import Path

import click

from sealmark.core.catalog import Catalog
from sealmark.core.cli.shell import EXIT_CHECK_FAILED
from sealmark.core.cli.terminal import Terminal, terminal
from sealmark.core.errors import RequestError
from sealmark.core.io.images import digests
from sealmark.core.io.text import read_text
from sealmark.plugins.lib.cli.options import PATH
from sealmark.plugins.lib.cli.session import open_log
from sealmark.registry.audit import entries, receipts
from sealmark.registry.audit.errors import Contradiction
from sealmark.registry.audit.exports import read_export
from sealmark.registry.audit.notes import Checkpoint, PublicKey
from sealmark.registry.audit.recomputing import Record, recompute

_KEY_HELP = "What `audit public-key` prints, or a file that holds it."


@click.command()
@click.option(
    "--checkpoint",
    "kept",
    type=PATH,
    multiple=True,
    metavar="FILE",
    help="An earlier checkpoint that the log must continue; repeatable.",
)
@click.option("--export", type=PATH, metavar="FILE", help="Check this export, not the database.")
@click.option("--public-key", metavar="KEY", help=_KEY_HELP)
@click.pass_obj
def verify(
    catalog: Catalog, kept: tuple[Path, ...], export: Path | None, public_key: str | None
) -> int:
    """Recompute the whole tree, and name the first bad entry. Exits with 1 if there is one."""
    key = None if public_key is None else _public_key(public_key)
    notes = {str(path): receipts.read_signed(path, "checkpoint") for path in kept}
    with terminal() as out:
        try:
            if export:
                if key is None:
                    raise RequestError("an export proves nothing by itself; give --public-key too")
                with read_export(export, key) as (head, records):
                    _recompute(out, records, head, {n: key.open(t, n) for n, t in notes.items()})
            else:
                from sealmark.registry.audit import reading

                with open_log(catalog) as log:
                    if key not in (None, log.public_key):
                        raise Contradiction("this home's log is signed with another key")
                    earlier = {name: log.public_key.open(t, name) for name, t in notes.items()}
                    earlier["the home's checkpoint"] = log.folder.checkpoint(log.public_key)
                    head = reading.signed_head(log)
                    _recompute(out, reading.records(log, head.size), head, earlier)
        except Contradiction as error:
            return failed(out, str(error))
        out.say(("OK  ", "bold green"), f"All {head.size} entries match the signed checkpoint.")
        out.say(
            f"    The log continues {', '.join(notes)}."
            if notes
            else "    Only a checkpoint kept elsewhere exposes a rewrite by the operator; "
            "give one with --checkpoint."
        )
    return 0


@click.command()
@click.argument("file", type=PATH)
@click.option("--public-key", required=True, metavar="KEY", help=_KEY_HELP)
@click.option("--image", type=PATH, metavar="FILE", help="The image that it should be about.")
def check_receipt(file: Path, public_key: str, image: Path | None) -> int:
    """Check that a decision is in the log, and show it. Exits with 1 if it is not."""
    key, text = _public_key(public_key), receipts.read_signed(file, "receipt")
    with terminal() as out:
        try:
            proven = receipts.check_receipt(text, key)
        except Contradiction as error:
            return failed(out, str(error))
        entry = entries.require_known(proven.entry)
        if image and entry.get("sha256") not in digests(image):
            return failed(out, f"the receipt is genuine, but is not about {image}")
        where = f"entry {proven.index} of {proven.checkpoint.size} in {key.name}"
        out.say(("OK  ", "bold green"), f"The receipt is genuine: {where}.")
        for name, value in _facts(entry).items():
            if value is not None:
                out.say((f"    {name:<21}", "dim"), str(value))
        if image:
            out.say(f"    It is about {image}.")
        else:
            out.say(("    No image was compared", "yellow"), "; give one with --image.")
    return 0


def failed(out: Terminal, reason: str) -> int:
    out.say(("FAILED  ", "bold red"), f"{reason[:1].upper()}{reason[1:]}.")
    return EXIT_CHECK_FAILED


def _facts(entry: entries.Entry) -> dict[str, object]:
    findings = entry.get("findings", {})
    return {
        "Verdict": entry.get("verdict"),
        "Findings": ", ".join(
            f"{n} {findings[n]}" for n in ("presence", "content", "region") if n in findings
        )
        or None,
        "Sealed": "{sealed_at}, {kind} by {model}".format_map(entry["record"])
        if "record" in entry
        else None,
        "Event": entry.get("event"),
        "False-positive rate": entry.get("fpr"),
        "Effort": entry.get("effort"),
        "Key": entry.get("key_id"),
        "Keys searched": len(entry.get("keys", ())) or None,
        "Image SHA-256": entry.get("sha256"),
        "Time": entry["time"],
        "Actor": entry.get("actor"),
        "Case": entry.get("case"),
        "Software": entry["software"],
    }


def _recompute(
    out: Terminal, records: Iterable[Record], head: Checkpoint, earlier: dict[str, Checkpoint]
) -> None:
    with out.progress("Recomputing", head.size) as advance:
        recompute(records, head, earlier, lambda _: advance())


def _public_key(given: str) -> PublicKey:
    spelt_out = (not given or "+" in given) and not os.path.isfile(given)  # noqa: PTH113 (may be too long)
    return PublicKey.parse(given if spelt_out else read_text(Path(given), "public key"))
