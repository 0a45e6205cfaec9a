"""A key together with the stack that it seals with."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, Literal, Self

import numpy as np

from sealmark.core.arrays import Floats, Integers
from sealmark.core.effort import Effort
from sealmark.core.errors import PluginError, UnavailableError
from sealmark.core.inverters import ListedInverter
from sealmark.core.keys import Key
from sealmark.core.stack import Stack

EMBEDDER: Final = "embedder"
Part = ListedInverter | Literal["embedder"]
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Signet:
    """Holds only keys that are scoped to a role: the root secret goes no further than `of`."""

    key_id: str
    stack: Stack
    sampler_key: Key
    hasher_key: Key
    state: str
    check: Callable[[Part], None]
    """Called before a part is relied on. Raises `DriftError` if it has changed, and
    `UnavailableError` if it can't run here.
    """

    @classmethod
    def of(
        cls,
        root: Key,
        stack: Stack,
        state: str = "active",
        check: Callable[[Part], None] = lambda part: None,
    ) -> Self:
        sampler_key, hasher_key = (root.derive("role", role) for role in ("sampler", "hasher"))
        return cls(root.id, stack, sampler_key, hasher_key, state, check)

    @property
    def revoked(self) -> bool:
        return self.state == "revoked"

    def warm_up(self, effort: Effort) -> None:
        """Load and check now what verifying would load on first use."""
        first, *later = self.stack.inverters_at(effort)
        needs_meaning = self.stack.detector.needs_meaning
        self.check(first)
        if needs_meaning == "to-find":
            self.check(EMBEDDER)
        optional: list[Part] = [*later, EMBEDDER] if needs_meaning == "to-judge" else [*later]
        for part in optional:
            try:
                self.check(part)
            except UnavailableError as error:
                _log.warning("%s", skip_note(part_name(part), str(error)))

    def symbols(self, vector: Floats, context: bytes, patches: int) -> Integers:
        """Centre an embedding and hash it."""
        hasher = self.stack.hasher
        key = self.hasher_key.derive("context", context)
        symbols = np.asarray(hasher.hash(key, self.stack.centred(vector[None])[0], patches))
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


def part_name(part: Part) -> str:
    return part if isinstance(part, str) else part.name


def skip_note(name: str, reason: str) -> str:
    if name == EMBEDDER:
        return f"Content is not checked, since {reason}."
    return f"The slower inverter {name} is left out, since {reason}."
