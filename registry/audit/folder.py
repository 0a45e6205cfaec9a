"""The log's files in a home: all that must stay outside the database."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from sealmark.core.io.files import locked, read_replaceable, replace_file, writing
from sealmark.core.profiles.profile import Profile
from sealmark.registry.audit.entries import profile_digest
from sealmark.registry.audit.errors import RECOVER, AuditError, Contradiction
from sealmark.registry.audit.notes import Checkpoint, PublicKey, SigningKey
from sealmark.registry.audit.receipts import check_receipt
from sealmark.registry.state_folder import StateFolder

VERSION = 1
_LOGGED = "logged-"


class AuditFolder:
    def __init__(self, home: Path) -> None:
        self.home, self.path = home, home / "audit"
        self.disabled_path = self.path / "disabled"
        self.settings_path = self.path / "settings.json"
        self.signing_key_path = self.path / "signing-key"
        self.checkpoint_path = self.path / "checkpoint"
        self.sqlite_path = self.path / "log.sqlite"

    @property
    def exists(self) -> bool:
        """Any trace of a log counts, so that a lost file is an error and not a silent gap."""
        files = self.settings_path, self.checkpoint_path, self.signing_key_path, self.sqlite_path
        unmounted = self.path.is_symlink() and not self.path.exists()
        if unmounted or any(path.exists() for path in files):
            return True
        logged = StateFolder(self.home).names(_LOGGED)
        return any((self.home / "profiles" / f"{key_id}.toml").exists() for key_id in logged)

    @property
    def enabled(self) -> bool:
        return self.exists and not self.disabled

    @property
    def disabled(self) -> bool:
        """Only the receipt of `audit disable` says so, and only while nothing has come after it."""
        if not self.disabled_path.exists():
            return False
        with suppress(AuditError, ValueError):
            key = self.signing_key().public
            proven = check_receipt(self._read(self.disabled_path).decode(), key)
            is_last = all(proven.checkpoint.size >= g.size for g in self.guards(key).values())
            return proven.entry.get("event") == "disabled" and is_last
        return False

    def url(self) -> str | None:
        """None for the SQLite file in this folder. It may hold a password."""
        if not self.exists:
            raise AuditError(f"the log is off in {self.home}; run `sealmark audit enable`")
        if self.signing_key_path.exists() and not self.settings_path.exists():
            raise AuditError(
                f"{self.settings_path} is missing; run `sealmark audit enable`, with the "
                "database's URL unless that is in the home"
            )
        try:
            settings = json.loads(self._read(self.settings_path))
            if settings["version"] == VERSION:
                return None if settings["url"] is None else str(settings["url"])
        except (ValueError, KeyError, TypeError):
            pass  # raised below, so that no chained error holds the password
        raise AuditError(
            f"{self.settings_path} is damaged or too new; run `sealmark restore`, or upgrade"
        )

    def save_url(self, url: str | None) -> None:
        replace_file(self.settings_path, json.dumps({"version": VERSION, "url": url}).encode())

    def signing_key(self) -> SigningKey:
        if key := SigningKey.parse(self._read(self.signing_key_path)):
            return key
        raise AuditError(
            f"{self.signing_key_path} is damaged; "
            "run `sealmark restore`, or `sealmark audit enable --signing-key` with its backup"
        )

    def guards(self, key: PublicKey, required: bool = True) -> dict[str, Checkpoint]:
        """By a name for each, the last checkpoints released here. A rolled-back database
        contradicts them. Unless the home's is `required`, any that can't be read is left out.
        """
        guards, state = {}, StateFolder(self.home)
        try:
            note = self._read(self.checkpoint_path).decode(errors="replace")
            guards["the home's checkpoint"] = key.open(note, str(self.checkpoint_path))
        except AuditError as error:
            if required:
                cause = str(error).partition(";")[0]
                raise type(error)(f"{cause}; run `sealmark audit enable` to repair it") from None
        with suppress(Contradiction):
            note = state.read(_outside_name(key)).decode(errors="replace")
            guards[f"the checkpoint in {state.path}"] = key.open(note)
        return guards

    def set_guards(self, key: PublicKey, head: Checkpoint) -> None:
        replace_file(self.checkpoint_path, head.note.encode())
        StateFolder(self.home).write(_outside_name(key), head.note.encode())

    def note_logged(self, key_ids: Iterable[str]) -> None:
        """So that the log is missed even if this whole folder goes."""
        state = StateFolder(self.home)
        for key_id in set(key_ids) - set(state.names(_LOGGED)):
            state.write(_LOGGED + key_id)

    def keep_profile(self, profile: Profile) -> None:
        """Profiles can be edited, so replay needs each one as it was."""
        path = self.path / "profiles" / f"{profile_digest(profile)}.toml"
        if not path.exists() or self._read(path) != profile.toml().encode():
            with writing(path):
                path.parent.mkdir(exist_ok=True)
            replace_file(path, profile.toml().encode())

    def profile(self, digest: str) -> Profile:
        path = self.path / "profiles" / f"{digest}.toml"
        if not path.exists() or hashlib.sha256(self._read(path)).hexdigest() != digest:
            raise AuditError(
                f"the recorded profile {path} is missing or changed; "
                "copy it from the home that made the decision"
            )
        return Profile.read(path)

    def locked(self) -> AbstractContextManager[None]:
        return locked(self.path / "lock", self.path.parent, self.path)

    def _read(self, path: Path) -> bytes:
        try:
            return read_replaceable(path)
        except OSError as error:
            raise AuditError(f"can't read {path} ({error.strerror}); {RECOVER}") from None


def _outside_name(key: PublicKey) -> str:
    return f"checkpoint-{key.material.hex()[:32]}"
