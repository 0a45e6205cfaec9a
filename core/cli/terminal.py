"""What commands print: results on standard output, everything else on standard error."""

import json
import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
)
from rich.text import Text

from sealmark.core.labels import is_inert


def printable(text: str) -> str:
    """Escape what a terminal would obey: a file name must not be able to rewrite a verdict."""
    return "".join(c if is_inert(c) else ascii(c)[1:-1] for c in text)


class Terminal(logging.Handler):
    """Also shows the library's log: warnings once each, other records beside the progress bar."""

    def __init__(self) -> None:
        super().__init__()
        self._stdout = sys.stdout  # as it is now: a command may send other output elsewhere
        self._out = Console(file=self._stdout, soft_wrap=True, highlight=False)
        self._err = Console(soft_wrap=True, highlight=False, stderr=True)
        self._bar = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[doing]}", style="dim", markup=False),
            console=self._err,
            transient=True,
            redirect_stdout=False,
            disable=not self._err.is_terminal,
        )
        self._warned: set[str] = set()

    def say(self, *parts: str | tuple[str, str]) -> None:
        """One line of results, from texts or (text, style) pairs."""
        with self._bar_aside():
            self._out.print(_line(parts))

    def json(self, record: Mapping[str, object]) -> None:
        with self._bar_aside():
            self._stdout.write(json.dumps(record, allow_nan=False) + "\n")
            self._stdout.flush()

    def note(self, *parts: str | tuple[str, str]) -> None:
        self._err.print(_line(parts))

    @contextmanager
    def progress(self, description: str, total: int | None = None) -> Iterator[Callable[[], None]]:
        """Show a bar. Call what this yields as each item is done."""
        task = self._bar.add_task(description, total=total, doing="")
        if not self._bar.disable:
            self._bar.start()
        try:
            yield lambda: self._bar.advance(task)
        finally:
            if not self._bar.disable:
                self._bar.stop()
            self._bar.remove_task(task)

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno < logging.WARNING:
            for task in self._bar.task_ids:
                self._bar.update(task, doing=printable(message))
        elif message not in self._warned:
            self._warned.add(message)
            self.note(("Warning: ", "yellow"), message)

    @contextmanager
    def _bar_aside(self) -> Iterator[None]:
        showing = self._bar.live.is_started and self._out.is_terminal
        if showing:
            self._bar.stop()
        yield
        if showing:
            self._bar.start()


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


def _line(parts: tuple[str | tuple[str, str], ...]) -> Text:
    pairs = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((printable(text), style) for text, style in pairs))
