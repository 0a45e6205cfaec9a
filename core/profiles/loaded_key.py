"""A key together with the stack that it seals with."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, Literal, Self

import numpy as np
from PIL.Image import Image

from sealmark.core.arrays import Floats, Integers
from sealmark.core.errors import PluginError, UnavailableError
from sealmark.core.keys import Key
from sealmark.core.profiles.inverters import ListedInverter
from sealmark.core.profiles.profile import LAYOUT
from sealmark.core.profiles.stack import Stack
from sealmark.core.verdict import Effort

EMBEDDER: Final = "embedder"
HASHER: Final = "hasher"
Part = ListedInverter | Literal["embedder", "hasher", "layout"]
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedKey:
    """Holds only keys that are scoped to a role: the root secret goes no further than `of`."""

    key_id: str
    stack: Stack
    sampler_key: Key
    hasher_key: Key
    state: str
    run_drift_check: Callable[[Part], None]
    """Called before a part is relied on. The first call runs it on probe pictures, and may store
    the result. Raises `DriftError` if that has changed, and `UnavailableError` if it can't run.
    """

    @classmethod
    def of(
        cls,
        root: Key,
        stack: Stack,
        state: str = "active",
        run_drift_check: Callable[[Part], None] = lambda part: None,
    ) -> Self:
        sampler_key, hasher_key = (root.derive("role", role) for role in ("sampler", "hasher"))
        return cls(root.id, stack, sampler_key, hasher_key, state, run_drift_check)

    @property
    def revoked(self) -> bool:
        return self.state == "revoked"

    @property
    def light_parts(self) -> list[Part]:
        """Those that are checked for drift, beside the inverters and the embedder."""
        return [HASHER, LAYOUT] if self.stack.layout else [HASHER]

    def warm_up(self, effort: Effort) -> None:
        """Load and check now what verifying would load on first use."""
        first, *later = self.stack.inverters_at(effort)
        needs_meaning = self.stack.detector.needs_meaning
        self.run_drift_check(first)
        if needs_meaning == "to-find":
            self.run_drift_check(EMBEDDER)
        optional: list[Part] = [*later, EMBEDDER] if needs_meaning == "to-judge" else [*later]
        for part in (*self.light_parts, *optional):
            try:
                self.run_drift_check(part)
            except UnavailableError as error:
                _log.warning("%s", skip_note(part_name(part), str(error)))

    def symbols(self, vector: Floats, context: bytes, patches: int) -> Integers:
        """Centre an embedding and hash it."""
        key = self.hasher_key.derive("context", context)
        return self._hash(key, self.stack.centred(vector[None])[0], patches)

    def tile_symbols(self, vectors: Floats, context: bytes, patches: int) -> Integers:
        """Hash each tile's vector."""
        key = self.hasher_key.derive("layout", context)
        return np.stack([self._hash(key, vector, patches) for vector in vectors])

    def _hash(self, key: Key, vector: Floats, patches: int) -> Integers:
        self.run_drift_check(HASHER)
        hasher = self.stack.hasher
        symbols = np.asarray(hasher.hash(key, vector, patches))
        if (
            symbols.shape != (patches,)
            or symbols.dtype.kind not in "iub"
            or not ((symbols >= 0) & (symbols < hasher.alphabet)).all()
        ):
            raise PluginError(
                f"the hasher did not give {patches} integers under {hasher.alphabet}; "
                "repair that plugin"
            )
        return symbols.astype(np.int64)


@dataclass(frozen=True)
class ImageMeaning:
    """A `Meaning`. It asks for the image's embedding only when it is used."""

    loaded_key: LoadedKey
    embedding: Callable[[], Floats]
    image: Image | None = None

    def __call__(self, context: bytes, patches: int) -> Integers:
        return self.loaded_key.symbols(self.embedding(), context, patches)

    @property
    def dimension(self) -> int:
        return len(self.embedding())

    def layout(self, context: bytes, rows: int, columns: int, patches: int) -> Integers:
        if self.image is None:
            raise PluginError("the sampler used the layout but gave no draft; repair that plugin")
        self.loaded_key.run_drift_check(LAYOUT)
        vectors = self.loaded_key.stack.embed_tiles(self.image, rows, columns)
        return self.loaded_key.tile_symbols(vectors, context, patches).reshape(rows, columns, -1)


def part_name(part: Part) -> str:
    return part if isinstance(part, str) else part.name


def skip_note(name: str, reason: str) -> str:
    if name == EMBEDDER:
        return f"Its meaning is not checked, since {reason}."
    return f"The slower inverter {name} is left out, since {reason}."
