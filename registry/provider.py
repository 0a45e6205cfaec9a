"""A home's `provider.json`: the name by which the public knows its operator."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from sealmark.core.errors import ProfileError
from sealmark.core.io.files import replace_file
from sealmark.core.io.text import read_stored
from sealmark.core.labels import checked_name

_NAME = "provider.json"


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1] = 1
    name: str | None = None


def read_provider(home: Path) -> str | None:
    return read_stored(_File, home / _NAME, ProfileError, "run `sealmark provider NAME`").name


def write_provider(home: Path, name: str) -> None:
    text = _File(name=checked_name(name, "provider's name")).model_dump_json()
    replace_file(home / _NAME, text.encode() + b"\n")
