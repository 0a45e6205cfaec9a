"""Fresh keys and images for the benchmarks, made through the command line and kept in a folder."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import skimage.data
from PIL import Image

import sealmark
from sealmark.core.home import Home

PROMPTS = Path(__file__).with_name("prompts.txt").read_text().splitlines()
"""Prompts of the miniature that nothing was tuned or fitted on, equally many for each ground."""
_PHOTOS = ("chelsea", "astronaut", "coffee", "rocket", "immunohistochemistry", "hubble_deep_field")


def photographs() -> list[Image.Image]:
    return [Image.fromarray(getattr(skimage.data, name)()) for name in _PHOTOS]


def photo_crops(count: int, side: int, random: np.random.Generator) -> list[Image.Image]:
    crops = []
    for photo in islice(cycle(photographs()), count):
        span = int(random.integers(128, min(photo.size)))
        left, top = (int(random.integers(0, length - span + 1)) for length in photo.size)
        crops.append(photo.resize((side, side), box=(left, top, left + span, top + span)))
    return crops


@dataclass
class Corpus:
    """One fresh key. What it has generated is reused by later runs on the same folder."""

    folder: Path
    model: str = "mini"
    scheme: str = "seal-inline"

    def run(self, *arguments: object) -> list[dict[str, Any]]:
        """A command in a new process; gives its JSON lines."""
        command = [str(Path(sys.executable).with_name("sealmark")), *map(str, arguments)]
        variables = os.environ | {"SEALMARK_HOME": str(self.folder / "home")}
        done = subprocess.run(command, env=variables, stdout=subprocess.PIPE, text=True)
        if done.returncode > 1:
            raise SystemExit(f"sealmark {arguments[0]} failed")
        return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]

    @cached_property
    def home(self) -> Home:
        self._initialise()
        return sealmark.load(self.folder / "home")

    def requests(self, count: int, seed: int, *options: str) -> list[dict[str, Any]]:
        """What `generate --json` printed for `count` requests."""
        folder = self.folder / f"{count}-from-{seed}"
        record = folder / "requests.json"
        if not record.exists():
            self._initialise()
            folder.mkdir(exist_ok=True)
            what: list[object] = ["-n", count]
            if self.model == "mini":
                order = np.random.default_rng(seed).permutation(PROMPTS)
                (folder / "prompts.txt").write_text("\n".join(islice(cycle(order), count)))
                what = ["--prompts", folder / "prompts.txt"]
            lines = self.run("generate", *what, "--seed", seed, "-o", folder, "--json", *options)
            record.write_text(json.dumps(lines))
        return list(json.loads(record.read_text()))

    def sealed(self, count: int) -> list[dict[str, Any]]:
        return self.requests(count, 500_000)

    def unmarked(self, count: int) -> list[dict[str, Any]]:
        return self.requests(count, 700_000, "--no-watermark")

    def _initialise(self) -> None:
        if not (self.folder / "home/keyring.json").exists():
            self.run("init", "--model", self.model, "--scheme", self.scheme)


def images(lines: list[dict[str, Any]]) -> list[Image.Image]:
    return [Image.open(line["path"]).convert("RGB") for line in lines if "path" in line]


def table(head: Sequence[object], rows: Sequence[Sequence[object]]) -> None:
    """Print it as Markdown."""
    for cells in (head, ["---", *["--:"] * (len(head) - 1)], *rows):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def seconds(
    *works: Callable[[], object], repeats: int = 3, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """The median for each. They take turns, so that a busy machine slows all alike."""
    times = np.empty((repeats, len(works)))
    for repeat, place in np.ndindex(times.shape):
        start = clock()
        works[place]()
        times[repeat, place] = clock() - start
    return [median(column) for column in times.T]
