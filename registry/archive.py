"""A ZIP file of encrypted members, with a manifest under a passphrase that holds their keys."""

import hashlib
import secrets
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, TypeVar

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sealmark.core.errors import KeyringError
from sealmark.core.io.files import writing
from sealmark.registry import vault

_MANIFEST = "manifest"
_MAX_MANIFEST = 2**28
_CHUNK = 2**22
_NONCE = bytes(12)  # each file has a key of its own
_PART = r"[^/\\:.\x00][^/\\:\x00]*"
CONFIG = ConfigDict(
    extra="forbid", hide_input_in_errors=True, ser_json_bytes="hex", val_json_bytes="hex"
)
Manifest = TypeVar("Manifest", bound=BaseModel)


class PackedFile(BaseModel):
    model_config = CONFIG

    name: str = Field(pattern=rf"^{_PART}(/{_PART})*$")
    """Relative, with no part that is hidden or leads upwards."""
    member: str
    sha256: bytes
    key: bytes = Field(repr=False, min_length=32, max_length=32)
    tag: bytes = Field(min_length=16, max_length=16)


@contextmanager
def opened(path: Path, what: str) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except OSError as error:
        raise KeyringError(f"can't read {what} {path} ({error.strerror}); check the path") from None
    except (zipfile.BadZipFile, KeyError, EOFError, InvalidTag):
        raise KeyringError(f"{path} is damaged, or is no {what}; get a whole copy") from None


def write_manifest(
    archive: zipfile.ZipFile, kind: vault.Kind, manifest: BaseModel, passphrase: str
) -> None:
    archive.writestr(
        _MANIFEST, vault.encrypt(kind, manifest.model_dump_json().encode(), passphrase)
    )


def read_manifest(
    archive: zipfile.ZipFile, kind: vault.Kind, model: type[Manifest], passphrase: vault.Passphrase
) -> Manifest:
    with archive.open(_MANIFEST) as file:
        sealed, what = file.read(_MAX_MANIFEST), str(archive.filename)
    try:
        return model.model_validate_json(vault.decrypt(kind, sealed, passphrase, what))
    except ValidationError:
        pass  # raised below, so that no chained error holds the secrets
    raise KeyringError(f"{what} is malformed or of a newer version; upgrade Sealmark")


def pack(archive: zipfile.ZipFile, name: str, source: Path) -> PackedFile:
    key, digest = secrets.token_bytes(32), hashlib.sha256()
    member, cipher = (
        f"files/{len(archive.filelist)}",
        Cipher(algorithms.AES(key), modes.GCM(_NONCE)),
    )
    encryptor = cipher.encryptor()
    with source.open("rb") as file, archive.open(member, "w", force_zip64=True) as packed:
        for chunk in _chunks(file):
            digest.update(chunk)
            packed.write(encryptor.update(chunk))
        packed.write(encryptor.finalize())
    return PackedFile(name=name, member=member, sha256=digest.digest(), key=key, tag=encryptor.tag)


def unpack(archive: zipfile.ZipFile, files: list[PackedFile], folder: Path, home: Path) -> None:
    """The folder appears whole and checked, or not at all."""
    if folder.is_dir():
        return
    with writing(folder):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=".", dir=folder.parent))
        try:
            for entry in files:
                cipher = Cipher(algorithms.AES(entry.key), modes.GCM(_NONCE, entry.tag))
                decryptor, target = cipher.decryptor(), staging / entry.name
                target.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(entry.member) as packed, target.open("w+b") as file:
                    file.writelines(map(decryptor.update, _chunks(packed)))
                    file.write(decryptor.finalize())
                    file.seek(0)
                    if hashlib.file_digest(file, "sha256").digest() != entry.sha256:
                        raise InvalidTag
            if not folder.is_dir():
                staging.rename(folder)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, _CHUNK), b"")
