"""Reading the text files that people write: profiles and prompts."""

from pathlib import Path

from sealmark.core.errors import RequestError

MAX_BYTES = 64 * 2**20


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
