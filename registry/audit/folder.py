"""The log's files in a home: all that must stay outside the database."""

import hashlib
import json
from contextlib import AbstractContextManager
from pathlib import Path

from sealmark.core.io.files import locked, replace_file, writing
from sealmark.core.profiles.profile import Profile
from sealmark.registry.audit.entries import profile_digest
from sealmark.registry.audit.errors import AuditError, Contradiction
from sealmark.registry.audit.notes import Checkpoint, PublicKey, SigningKey

VERSION = 1


class AuditFolder:
    def __init__(self, home: Path) -> None:
        self.path = home / "audit"
        self.settings_path = self.path / "settings.json"
        self.signing_key_path = self.path / "signing-key"
        self.checkpoint_path = self.path / "checkpoint"
        self.sqlite_path = self.path / "log.sqlite"

    @property
    def enabled(self) -> bool:
        """Any trace of a log counts, so that a lost file is an error and not a silent gap."""
        unmounted = self.path.is_symlink() and not self.path.exists()
        return unmounted or self.settings_path.exists() or self.checkpoint_path.exists()

    def url(self) -> str | None:
        """None for the SQLite file in this folder. It may hold a password."""
        if not self.enabled:
            raise AuditError(f"the log is off in {self.path.parent}; run `sealmark audit enable`")
        try:
            settings = json.loads(self._read(self.settings_path))
            if settings["version"] == VERSION:
                return None if settings["url"] is None else str(settings["url"])
        except (ValueError, KeyError, TypeError):
            pass  # raised below, so that no chained error holds the password
        raise AuditError(f"{self.settings_path} is damaged or too new; restore it, or upgrade")

    def save_url(self, url: str | None) -> None:
        replace_file(self.settings_path, json.dumps({"version": VERSION, "url": url}).encode())

    def signing_key(self) -> SigningKey:
        if key := SigningKey.parse(self._read(self.signing_key_path)):
            return key
        raise AuditError(
            f"{self.signing_key_path} is damaged; "
            "run `sealmark audit enable --signing-key` with its backup"
        )

    def checkpoint(self, key: PublicKey) -> Checkpoint:
        """The last one released here. A database that was rolled back contradicts it."""
        note = self._read(self.checkpoint_path).decode(errors="replace")
        try:
            return key.open(note, str(self.checkpoint_path))
        except Contradiction as error:
            raise Contradiction(f"{error}; put a recent checkpoint of this log there") from None

    def keep_profile(self, profile: Profile) -> None:
        """Profiles can be edited, so replay needs each one as it was."""
        path = self.path / "profiles" / f"{profile_digest(profile)}.toml"
        if not path.exists():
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
            return path.read_bytes()
        except OSError as error:
            raise AuditError(f"can't read {path} ({error.strerror}); restore it") from None
