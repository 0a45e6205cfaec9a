"""Moves keys between homes, in one encrypted file that can carry their models too."""

import hashlib
import logging
import secrets
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Annotated, Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sealmark.core.errors import KeyringError, ModelError, UnavailableError
from sealmark.core.hookspecs import KeyEvent
from sealmark.core.io.files import creating, writing
from sealmark.core.profiles.loaded_key import EMBEDDER, LoadedKey, Part
from sealmark.core.profiles.pins import REVISION, Pin
from sealmark.core.profiles.profile import Profile
from sealmark.core.profiles.stack import Stack, StackBuilder
from sealmark.core.verdict import Effort
from sealmark.registry import vault
from sealmark.registry.keyring import Keyring
from sealmark.registry.probes import Probes
from sealmark.registry.store import Store

_log = logging.getLogger(__name__)
_MANIFEST = "manifest"
_MAX_MANIFEST = 2**28
_CHUNK = 2**22
_NONCE = bytes(12)  # each file has a key of its own
_PART = r"[^/\\:.\x00][^/\\:\x00]*"
_CONFIG = ConfigDict(
    extra="forbid", hide_input_in_errors=True, ser_json_bytes="hex", val_json_bytes="hex"
)


class _File(BaseModel):
    model_config = _CONFIG

    name: str = Field(pattern=rf"^{_PART}(/{_PART})*$")
    """Relative, with no part that is hidden or leads upwards."""
    member: str
    sha256: bytes
    key: bytes = Field(repr=False, min_length=32, max_length=32)
    tag: bytes = Field(min_length=16, max_length=16)


class _Manifest(BaseModel):
    model_config = _CONFIG

    version: Literal[1] = 1
    keyring: Keyring
    profiles: dict[str, Profile]
    probes: dict[str, Probes]
    models: dict[Annotated[str, Field(pattern=rf"^({REVISION})$")], list[_File]] = {}


@dataclass(frozen=True)
class Imported:
    before: Keyring
    after: Keyring
    models: int


def export_keys(store: Store, path: Path, passphrase: str, with_models: bool = False) -> Keyring:
    """Write every key, with its profile and probes. The log's signing key is not among them."""
    vault.require_strong(passphrase)
    builder = StackBuilder(store.catalog)
    with creating(path) as file, zipfile.ZipFile(file, "w") as archive:
        stacks = _settled(store, builder, with_models)
        keyring = Keyring(keys=[entry for entry in store.keyring().keys if entry.id in stacks])
        models: dict[str, list[_File]] = {}
        for entry in keyring.keys:
            # Another host must compare its models with the sealer's, not start a record of its own.
            if with_models or not (entry.pending or store.probes_path(entry.id).exists()):
                _probe(store.load_key(entry, stacks[entry.id]), required=with_models)
            for _, model, _ in stacks[entry.id].models() if with_models else ():
                if (revision := str(Pin.parse(model.pin()).revision)) not in models:
                    models[revision] = [_pack(archive, *pair) for pair in model.files().items()]
        manifest = _Manifest(
            keyring=keyring,
            profiles={key_id: stack.profile for key_id, stack in stacks.items()},
            probes={key_id: Probes.read(store.probes_path(key_id)) for key_id in stacks},
            models=models,
        )
        sealed = vault.encrypt("key-export", manifest.model_dump_json().encode(), passphrase)
        archive.writestr(_MANIFEST, sealed)
        store.record_events(KeyEvent(entry.id, "exported") for entry in keyring.keys)
    return keyring


def import_keys(store: Store, path: Path, passphrase: vault.Passphrase) -> Imported:
    """Merge an export into the home. No key is lost, and no revocation undone."""
    builder = StackBuilder(store.catalog)
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = _read_manifest(archive, passphrase, f"export {path}")
            for entry in manifest.keyring.keys:  # a missing plugin would make the home unusable
                store.stack(entry, builder, manifest.profiles[entry.id])
            for revision, files in manifest.models.items():
                _unpack(archive, files, store.model_path(revision), store.path)
    except OSError as error:
        raise KeyringError(f"can't read export {path} ({error.strerror}); check the path") from None
    except (zipfile.BadZipFile, KeyError, EOFError, InvalidTag):
        raise KeyringError(f"{path} is damaged, or is no key export; get a whole copy") from None

    before = Keyring()

    def edit(keyring: Keyring) -> Keyring:
        nonlocal before
        before, merged = keyring, keyring.merged(manifest.keyring)
        for entry in manifest.keyring.keys:
            # A key that was pinned elsewhere first takes the profile that names those revisions.
            known = any(o.id == entry.id and (entry.pending or not o.pending) for o in keyring.keys)
            own = store.profile_path(entry.id)
            profile = Profile.read(own) if known and own.exists() else manifest.profiles[entry.id]
            declared = [str(size) for size in builder.assemble(profile).generator.sizes]
            added = [size for size in merged.find(entry.id).sizes if size not in declared]
            if added:
                profile = profile.replace(generator=profile.generator | {"sizes": declared + added})
            if added or not (known and own.exists()):
                store.write_profile(entry.id, profile)
            manifest.probes[entry.id].merge_into(store.probes_path(entry.id))
        return merged

    store.record_events(KeyEvent(entry.id, "imported") for entry in manifest.keyring.keys)
    after = store.change(edit, may_start=True)
    return Imported(before, after, len(manifest.models))


def _settled(store: Store, builder: StackBuilder, strict: bool) -> dict[str, Stack]:
    """By key id, each stack, pinned if it can be: two homes must not pin one key differently."""
    stacks, faults = {}, []
    for entry in store.keyring().keys:
        stack = store.stack(entry, builder)
        try:
            stacks[entry.id] = store.pin_and_save(entry, stack, builder)
        except (ModelError, UnavailableError) as error:
            if stack.inverters[0].reads_pixels and not strict:
                stacks[entry.id] = store.pin_and_save(entry, stack, builder, pin=False)
                continue
            faults.append(error)
            _log.warning("Key %s has sealed nothing and is left out: %s.", entry.id[:8], error)
    if not stacks:
        raise faults[0]
    return stacks


def _probe(loaded_key: LoadedKey, required: bool) -> None:
    """This also fetches the weights: all of them if `required`, else those of a usual check."""
    inverters = loaded_key.stack.inverters_at(Effort.THOROUGH if required else Effort.NORMAL)
    parts: list[Part] = [*inverters, EMBEDDER]
    try:
        for part in parts:
            loaded_key.run_drift_check(part)
    except (ModelError, UnavailableError) as error:
        if required:
            raise
        _log.warning("Key %s goes without some of its probes: %s.", loaded_key.key_id[:8], error)


def _read_manifest(archive: zipfile.ZipFile, passphrase: vault.Passphrase, what: str) -> _Manifest:
    with archive.open(_MANIFEST) as file:
        sealed = file.read(_MAX_MANIFEST)
    try:
        return _Manifest.model_validate_json(vault.decrypt("key-export", sealed, passphrase, what))
    except ValidationError:
        pass  # raised below, so that no chained error holds the secrets
    raise KeyringError(f"{what} is malformed or of a newer version; upgrade Sealmark")


def _pack(archive: zipfile.ZipFile, name: str, source: Path) -> _File:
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
    return _File(name=name, member=member, sha256=digest.digest(), key=key, tag=encryptor.tag)


def _unpack(archive: zipfile.ZipFile, files: list[_File], folder: Path, home: Path) -> None:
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
