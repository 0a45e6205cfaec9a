"""Receipts: c2sp.org/tlog-proof@v1, with the entry in the `extra` line."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sealmark.core.errors import RequestError
from sealmark.core.io.folders import walk
from sealmark.core.io.text import read_text
from sealmark.registry.audit import entries, merkle
from sealmark.registry.audit.errors import Contradiction
from sealmark.registry.audit.notes import NUMBER, Checkpoint, PublicKey, from_base64, to_base64

_HEADER = "c2sp.org/tlog-proof@v1"
_RECEIPT = re.compile(
    rf"{re.escape(_HEADER)}\nextra (\S+)\nindex {NUMBER}\n((?:\S+\n){{0,64}})\n(.+)", re.DOTALL
)


@dataclass(frozen=True)
class Proven:
    entry: entries.Entry
    index: int
    checkpoint: Checkpoint


def write_receipt(body: bytes, index: int, proof: Sequence[bytes], checkpoint: Checkpoint) -> str:
    lines = [_HEADER, f"extra {to_base64(body)}", f"index {index}", *map(to_base64, proof)]
    return "\n".join([*lines, "", checkpoint.note])


def check_receipt(text: str, key: PublicKey) -> Proven:
    """Needs only the public key. Raises `Contradiction`."""
    try:
        if not (match := _RECEIPT.fullmatch(text)):
            raise ValueError
        body, index = from_base64(match[1]), int(match[2])
        proof = [from_base64(line) for line in match[3].split("\n")[:-1]]
    except ValueError:
        raise Contradiction("the receipt is malformed") from None
    head = key.open(match[4], "the receipt's checkpoint")
    if not merkle.proves_inclusion(merkle.leaf_hash(body), index, head.size, proof, head.root):
        raise Contradiction("the receipt's entry is not in the tree that was signed")
    return Proven(entries.parse(body), index, head)


def read_signed(path: Path, what: str) -> str:
    """A receipt or checkpoint, with line ends as they were signed: mail and shells change them."""
    return read_text(path, what).replace("\r\n", "\n").rstrip("\n") + "\n"


def read_receipt(path: Path, key: PublicKey) -> Proven:
    """Raises `Contradiction`, with the file's name."""
    try:
        return check_receipt(read_signed(path, "receipt"), key)
    except Contradiction as error:
        raise Contradiction(f"in {path}, {error}") from None


def files_under(paths: Iterable[Path]) -> list[Path]:
    """Each file; and from each folder, those named as receipts, or that begin as one."""
    files = []
    for path in paths:
        found = [Path(name) for name in walk(str(path), _is_receipt)] if path.is_dir() else [path]
        if not found:
            raise RequestError(f"there is no receipt under {path}; check the path")
        files += found
    return files


def _is_receipt(path: Path) -> bool:
    if path.name.startswith("._"):  # macOS leaves one of these beside each file that it copies
        return False
    with suppress(OSError), path.open("rb") as file:
        return path.suffix.lower() == ".tlog-proof" or _HEADER.encode() in file.read(64)
    return True  # reading it will say why it can't be read
