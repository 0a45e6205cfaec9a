"""Reading text files: the profiles and prompts that people write, and a home's JSON."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from sealmark.core.errors import RequestError, SealmarkError
from sealmark.core.io.files import read_replaceable

MAX_BYTES = 64 * 2**20
Stored = TypeVar("Stored", bound=BaseModel)


def read_text(path: Path, what: str) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise RequestError(f"can't read {what} {path} ({error.strerror}); check the path") from None
    if len(data) > MAX_BYTES:
        raise RequestError(f"{what} {path} is over {MAX_BYTES // 2**20} MB; split it")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise RequestError(f"{what} {path} is not UTF-8 text; save it as UTF-8")
    return text


def read_prompts(path: Path) -> list[str]:
    """One prompt a line. Blank lines are skipped."""
    prompts = [" ".join(line.split()) for line in read_text(path, "prompts file").splitlines()]
    if not any(prompts):
        raise RequestError(f"prompts file {path} is empty; write one prompt a line")
    return list(filter(None, prompts))


def read_stored(
    kind: type[Stored], path: Path, error: type[SealmarkError], remedy: str = "restore it"
) -> Stored:
    """A missing file gives the defaults. Any other fault raises `error`."""
    try:
        return kind.model_validate_json(read_replaceable(path))
    except FileNotFoundError:
        return kind()
    except (OSError, ValidationError):
        raise error(f"{path} is damaged or too new; {remedy}, or upgrade") from None
