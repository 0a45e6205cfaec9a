"""The page that `sealmark prove` writes, with its pictures at full size."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sealmark.core.io.files import replace_file
from sealmark.core.io.images import saved
from sealmark.core.profiles.stack import Stack
from sealmark.plugins.commands.evaluate import output
from sealmark.plugins.commands.evaluate.dataset import Dataset, Split
from sealmark.plugins.commands.evaluate.run import CLEAN, UNMARKED
from sealmark.plugins.commands.evaluate.series import Record
from sealmark.plugins.lib.pages.rendering import data_uri, template

PAGE = "proof.html"
ATTACKS = {
    "jpeg": "JPEG at quality 50",
    "blur": "Blurred",
    "noise": "With noise added",
    "crop": "Cropped to three quarters",
    "screenshot": "In a screenshot",
    "cat": "With a cat pasted on",
    "copy": "The mark copied to another picture",
}
_OPENING = b"<!doctype html><!-- Sealmark proof -->"
_PAIRS = 6
_ENOUGH = 0.9


@dataclass(frozen=True)
class Row:
    name: str
    count: int
    total: int
    wanted: str
    least: float
    """The share that has to be as wanted."""
    verdicts: str = ""

    @property
    def holds(self) -> bool:
        return self.count >= self.least * self.total


@dataclass(frozen=True)
class Proof:
    rows: list[Row]
    cost: str


def claim_folder(folder: Path) -> None:
    output.claim_folder(folder, {PAGE: _OPENING})


def write(
    folder: Path, dataset: Dataset, stack: Stack, record: Record, program: Path | None
) -> Proof:
    proof = Proof(_rows(record["cells"], stack), _cost(record))
    page = template(__package__, "proof.html").render(
        proof=proof,
        profile=stack.profile,
        size=stack.generator.sizes[0],
        program=program and program.name,
        errors={error for cell in record["cells"].values() for error in cell["errors"]},
        pairs=_pairs(dataset, stack),
    )
    replace_file(folder / PAGE, _OPENING + page.encode(errors="replace"), private=False)
    return proof


def _rows(cells: dict[str, Record], stack: Stack) -> list[Row]:
    """An image that got no verdict counts against its row."""

    def row(name: str, cell: Record, count: int, wanted: str, least: float = _ENOUGH) -> Row:
        verdicts = ", ".join(f"{n} {verdict}" for verdict, n in sorted(cell["verdicts"].items()))
        return Row(name, count, cell["images"], wanted, least, verdicts)

    def without(cell: Record, rate: str) -> int:
        return int(cell[rate]["total"] - cell[rate]["count"])

    clean, plain = cells[CLEAN], cells[UNMARKED]
    rows = [
        row(
            "As generated",
            clean,
            clean["accepted"]["count"],
            f"read as {stack.detector.best_verdict}",
        ),
        row("Without a mark", plain, without(plain, "found"), "read as unmarked", 1),
    ]
    for name, title in ATTACKS.items():
        if (cell := cells[name])["goal"] == "removal":
            fair = cell["found"]["count"] - cell["accused"]["count"]
            rows.append(row(title, cell, fair, "found, and not accused"))
        else:
            rows.append(row(title, cell, without(cell, "accepted"), "not accepted"))
    return rows


def _cost(record: Record) -> str:
    plain, marked = record["seconds_to_generate"], record["seconds_to_seal"]
    if not (plain and marked and (check := record["cells"][CLEAN]["seconds_to_verify"])):
        return "No picture was made, so nothing was timed."
    return (
        f"A picture takes {plain:.2f} s unmarked, and {marked + check:.2f} s sealed and checked: "
        f"{(marked + check) / plain:.2f} times as long, before any retries."
    )


def _pairs(dataset: Dataset, stack: Stack) -> list[dict[str, Any]]:
    count = min(_PAIRS, dataset.plan.count)
    sides = dataset.unmarked(stack, count), dataset.marked(stack, count)
    return [
        {
            "prompt": dataset.request(stack, Split.MAIN, index).prompt,
            "images": [data_uri(saved(side.image(index), "PNG"), "image/png") for side in sides],
        }
        for index in range(count)
        if all(side.has(index) for side in sides)
    ]
