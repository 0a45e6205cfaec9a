"""One encrypted file with all that a home needs: keys, profiles, tokens, settings and the log."""

import json
import shutil
import tempfile
import tomllib
import zipfile
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel

from sealmark.core.errors import KeyringError, ProfileError, RequestError
from sealmark.core.hookspecs import KeyEvent
from sealmark.core.io.files import creating, set_aside, writing
from sealmark.core.io.folders import walk
from sealmark.core.profiles.profile import Profile
from sealmark.core.profiles.stack import StackBuilder
from sealmark.registry import archive, vault
from sealmark.registry.audit import snapshots
from sealmark.registry.audit.folder import AuditFolder
from sealmark.registry.audit.log import AuditLog
from sealmark.registry.audit.notes import SigningKey
from sealmark.registry.keyring import Entry, Keyring
from sealmark.registry.state_folder import StateFolder
from sealmark.registry.store import Store

_DATABASE = "audit/log.sqlite"
_NOT_KEPT = ("lock", ".damaged", ".sqlite", ".sqlite-journal")
_PARSERS = {".json": json.loads, ".toml": tomllib.loads}


class _Manifest(BaseModel):
    model_config = archive.CONFIG

    version: Literal[1] = 1
    made: AwareDatetime
    keyring: Keyring
    """For merging. Among the files is the keyring as it was stored, which may be encrypted."""
    files: list[archive.PackedFile]
    checkpoint: str | None


@dataclass
class Restored:
    made: datetime
    files: list[str] = field(default_factory=list)
    keyring: str | None = None
    """What protects a keyring that was put back."""
    log: str | None = None
    """What became of the audit log, as a sentence."""


def back_up(store: Store, path: Path, passphrase: str) -> None:
    """It takes the place of an earlier backup only when it is whole, and has all of it."""
    vault.require_strong(passphrase)
    store.hear_of_revocations()
    keyring, builder = store.keyring(), StackBuilder(store.catalog)
    for entry in keyring.keys:
        store.stack(entry, builder)
    if path.exists():
        _require_superseded(path, store, passphrase)
    StateFolder(store.path).save_id()
    store.record_events(KeyEvent(entry.id, "exported") for entry in keyring.keys)
    files = _files_of(store.path, but=path)
    if damaged := [file for name, file in files.items() if not _parses(file, name)]:
        raise KeyringError(f"{damaged[0]} is damaged; restore or remove it, and back up again")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(prefix=".", dir=store.path) as private,
            tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as beside,
        ):
            note = None
            if AuditFolder(store.path).exists:
                files[_DATABASE], files["audit/checkpoint"] = (
                    Path(private, "log"),
                    Path(private, "head"),
                )
                with closing(AuditLog.open(store.path)) as log:
                    note = snapshots.take(log, files[_DATABASE]).note
                files["audit/checkpoint"].write_bytes(note.encode())
            with creating(new := Path(beside, "new")) as file, zipfile.ZipFile(file, "w") as target:
                packed = [archive.pack(target, *pair) for pair in files.items()]
                manifest = _Manifest(
                    made=datetime.now(UTC), keyring=keyring, files=packed, checkpoint=note
                )
                archive.write_manifest(target, "backup", manifest, passphrase)
            new.replace(path)


def restore(store: Store, path: Path, passphrase: vault.Passphrase, url: str | None) -> Restored:
    """Put back what is missing or damaged. What is newer stays, so doing it again changes nothing.

    The log goes to the database at `url`, or else to where it was.
    """
    with archive.opened(path, "backup") as source:
        manifest = archive.read_manifest(source, "backup", _Manifest, passphrase)
        with writing(store.path):
            store.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            scratch = tempfile.TemporaryDirectory(prefix=".", dir=store.path)
        with scratch:
            archive.unpack(source, manifest.files, copy := Path(scratch.name, "home"), store.path)
            return _restore_from(store, copy, manifest, url)


