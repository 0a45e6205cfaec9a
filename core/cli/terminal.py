"""What commands print: results on standard output, everything else on standard error."""

import json
import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

import click

from sealmark.core.labels import is_inert

if TYPE_CHECKING:
    from rich.progress import Progress

Part = str | tuple[str, str]
"""A text, perhaps with a style such as "bold red" or "dim"."""


def printable(text: str) -> str:
    """Escape what a terminal would obey: a file name must not be able to rewrite a verdict."""
    if text.isprintable():
        return text
    return "".join(c if is_inert(c) else ascii(c)[1:-1] for c in text)


class Terminal(logging.Handler):
    """Also shows the library's log: warnings once each, other records beside the progress bar.

    A record with `extra={"aside": True}` is printed, and clears the bar away until the next one.
    """

    def __init__(self) -> None:
        super().__init__()
        # As they are now: a command may send other output elsewhere.
        self._stdout, self._stderr = sys.stdout, sys.stderr
        self._bar: Progress | None = None
        self._warned: set[str] = set()

    def say(self, *parts: Part) -> None:
        """One line of results."""
        self._print(self._stdout, _line(parts))

    def json(self, record: Mapping[str, object]) -> None:
        self._print(self._stdout, json.dumps(record, allow_nan=False))

    def note(self, *parts: Part) -> None:
        self._print(self._stderr, _line(parts))

    @contextmanager
    def progress(self, description: str, total: int | None = None) -> Iterator[Callable[[], None]]:
        """Show a bar, if a person is watching. Call what this yields as each item is done."""
        if not self._stderr.isatty():
            yield lambda: None
            return
        bar = self._bar = self._bar or _new_bar(self._stderr)
        task = bar.add_task(description, total=total, doing="")
        bar.start()
        try:
            yield lambda: bar.advance(task)
        finally:
            bar.stop()
            bar.remove_task(task)

    def emit(self, record: logging.LogRecord) -> None:
        message, bar = record.getMessage(), self._bar
        if record.levelno >= logging.WARNING:
            if message not in self._warned:
                self._warned.add(message)
                self.note(("Warning: ", "yellow"), message)
        elif getattr(record, "aside", False):
            if bar:
                bar.stop()
            self.note(message)
        elif bar and bar.task_ids:
            for task in bar.task_ids:
                bar.update(task, doing=printable(message))
            bar.start()

    def _print(self, file: TextIO, line: str) -> None:
        bar = self._bar if self._bar and self._bar.live.is_started and file.isatty() else None
        if bar:
            bar.stop()
        click.echo(line, file, color=False if os.environ.get("NO_COLOR") else None)
        if bar:
            bar.start()


def _new_bar(file: TextIO) -> "Progress":
    from rich import console, progress

    return progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[doing]}", style="dim", markup=False),
        console=console.Console(file=file),
        transient=True,
        redirect_stdout=False,
    )


@contextmanager
def terminal() -> Iterator[Terminal]:
    handler, logger = Terminal(), logging.getLogger("sealmark")
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield handler
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def _line(parts: tuple[Part, ...]) -> str:
    return "".join(printable(p) if isinstance(p, str) else _styled(*p) for p in parts)


def _styled(text: str, style: str) -> str:
    words = set(style.split())
    colour = next(iter(words - {"bold", "dim"}), None)
    return click.style(
        printable(text), colour, bold="bold" in words or None, dim="dim" in words or None
    )
