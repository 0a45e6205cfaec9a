"""`sealmark audit check-receipt`. It needs no home, database or model."""

from collections.abc import Sequence
from pathlib import Path

import click

from sealmark.core.cli.terminal import Terminal, terminal
from sealmark.core.io.images import digests
from sealmark.plugins.commands.audit.outcomes import (
    KEY_HELP,
    OK,
    failed,
    json_option,
    read_public_key,
)
from sealmark.plugins.lib.cli.options import PATH
from sealmark.registry.audit import entries, receipts
from sealmark.registry.audit.errors import Contradiction
from sealmark.registry.audit.receipts import Proven


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="FILE|DIR...")
@click.option("--public-key", required=True, metavar="KEY", help=KEY_HELP)
@click.option("--image", type=PATH, metavar="FILE", help="The image that they should be about.")
@json_option
def check_receipt(paths: Sequence[Path], public_key: str, image: Path | None, as_json: bool) -> int:
    """Check that each receipt was signed by the log, and show it. Exits with 1 if one was not."""
    key, files = read_public_key(public_key), receipts.files_under(paths)
    about, status, times = image and digests(image), 0, []
    with terminal() as out:
        for file in files:
            try:
                proven = receipts.read_receipt(file, key)
                entries.require_known(proven.entry)
                if about and proven.entry.get("sha256") not in about:
                    raise Contradiction(f"{file} is genuine, but is not about {image}")
            except Contradiction as error:
                status = failed(out, str(error), as_json, path=str(file))
                continue
            times.append(proven.entry["time"])
            if as_json:
                place = {"index": proven.index, "size": proven.checkpoint.size}
                out.json({"ok": True, "path": str(file), **place, "entry": proven.entry})
            else:
                _show(out, file, proven, image)
        if len(files) > 1 and times:
            out.note(f"{len(times)} of {len(files)} hold, from {min(times)} to {max(times)}.")
    return status


def _show(out: Terminal, file: Path, proven: Proven, image: Path | None) -> None:
    out.say(OK, f"The receipt {file} is genuine: entry {proven.index} of {proven.checkpoint.size}.")
    for name, value in _facts(proven.entry).items():
        if value is not None:
            out.say((f"    {name:<21}", "dim"), str(value))
    if image:
        out.say(f"    It is about {image}.")
    else:
        out.say(("    No image was compared", "yellow"), "; give one with --image.")


def _replay(entry: entries.Entry) -> str:
    return f"of entry {entry['of']}, with {'the same' if entry['same'] else 'ANOTHER'} decision"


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
        "Replay": _replay(entry) if entry.get("kind") == "replay" else None,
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
