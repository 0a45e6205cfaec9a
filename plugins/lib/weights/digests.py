"""The revision of a model's folder. Hashing gigabytes is slow, so the result is kept."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

import platformdirs

from sealmark.core.errors import RequestError
from sealmark.core.io.files import replace_file
from sealmark.core.keys import encode_labels

_MODEL_FILES = {".safetensors", ".bin", ".json", ".txt", ".model", ".jinja"}


def model_files(folder: Path) -> dict[str, Path]:
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.suffix in _MODEL_FILES)
    visible = (path.as_posix() for path in paths if not any(p[0] == "." for p in path.parts))
    return {name: folder / name for name in sorted(visible)}


def folder_digest(folder: Path) -> str:
    files = model_files(folder)
    kept = Path(platformdirs.user_cache_dir("sealmark", False), "digests", _stamp(files))
    with suppress(OSError, ValueError):
        if re.fullmatch("sha256:[0-9a-f]{64}", digest := kept.read_text()):
            return digest
    total = hashlib.sha256()
    for name, path in files.items():
        with path.open("rb") as file:
            total.update(encode_labels(name, hashlib.file_digest(file, "sha256").digest()))
    digest = f"sha256:{total.hexdigest()}"
    with suppress(OSError, RequestError):
        kept.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        replace_file(kept, digest.encode(), private=False)
    return digest


def _stamp(files: dict[str, Path]) -> str:
    """Any write to a file changes this, even one that puts back its time of modification."""
    stamp = hashlib.sha256()
    for name, path in files.items():
        status = path.stat()
        times = status.st_mtime_ns, status.st_ctime_ns
        stamp.update(encode_labels(name, os.fsencode(path), status.st_ino, status.st_size, *times))
    return stamp.hexdigest()
