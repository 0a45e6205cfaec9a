"""`sealmark audit list`."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import click

from sealmark.core.catalog import Catalog
from sealmark.core.cli.terminal import terminal
from sealmark.core.errors import RequestError
from sealmark.core.io.images import digests
from sealmark.core.labels import checked_name
from sealmark.core.verdict import Verdict
from sealmark.plugins.lib.cli.session import open_log
from sealmark.registry.audit.entries import timestamp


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
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object an entry.")
@click.pass_obj
def list_entries(
    catalog: Catalog,
    /,
    image: str | None,
    key: str | None,
    owner: str | None,
    since: str | None,
    until: str | None,
    as_json: bool,
    **exact: str | None,
) -> None:
    """Show the entries that match every filter, oldest first. `audit verify` checks them."""
    from sealmark.registry.audit.reading import search

    if "" in (image, key, since, until):
        raise RequestError("a filter is empty; give it a value, or leave it out")
    any_of = {field: [value] for field, value in exact.items() if value is not None}
    if image:
        is_digest = re.fullmatch("[0-9a-fA-F]{64}", image) and not Path(image).exists()
        any_of["sha256"] = [image.lower()] if is_digest else digests(Path(image))
    owner = None if owner is None else checked_name(owner, "owner")
    start, end = since and _span(since)[0], until and _span(until)[1]
    with open_log(catalog) as log, terminal() as out:
        index = None
        for index, entry in search(log, any_of, key and key.lower(), start, end, owner):
            if as_json:
                out.json({"index": index} | entry)
                continue
            what = (
                entry.get("verdict")
                or f"{entry.get('kind')} {entry.get('event') or entry.get('made')}"
            )
            shown = {"image": entry.get("sha256"), "key": entry.get("key_id")}
            facts = [f"{name} {value[:12]}" for name, value in shown.items() if value]
            facts += [f"{name} {entry[name]!r}" for name in ("actor", "case") if entry.get(name)]
            out.say(f"{index:>6}  {entry.get('time')}  ", (f"{what:<14}", "bold"), "  ".join(facts))
        if index is None:
            out.note("No entry matches.")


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
