"""Reading a home's JSON files that need not exist."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from sealmark.core.errors import SealmarkError

Stored = TypeVar("Stored", bound=BaseModel)


def read_stored(
    kind: type[Stored], path: Path, error: type[SealmarkError], remedy: str = "restore it"
) -> Stored:
    """A missing file gives the defaults. Any other fault raises `error`."""
    try:
        return kind.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return kind()
    except (OSError, ValidationError):
        raise error(f"{path} is damaged or too new; {remedy}, or upgrade") from None
