"""`sealmark audit list`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import click

from sealmark.core.catalog import Catalog
from sealmark.core.cli.terminal import Terminal, terminal
from sealmark.core.errors import RequestError
from sealmark.core.io.images import digests
from sealmark.core.labels import checked_name
from sealmark.core.verdict import Verdict
from sealmark.plugins.commands.audit.outcomes import KEY_HELP, failed, json_option, read_public_key
from sealmark.plugins.lib.cli.options import PATH
from sealmark.plugins.lib.cli.session import open_log
from sealmark.registry.audit.entries import Entry, parse, timestamp
from sealmark.registry.audit.errors import Contradiction
from sealmark.registry.audit.exports import read_export
from sealmark.registry.audit.filters import Filter
from sealmark.registry.audit.recomputing import recompute


@click.command("list")
@click.option("--image", metavar="FILE|SHA256", help="About this image.")
@click.option("--verdict", type=click.Choice([str(verdict) for verdict in Verdict]))
@click.option("--key", metavar="ID", help="That name this key; the start of its id will do.")
@click.option("--owner", metavar="NAME", help="The seal records of this owner's images.")
@click.option("--actor", metavar="NAME")
@click.option("--case", metavar="REFERENCE")
@click.option(
    "--since", metavar="TIME", help="Like 2027-01-31 or 2027-01-31T09:00; UTC by default."
)
@click.option("--until", metavar="TIME", help="Likewise. A date includes that whole day.")
@click.option("--kind", type=click.Choice(["decision", "seal", "key", "profile", "replay", "log"]))
@click.option("--export", type=PATH, metavar="FILE", help="List this export, not the database.")
@click.option("--public-key", metavar="KEY", help=f"Also check the export. {KEY_HELP}")
@json_option
@click.pass_obj
def list_entries(
    catalog: Catalog,
    /,
    image: str | None,
    key: str | None,
    owner: str | None,
    since: str | None,
    until: str | None,
    export: Path | None,
    public_key: str | None,
    as_json: bool,
    **exact: str | None,
) -> int:
    """Show the entries that match every filter, oldest first. `audit verify` checks them."""
    if "" in (image, key, since, until):
        raise RequestError("a filter is empty; give it a value, or leave it out")
    if export and owner is not None:
        raise RequestError("an export holds no owners; leave out --owner")
    if public_key is not None and not export:
        raise RequestError("--public-key checks an export; give --export too")
    any_of = {field: [value] for field, value in exact.items() if value is not None}
    if image:
        is_digest = re.fullmatch("[0-9a-fA-F]{64}", image) and not Path(image).exists()
        any_of["sha256"] = [image.lower()] if is_digest else digests(Path(image))
    start, end = since and _span(since)[0], until and _span(until)[1]
    owner = None if owner is None else checked_name(owner, "owner")
    wanted = Filter(any_of, key and key.lower(), start, end, owner)
    with terminal() as out:
        index = None
        try:
            found = _in_export(export, public_key, wanted) if export else _in_log(catalog, wanted)
            for index, entry in found:
                if as_json:
                    out.json({"index": index} | entry)
                else:
                    _show(out, index, entry)
        except Contradiction as error:
            return failed(out, str(error), as_json)
        if export and public_key is None:
            out.note("The export was not checked; give --public-key for that.")
        if index is None:
            out.note("No entry matches.")
    return 0


def _in_log(catalog: Catalog, wanted: Filter) -> Iterator[tuple[int, Entry]]:
    from sealmark.registry.audit.reading import search

    with open_log(catalog) as log:
        yield from search(log, wanted)


def _in_export(path: Path, public_key: str | None, wanted: Filter) -> Iterator[tuple[int, Entry]]:
    if public_key is not None:
        with read_export(path) as (note, records):
            recompute(
                records, read_public_key(public_key).open(note, "the export's checkpoint"), {}
            )
    with read_export(path) as (_, records):
        for record in records:
            try:
                entry = parse(record.body)
            except ValueError:
                raise Contradiction(f"entry {record.index} is unreadable") from None
            if wanted.matches(entry):
                yield record.index, entry


def _show(out: Terminal, index: int, entry: Entry) -> None:
    what = entry.get("verdict") or entry.get("event") or entry.get("made")
    what = what if entry.get("kind") == "decision" else f"{entry.get('kind')} {what}"
    shown = {"image": entry.get("sha256"), "key": entry.get("key_id")}
    facts = [f"{name} {value[:12]}" for name, value in shown.items() if value]
    facts += [f'{name} "{entry[name]}"' for name in ("actor", "case", "reason") if entry.get(name)]
    out.say(f"{index:>6}  {entry.get('time')}  ", (f"{what:<19}", "bold"), "  ".join(facts))


def _span(text: str) -> tuple[str, str]:
    """The first timestamp that a date or time covers, and the first one after it."""
    length = timedelta(milliseconds=1)
    with suppress(ValueError):
        date.fromisoformat(text)
        length = timedelta(days=1)
    try:
        time = datetime.fromisoformat(text)
        time = time.replace(tzinfo=time.tzinfo or UTC)
        return timestamp(time), timestamp(time + length)
    except (ValueError, OverflowError):
        raise RequestError(f"time {text!r} is not ISO 8601; write it like 2027-01-31") from None
