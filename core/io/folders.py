"""Finds the images in folders."""

import mimetypes
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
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
        yield from (list(walk(path, _is_image)) or [path]) if os.path.isdir(path) else [path]  # noqa: PTH112 (may be too long)


def walk(folder: str, wanted: Callable[[Path], bool]) -> Iterator[str]:
    """The wanted files at any depth, in sorted order, and each folder that can't be read."""
    seen: set[tuple[int, int]] = set()
    waiting = [(folder, True)]
    while waiting:
        path, is_folder = waiting.pop()
        if not is_folder:
            yield from [path] * wanted(Path(path))
            continue
        try:
            status = Path(path).stat()
            if (identity := (status.st_dev, status.st_ino)) not in seen:  # else a link back up
                seen.add(identity)
                entries = sorted(os.scandir(path), key=lambda entry: entry.name, reverse=True)
                waiting += [(e.path, _is_folder(e)) for e in entries if not _could_block(e)]
        except OSError:
            yield path


def _is_folder(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):
        return entry.is_dir()
    return False


def _could_block(entry: os.DirEntry[str]) -> bool:
    """As reading a pipe or a device can."""
    with suppress(OSError):
        return not (entry.is_file() or entry.is_dir()) and bool(entry.stat())
    return False


def _is_image(path: Path) -> bool:
    return _named_as_image(path) or has_image_header(path)  # a damaged image is not skipped


def _named_as_image(path: Path) -> bool:
    if path.name.startswith("._"):  # macOS leaves one of these beside each file that it copies
        return False
    kind = mimetypes.types_map.get(suffix := path.suffix.lower(), "")
    return suffix in _SUFFIXES or (kind.startswith("image/") and suffix not in _DRAWINGS)
