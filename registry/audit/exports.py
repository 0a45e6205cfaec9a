"""Exports: JSON Lines, which an outsider can check, and CSV, for spreadsheets."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from sealmark.registry.audit import entries, merkle
from sealmark.registry.audit.errors import AuditError, Contradiction
from sealmark.registry.audit.notes import Checkpoint
from sealmark.registry.audit.recomputing import Record

FORMAT = "sealmark-audit-export"
VERSION = 1
_MAX_LINE = 2**24
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")
_COLUMNS = (
    *("time", "kind", "event", "sha256", "verdict", "presence", "content", "region"),
    *("key_id", "fpr", "effort", "actor", "case", "software", "model", "made", "seal"),
)

Writer = Callable[[Record], None]


def jsonl_writer(file: TextIO, head: Checkpoint) -> Writer:
    def write(record: Record) -> None:
        leaf = merkle.leaf_hash(record.body).hex()
        file.write(f'{{"index":{record.index},"leaf":"{leaf}","entry":{record.body.decode()}}}\n')

    file.write(json.dumps({"format": FORMAT, "version": VERSION, "checkpoint": head.note}) + "\n")
    return write


def csv_writer(file: TextIO, head: Checkpoint) -> Writer:
    def write(record: Record) -> None:
        entry = entries.parse(record.body)
        entry |= entry.get("findings", {})
        rows.writerow([record.index, *(_inert(entry.get(column)) for column in _COLUMNS)])

    file.write("\N{BYTE ORDER MARK}")  # or Excel reads UTF-8 as its own code page
    rows = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    rows.writerow(["index", *_COLUMNS])
    return write


def _inert(value: object) -> str:
    """A cell that no spreadsheet runs, even one that splits lines at semicolons or tabs."""
    return _FORMULA.sub(r"\1'", "" if value is None else str(value))


@contextmanager
def read_export(path: Path) -> Iterator[tuple[str, Iterator[Record]]]:
    """Gives its checkpoint's text and its records, both unchecked."""
    try:
        file = path.open(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise AuditError(f"can't read export {path} ({error.strerror}); check the path") from None
    with file:
        lines = iter(partial(file.readline, _MAX_LINE), "")
        header = _object(next(lines, ""))
        if header.get("format") != FORMAT:
            raise AuditError(f"{path} is not a JSON Lines export in UTF-8; ask for one (not CSV)")
        if header.get("version") != VERSION:
            raise AuditError(f"{path} is of version {header.get('version')}; upgrade Sealmark")
        if header.keys() != {"format", "version", "checkpoint"}:
            raise Contradiction("the export's first line holds more or less than its checkpoint")
        yield str(header["checkpoint"]), _records(lines)


def _records(lines: Iterable[str]) -> Iterator[Record]:
    for count, line in enumerate(filter(str.strip, lines)):
        fields = _object(line)
        try:
            index, leaf, entry = (fields.pop(name) for name in ("index", "leaf", "entry"))
            if fields or type(index) is not int:
                raise ValueError
            record = Record(index, entries.canonical(entry), [bytes.fromhex(leaf)])
        except (KeyError, TypeError, ValueError):
            raise Contradiction(f"entry {count} is unreadable") from None
        yield record


def _object(line: str) -> dict[str, Any]:
    """Empty unless the line is one JSON object. A repeated key could show readers two values."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):
            raise ValueError
        return fields

    try:
        value = json.loads(line, object_pairs_hook=unique)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
