"""Writing files without losing any."""

import os
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO, TypeVar

from sealmark.core.errors import RequestError

T = TypeVar("T")
_BINARY = getattr(os, "O_BINARY", 0)
_SHARING_RETRIES = 200 if os.name == "nt" else 0


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RequestError(
            f"can't write {path} ({error.strerror}); check its permissions and free space"
        ) from None


@contextmanager
def locked(path: Path, *folders: Path) -> Iterator[None]:
    """Hold a lock file. First make `folders`, outermost first, for their owner alone."""
    from filelock import FileLock

    with writing(path.parent):
        for folder in folders:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = FileLock(path, mode=0o600).acquire(poll_interval=0.005)
    with lock:
        yield


def names_in(folder: Path) -> list[str]:
    """Sorted. A folder that can't be listed has none."""
    with suppress(OSError):
        return sorted(entry.name for entry in os.scandir(folder))
    return []


def set_aside(path: Path) -> Path:
    """Rename a damaged file, which may yet hold something that can be saved."""
    names = (path.with_name(f"{path.name}.{number}.damaged") for number in count(1))
    with writing(path):
        return path.rename(next(name for name in names if not name.exists()))


def prepare_folder(folder: Path) -> None:
    """Make a folder and prove it writable, before any long work."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


def write_new(folder: Path, stem: str, suffix: str, data: bytes) -> Path:
    """Write `stem.suffix`, or `stem-2.suffix` and so on if that is taken. Never overwrites."""
    with writing(folder):
        for number in count(1):
            path = folder / (f"{stem}{suffix}" if number == 1 else f"{stem}-{number}{suffix}")
            with suppress(FileExistsError), _new_file(path, private=False) as file:
                file.write(data)
                break
    return path


@contextmanager
def creating(path: Path) -> Iterator[BinaryIO]:
    """A new file that only its owner can read. It is removed again if the block fails."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with _new_file(path, private=True) as file:
                yield file
        except FileExistsError:
            raise RequestError(f"{path} already exists; choose another name") from None


def replace_file(path: Path, data: bytes, *, private: bool = True) -> None:
    """Write a file so that a reader sees all of it or none.

    A private one is for its owner alone, and is on the disk before this returns.
    """
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    with writing(path):
        try:
            with _new_file(temporary, private) as file:
                file.write(data)
            _patiently(lambda: temporary.replace(path))
        finally:
            temporary.unlink(missing_ok=True)
        if private and os.name == "posix":  # the new name is durable only once its folder is
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


def read_replaceable(path: Path) -> bytes:
    """A file that another process may be giving to `replace_file` just now."""
    return _patiently(path.read_bytes)


def _patiently(use: Callable[[], T]) -> T:
    """Windows refuses to replace a file while it is open, or to open it while it is replaced."""
    for _ in range(_SHARING_RETRIES):
        with suppress(PermissionError):
            return use()
        time.sleep(0.01)
    return use()


@contextmanager
def _new_file(path: Path, private: bool) -> Iterator[BinaryIO]:
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY
    descriptor = os.open(path, flags, 0o600 if private else 0o666)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            if private:
                file.flush()
                os.fsync(descriptor)
    except BaseException:
        path.unlink()
        raise
