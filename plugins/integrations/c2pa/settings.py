"""A home's `c2pa.json`: who signs, and whose signatures are trusted."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from sealmark.core.errors import ProfileError
from sealmark.core.io.files import locked, replace_file
from sealmark.core.io.text import read_stored

_NAME = "c2pa.json"


class Signer(BaseModel):
    """It names the operator's files. Their private key is never copied."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    certificate: Path
    key: Path
    timestamp_url: str | None = None


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1] = 1
    signer: Signer | None = None
    anchors: str = ""
    """Root certificates, as PEM."""

    @classmethod
    def read(cls, home: Path) -> "Settings":
        return read_stored(cls, home / _NAME, ProfileError, "remove it")

    @classmethod
    def change(cls, home: Path, **changes: Any) -> None:
        with locked(home / "c2pa.lock", home):
            changed = cls.read(home).model_copy(update=changes)
            replace_file(home / _NAME, changed.model_dump_json(indent=1).encode() + b"\n")
