"""Finds the images in folders."""

import mimetypes
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from sealmark.core.io.images import has_image_header

_SUFFIXES = {".avif", ".heic", ".heif", ".jfif", ".jxl", ".webp"}
"""Those that `mimetypes` may not know."""
_DRAWINGS = {".ico", ".svg"}


def expand(paths: Iterable[str]) -> Iterator[str]:
    """Each path, with a folder replaced by the images under it, in sorted order.

    A folder that can't be read, or that holds no image, stays: reading it gives the error.
    """
    for path in paths:
        yield from (list(_walk(path, set())) or [path]) if Path(path).is_dir() else [path]


def _walk(folder: str, seen: set[Path]) -> Iterator[str]:
    if (real := Path(folder).resolve()) in seen:  # a link back up
        return
    seen.add(real)
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        yield folder
        return
    for entry in entries:
        path = Path(entry.path)
        if path.is_dir():
            yield from _walk(entry.path, seen)
        elif path.exists() and not path.is_file():  # reading a pipe or a device could block
            continue
        elif _named_as_image(path) or has_image_header(path):  # a damaged image is not skipped
            yield entry.path


def _named_as_image(path: Path) -> bool:
    if path.name.startswith("._"):  # macOS leaves one of these beside each file that it copies
        return False
    kind = mimetypes.types_map.get(suffix := path.suffix.lower(), "")
    return suffix in _SUFFIXES or (kind.startswith("image/") and suffix not in _DRAWINGS)
