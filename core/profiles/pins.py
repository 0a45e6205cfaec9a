"""Model references: "location@revision", where the location is a hub id or a folder."""

import re
from typing import NamedTuple, Self

REVISION = "[0-9a-f]{40}|sha256:[0-9a-f]{64}"
_PINNED = re.compile(f"(.+)@({REVISION})", re.DOTALL)


class Pin(NamedTuple):
    location: str
    revision: str | None
    """A hub commit, or "sha256:" and a digest of a folder's files."""

    @classmethod
    def parse(cls, reference: str) -> Self:
        match = _PINNED.fullmatch(reference)
        return cls(match[1], match[2]) if match else cls(reference, None)

    def __str__(self) -> str:
        return f"{self.location}@{self.revision}" if self.revision else self.location


def identity(value: object) -> object:
    """An option's value, less what may change freely: where pinned weights are kept."""
    return (Pin.parse(value).revision or value) if isinstance(value, str) else value