def _restore_from(store: Store, copy: Path, manifest: _Manifest, url: str | None) -> Restored:
    store.set_aside_if_damaged()
    had_keyring, folder, old = store.exists, AuditFolder(store.path), AuditFolder(copy)
    names = [
        file.name for file in manifest.files if file.name not in (_DATABASE, "audit/checkpoint")
    ]
    restored, has_log = Restored(manifest.made), old.sqlite_path.exists()
    if has_log and not snapshots.is_same_log(folder, old):
        names, has_log = [name for name in names if not name.startswith("audit/")], False
        restored.log = "This home has another audit log, so the backup's was left out."
    if url and has_log:
        snapshots.require_no_other_database(folder, url)
    restored.files = [name for name in names if _put_back(copy / name, store.path / name, name)]
    try:
        if has_log:
            restored.log = snapshots.put_back(folder, old.sqlite_path, url, manifest.made)
    finally:  # the keys must not wait for a database
        if had_keyring and (own := store.keyring()) != own.merged(manifest.keyring, True):
            restored.files.append(store.keyring_path.name)
            store.change(lambda keyring: keyring.merged(manifest.keyring, restoring=True))
        if not had_keyring:
            restored.keyring = (
                "the passphrase that it had then" if store.encrypted else "no passphrase"
            )
        restored.files += _mend_profiles(
            store, store.keyring() if had_keyring else manifest.keyring, copy
        )
    return restored


def _mend_profiles(store: Store, keyring: Keyring, copy: Path) -> list[str]:
    """A key whose profile doesn't fit it gets the backup's. A key that is newer than the backup
    gets any that fits, since a rotation mostly keeps the profile.
    """
    builder, mended = StackBuilder(store.catalog), []

    def fits(entry: Entry, path: Path) -> bool:
        with suppress(ProfileError, RequestError):
            return bool(store.stack(entry, builder, Profile.read(path)))
        return False

    for entry in keyring.keys:
        if not fits(entry, own := store.profile_path(entry.id)):
            saved = [copy / "profiles" / f"{one.id}.toml" for one in (entry, *keyring.keys[::-1])]
            logged = sorted(AuditFolder(store.path).path.glob("profiles/*.toml"))
            if source := next((path for path in (*saved, *logged) if fits(entry, path)), None):
                if own.exists():
                    set_aside(own)
                store.write_profile(entry.id, Profile.read(source))
                mended.append(f"profiles/{own.name}")
    return mended


def _put_back(source: Path, target: Path, name: str) -> bool:
    with writing(target):
        if target.exists():
            size = target.stat().st_size
            with source.open("rb") as whole:
                is_cut = size < source.stat().st_size and whole.read(size) == target.read_bytes()
            if not is_cut and _parses(target, name):
                return False
            set_aside(target)
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with creating(target) as file, source.open("rb") as whole:
            shutil.copyfileobj(whole, file)
    return True


def _parses(path: Path, name: str) -> bool:
    if name == "audit/signing-key":
        return SigningKey.parse(path.read_bytes()) is not None
    parser = None if name.startswith("models/") else _PARSERS.get(path.suffix)
    with suppress(ValueError):
        return parser is None or bool(parser(path.read_text("utf-8-sig")))
    return False


def _files_of(home: Path, but: Path) -> dict[str, Path]:
    paths = map(Path, walk(str(home), lambda _: True))
    named = {path.relative_to(home).as_posix(): path for path in paths if path != but.absolute()}
    return {
        name: path
        for name, path in sorted(named.items())
        if "/." not in f"/{name}" and not name.endswith(_NOT_KEPT) and path.is_file()
    }


def _require_superseded(path: Path, store: Store, passphrase: str) -> None:
    reason = "is no earlier backup under this passphrase"
    with suppress(KeyringError), archive.opened(path, "backup") as source:
        earlier = archive.read_manifest(source, "backup", _Manifest, lambda: passphrase)
        if {e.id for e in earlier.keyring.keys} - {e.id for e in store.keyring().keys}:
            reason = "has keys that this home lacks"
        elif earlier.checkpoint and not snapshots.continues(
            AuditFolder(store.path), earlier.checkpoint
        ):
            reason = "has log entries that this home lacks"
        else:
            return
    raise KeyringError(f"{path} exists, and {reason}; keep it, and choose another name")
