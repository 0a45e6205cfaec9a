"""`sealmark audit verify`. With an export and a public key, it needs no home or database."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import click

from sealmark.core.catalog import Catalog
from sealmark.core.cli.terminal import Terminal, terminal
from sealmark.core.errors import RequestError
from sealmark.plugins.commands.audit.outcomes import (
    KEY_HELP,
    OK,
    failed,
    json_option,
    read_public_key,
)
from sealmark.plugins.lib.cli.options import PATH
from sealmark.plugins.lib.cli.session import open_log
from sealmark.registry.audit import entries, receipts
from sealmark.registry.audit.errors import Contradiction
from sealmark.registry.audit.exports import read_export
from sealmark.registry.audit.notes import Checkpoint, PublicKey
from sealmark.registry.audit.recomputing import Record, recompute
from sealmark.registry.audit.summary import Summary


class _History(NamedTuple):
    key: PublicKey
    head: Checkpoint
    records: Iterable[Record]
    guards: dict[str, Checkpoint]


@click.command()
@click.option(
    "--checkpoint",
    "kept",
    type=PATH,
    multiple=True,
    metavar="FILE",
    help="An earlier checkpoint that the log must continue; repeatable.",
)
@click.option(
    "--receipts",
    "folders",
    type=PATH,
    multiple=True,
    metavar="DIR|FILE",
    help="Receipts that must each have their place in the log; repeatable.",
)
@click.option("--export", type=PATH, metavar="FILE", help="Check this export, not the database.")
@click.option("--public-key", metavar="KEY", help=KEY_HELP)
@json_option
@click.pass_obj
def verify(
    catalog: Catalog,
    kept: Sequence[Path],
    folders: Sequence[Path],
    export: Path | None,
    public_key: str | None,
    as_json: bool,
) -> int:
    """Recompute the whole tree, and name the first bad entry. Exits with 1 if there is one.

    It also shows the dates covered, any breaks in the log, and changes to the thresholds.
    """
    key = None if public_key is None else read_public_key(public_key)
    notes = {str(path): receipts.read_signed(path, "checkpoint") for path in kept}
    files, summary = receipts.files_under(folders), Summary()
    with terminal() as out:
        try:
            with _history(catalog, export, key) as history:
                earlier = {name: history.key.open(note, name) for name, note in notes.items()}
                _check(out, history, history.guards | earlier, files, summary)
        except Contradiction as error:
            status = failed(out, str(error), as_json, notices=summary.as_json()["notices"])
            if not as_json:  # an admitted loss may be the cause
                _show_notices(out, summary)
            return status
        size = history.head.size
        if as_json:
            checked = {"checkpoints": list(notes), "receipts": len(files)}
            out.json({"ok": True, "entries": size} | checked | summary.as_json())
        else:
            _show(out, size, summary, list(notes), len(files))
    return 0


@contextmanager
def _history(catalog: Catalog, export: Path | None, key: PublicKey | None) -> Iterator[_History]:
    if export:
        if key is None:
            raise RequestError("an export proves nothing by itself; give --public-key too")
        with read_export(export) as (note, records):
            yield _History(key, key.open(note, "the export's checkpoint"), records, {})
        return
    from sealmark.registry.audit import reading

    with open_log(catalog) as log:
        if key not in (None, log.public_key):
            raise Contradiction("this home's log is signed with another key")
        guards, head = log.folder.guards(log.public_key), reading.signed_head(log)
        yield _History(log.public_key, head, reading.records(log, head.size), guards)


def _check(
    out: Terminal,
    history: _History,
    earlier: dict[str, Checkpoint],
    files: Sequence[Path],
    summary: Summary,
) -> None:
    """A receipt proves its entry under its own checkpoint. If the log continues that, it has it."""
    for file in files:
        earlier[f"the receipt {file}"] = receipts.read_receipt(file, history.key).checkpoint

    def passed(record: Record) -> None:
        try:
            summary.add(record.index, entries.parse(record.body))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Contradiction(f"entry {record.index} is malformed") from None
        advance()

    with out.progress("Recomputing", history.head.size) as advance:
        recompute(history.records, history.head, earlier, passed)


def _show(out: Terminal, size: int, summary: Summary, checkpoints: list[str], placed: int) -> None:
    out.say(OK, f"All {size} entries match the signed checkpoint.")
    if summary.first_time:
        kinds = ", ".join(f"{kind} {count}" for kind, count in summary.kinds.most_common())
        out.say(f"    They run from {summary.first_time} to {summary.last_time} ({kinds}).")
    if summary.laxest_fpr:
        out.say(f"    The laxest false-positive rate of a decision was {summary.laxest_fpr:g}.")
    if checkpoints:
        out.say(f"    The log continues {', '.join(checkpoints)}.")
    if placed:
        out.say(f"    Every receipt has its place in it ({placed} checked).")
    if not (checkpoints or placed):
        out.say(
            "    Only a checkpoint or receipt kept elsewhere exposes a rewrite by the operator; "
            "give --checkpoint or --receipts."
        )
    _show_notices(out, summary)


def _show_notices(out: Terminal, summary: Summary) -> None:
    note = "NOTE  ", "bold yellow"
    for notice in summary.notices:
        out.say(note, f"Entry {notice.entry}, {notice.time}: {notice.text}")
    for one in summary.departures.values():
        out.say(
            note,
            f"{one.decisions} decision{'s' * (one.decisions != 1)}, from entry {one.first_entry} "
            f"on, departed from key {one.key_id[:8]}'s calibrated values: {one.changes}.",
        )
