"""The report's charts, from what results.json holds."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from sealmark.core.errors import needing_extra
from sealmark.plugins.commands.evaluate.series import Record

with needing_extra("models"):
    import matplotlib
    from matplotlib.figure import Figure

_COLUMNS = 4
_DASHES = ("-", "--", "-.", ":")
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # names are the user's text
}


@contextmanager
def panels(count: int, columns: int = _COLUMNS, height: float = 2.5) -> Iterator[tuple[Any, Any]]:
    """A figure with a grid of `count` axes. Draw and render it inside the block."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    with matplotlib.rc_context(_STYLE):
        figure = Figure((max(6, 2.7 * columns), height * rows + 0.6), layout="constrained")
        yield figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def render(figure: Figure) -> bytes:
    """As PNG, under one legend for all axes."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        room = int(13 * figure.get_figwidth() / (8 + max(map(len, entries))))
        place: Any = "outside upper center"
        figure.legend(entries.values(), entries, loc=place, ncols=max(1, room), frameon=False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, bbox_inches="tight")
    return buffer.getvalue()


def headline(cell: Record) -> Record:
    """The rate that says whether the attack worked."""
    rate: Record = cell["accepted" if cell["goal"] in ("forgery", "tampering") else "found"]
    return rate


def roc_curves(variants: Sequence[Record]) -> bytes:
    names = [name for name, cell in variants[0]["cells"].items() if cell["goal"]]
    with panels(len(names)) as (figure, grid):
        for axes, name in zip(grid, names, strict=True):
            axes.plot((0, 1), (0, 1), color="0.85", linewidth=1)
            for place, variant in enumerate(variants):
                if points := variant["cells"][name]["roc"]:
                    axes.plot(*np.transpose(points), label=variant["name"], **_line(place))
            removal = variants[0]["cells"][name]["goal"] == "removal"
            axes.set(
                title=name,
                xlabel="Unmarked images found" if removal else "Attacked images passed",
                ylabel="Marked images found" if removal else "Clean images passed",
            )
        return render(figure)


def angle_histograms(variants: Sequence[Record]) -> bytes | None:
    """For each variant that measures angles, a ridge for each cell."""
    if not (variants := [v for v in variants if _angles(v["cells"]["clean"])]):
        return None
    edges = np.arange(0, 185, 5)
    with panels(len(variants), 3, 1 + 0.28 * len(variants[0]["cells"])) as (figure, grid):
        for axes, variant in zip(grid, variants, strict=True):
            cells = {n: cell for n, cell in variant["cells"].items() if _angles(cell)}
            for row, cell in enumerate(cells.values()):
                counts = np.histogram(_angles(cell), edges)[0]
                colour = "C0" if cell["goal"] == "removal" else "C3"
                heights = 0.9 * counts / counts.max() - row
                axes.stairs(heights, edges, baseline=-row, fill=True, color=colour)
            for limit, dashes in (("accept", "--"), ("reject", ":")):
                if degrees := variant["profile"].get("calibration", {}).get(limit):
                    axes.axvline(degrees, color="0.2", linestyle=dashes, linewidth=1, label=limit)
            labels = [f"{name} ({len(_angles(cell))})" for name, cell in cells.items()]
            axes.set_yticks(0.3 - np.arange(len(cells)), labels)
            axes.set(title=variant["name"], xlabel="Degrees", xticks=range(0, 181, 45))
        return render(figure)


def sweep_curves(variants: Sequence[Record], parameter: str) -> bytes:
    """Each headline rate, with its interval, against the swept value."""
    curves: dict[str, dict[str, dict[str, Record]]] = {}
    for variant in variants:
        for name, cell in variant["cells"].items():
            if swept := variant["swept"] or (name.startswith(f"{parameter}=") and name):
                title = cell.get("attack", {}).get("name", name)
                curve = curves.setdefault(title, {}).setdefault(variant["series"], {})
                curve[swept.partition("=")[2]] = cell
    with panels(len(curves)) as (figure, grid):
        for axes, (title, lines) in zip(grid, curves.items(), strict=True):
            for place, (series, cells) in enumerate(lines.items()):
                rates = [headline(cell) for cell in cells.values()]
                shares = np.array([rate["rate"] for rate in rates], float)
                spans = abs(np.transpose([rate["interval"] for rate in rates]) - shares)
                axes.errorbar(list(cells), shares, spans, marker="o", label=series, **_line(place))
                found = all(headline(cell) is cell["found"] for cell in cells.values())
                axes.set_ylabel("Found" if found else "Accepted")
            axes.set(title=title, xlabel=parameter, ylim=(-0.04, 1.04))
        return render(figure)


def _angles(cell: Record) -> list[float]:
    return [image["angle"] for image in cell["per_image"] if "angle" in image]


def _line(place: int) -> dict[str, Any]:
    return {"color": f"C{place % 10}", "linestyle": _DASHES[place % len(_DASHES)], "alpha": 0.85}
