"""Notices when a key's models no longer compute what they did when it was first used.

Weights are pinned, but libraries change, and a drifted embedder would call honest images forged.
"""

import json
import logging
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image
from pydantic import AwareDatetime, BaseModel, ConfigDict

from sealmark.core.arrays import Floats
from sealmark.core.errors import DriftError, KeyringError, RequestError
from sealmark.core.io.files import locked, replace_file
from sealmark.core.io.sizes import Size
from sealmark.core.io.text import read_stored
from sealmark.core.keys import KEY_BYTES, Key, seed_noise
from sealmark.core.profiles.inverters import ListedInverter
from sealmark.core.profiles.loaded_key import EMBEDDER, HASHER, Part
from sealmark.core.profiles.pins import identity
from sealmark.core.profiles.profile import LAYOUT
from sealmark.core.profiles.stack import Stack

TOLERANCE_DEGREES = 10.0
_TOLERATED_SYMBOLS = 0.02
_PICTURES = 5
_SKETCH = 512
_log = logging.getLogger(__name__)


class Probe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    recorded: AwareDatetime
    rows: list[list[float]]


class Probes(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1] = 1
    probes: dict[str, Probe] = {}
    """By role, size and options, since the inverter's may be changed on purpose."""

    @classmethod
    def read(cls, path: Path) -> "Probes":
        return read_stored(cls, path, KeyringError)

    def merge_into(self, path: Path) -> None:
        """The earlier record wins: it is nearer to the images."""
        with locked(path.with_name("lock"), path.parent):
            both = [*Probes.read(path).probes.items(), *self.probes.items()]
            merged = dict(sorted(both, key=lambda pair: pair[1].recorded, reverse=True))
            replace_file(path, Probes(probes=merged).model_dump_json().encode() + b"\n")


Estimates = dict[tuple[int, Size], Floats]
"""Shared by keys that were loaded together, so that one inverter is run once for them all."""


class DriftCheck:
    """Checks each part once, when it is first needed."""

    def __init__(self, path: Path, stack: Stack, size: Size, estimates: Estimates) -> None:
        self._path, self._stack, self._size, self._estimates = path, stack, size, estimates
        self._passed: set[Part] = set()

    def __call__(self, part: Part) -> None:
        if part in self._passed:
            return
        if isinstance(part, ListedInverter):
            role, table, rows = "inverter", part.table, self._estimate(part)
        else:
            measure = {EMBEDDER: self._embed, HASHER: self._hash, LAYOUT: self._embed_tiles}[part]
            role, table, rows = part, self._stack.profile.table(part), measure()
        options = json.dumps({key: identity(value) for key, value in table.items()}, sort_keys=True)
        name = f"{role} {self._size} {options}"
        if probe := Probes.read(self._path).probes.get(name):
            then = np.array(probe.rows, np.float32)
            if part == HASHER and np.mean(then != rows) > _TOLERATED_SYMBOLS:
                raise DriftError(
                    f"the hasher of key {self._path.stem[:8]} gives other symbols than it did on "
                    f"{probe.recorded:%Y-%m-%d}, so its verdicts can't be trusted; go back to that "
                    "version, and see that it takes all its randomness from its key"
                )
            if part != HASHER and (degrees := _drift(then, rows)) > TOLERANCE_DEGREES:
                raise DriftError(
                    f"the {role} of key {self._path.stem[:8]} has drifted {degrees:.0f} degrees "
                    f"since {probe.recorded:%Y-%m-%d}, so its verdicts can't be trusted; "
                    "go back to the library versions and weights of that time"
                )
        else:
            rounded = rows.astype(float).round(5).tolist()
            probe = Probe(recorded=datetime.now(UTC), rows=rounded)
            try:
                Probes(probes={name: probe}).merge_into(self._path)
            except RequestError:
                _log.warning("Can't write %s, so drift in the models will go unseen.", self._path)
        self._passed.add(part)

    def _embed(self) -> Floats:
        return self._stack.centred(self._stack.embed(list(_pictures(self._size, _PICTURES))))

    def _embed_tiles(self) -> Floats:
        return self._stack.embed_tiles(next(_pictures(self._size, 1)), 2, 2)

    def _hash(self) -> Floats:
        """Under a public key, so the stored symbols say nothing of the secret one."""
        vector, key = seed_noise(0, 0, 96), Key(bytes(KEY_BYTES))
        vector /= np.linalg.norm(vector)
        return np.array([self._stack.hasher.hash(key, vector, _SKETCH)], np.float32)

    def _estimate(self, inverter: ListedInverter) -> Floats:
        if (name := (id(inverter.plugin), self._size)) not in self._estimates:
            values = inverter.estimate(inverter.encode(list(_pictures(self._size, 1))), 0).ravel()
            self._estimates[name] = values[None, :: max(1, len(values) // _SKETCH) | 1].copy()
        return self._estimates[name]


def _pictures(size: tuple[int, int], count: int) -> Iterator[Image.Image]:
    """Coloured blocks under grain, made without any library's resampling."""
    width, height = size
    # The colour changes only at the edges of blocks and grains, so it is worked out once between.
    (down, y), (across, x) = (
        np.unique(np.arange(side) * [[3], [32]] // side, axis=1, return_counts=True)
        for side in (height, width)
    )
    for index in range(count):
        blocks = seed_noise(index, 0, 3, 3, 3)[np.ix_(down[0], across[0])]
        grain = seed_noise(index, 0, 32, 32, 1)[np.ix_(down[1], across[1])]
        colours = (128 + 55 * blocks + 20 * grain).clip(0, 255).astype(np.uint8)
        yield Image.fromarray(colours.repeat(x, axis=1).repeat(y, axis=0))


def _drift(then: Floats, now: Floats) -> float:
    """The median angle: rounding alone can flip one caption that was a near tie."""
    if then.shape != now.shape:
        return 180.0
    lengths = np.linalg.norm(then, axis=1) * np.linalg.norm(now, axis=1)
    cosines = (then * now).sum(axis=1) / np.maximum(lengths, 1e-20)
    return float(np.degrees(np.median(np.arccos(cosines.clip(-1, 1)))))
