"""Writes results.json and report.html."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from sealmark.core.errors import RequestError
from sealmark.core.io.files import prepare_folder, replace_file, writing
from sealmark.plugins.commands.evaluate import charts
from sealmark.plugins.commands.evaluate.run import Result
from sealmark.plugins.commands.evaluate.series import Record
from sealmark.plugins.lib.pages.rendering import data_uri, image_uri, template

VERSION = 1
_OPENINGS = {
    "results.json": b'{\n "sealmark_evaluation"',
    "report.html": b"<!doctype html><!-- Sealmark evaluation -->",
}
_SAMPLE_SIDE = 192


def claim_folder(folder: Path, openings: Mapping[str, bytes] = _OPENINGS) -> None:
    """Refuse to replace files that an evaluation didn't write."""
    prepare_folder(folder)
    for name, opening in openings.items():
        with writing(path := folder / name):
            if path.exists() and not path.read_bytes().startswith(opening):
                raise RequestError(f"{path} exists and is no evaluation's; choose another folder")


def write(folder: Path, settings: Record, results: Sequence[Result]) -> None:
    variants = [result.record for result in results]
    document = {"sealmark_evaluation": VERSION, "settings": settings, "variants": variants}
    replace_file(
        folder / "results.json", json.dumps(document, indent=1).encode() + b"\n", private=False
    )

    drawn: dict[str, bytes | None] = {}
    if measured := [variant for variant in variants if not variant["refused"]]:
        drawn = {"roc": charts.roc_curves(measured), "angles": charts.angle_histograms(measured)}
        if settings["sweep"]:
            drawn["sweep"] = charts.sweep_curves(measured, settings["sweep"])
    for result in results:
        for image, _ in result.samples.values():
            image.thumbnail((_SAMPLE_SIDE, _SAMPLE_SIDE))
    page = template(__package__, "report.html").render(
        settings=settings,
        refused=[variant for variant in variants if variant["refused"]],
        variants=measured,
        rows=measured[0]["cells"] if measured else {},
        charts={name: data_uri(png, "image/png") for name, png in drawn.items() if png},
        samples={
            r.record["name"]: {n: (image_uri(image), v) for n, (image, v) in r.samples.items()}
            for r in results
        },
    )
    replace_file(
        folder / "report.html",
        _OPENINGS["report.html"] + page.encode(errors="replace"),
        private=False,
    )
