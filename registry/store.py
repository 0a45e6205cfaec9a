"""A home on disk: the keyring, and one profile for each key."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import platformdirs
from filelock import FileLock

from sealmark.core.catalog import Catalog
from sealmark.core.errors import KeyringError, ProfileError
from sealmark.core.files import replace_private, writing
from sealmark.core.home import Home
from sealmark.core.pins import identity
from sealmark.core.profile import Calibration, Profile
from sealmark.core.signet import Signet
from sealmark.core.stack import Stack, Workshop
from sealmark.registry.keyring import Entry, Keyring


class Store:
    def __init__(self, path: str | os.PathLike[str] | None, catalog: Catalog) -> None:
        default = os.environ.get("SEALMARK_HOME") or platformdirs.user_data_dir("sealmark", False)
        self.path = Path(default if path is None else path).expanduser().absolute()
        self.keyring_path = self.path / "keyring.json"
        self.catalog = catalog

    def profile_path(self, key_id: str) -> Path:
        return self.path / "profiles" / f"{key_id}.toml"

    def require_empty(self) -> None:
        if os.path.lexists(self.keyring_path):
            raise KeyringError(
                f"{self.path} already has a key, and init never replaces one; "
                "set SEALMARK_HOME to another folder for a separate key"
            )

    def create(self, stack: Stack) -> str:
        """Start the home with a new key for this stack, and give the key's id."""
        with self._locked():
            self.require_empty()
            entry = self._new_entry(stack)
            Keyring(keys=[entry]).write(self.keyring_path)
        return entry.id

    def rotate(self, stack: Stack) -> str:
        """Seal with a new key from now on, and give its id. The old keys go on verifying."""
        with self._locked():
            retired = {"state": "retired"}
            old = [
                e.model_copy(update=retired) if e.state == "active" else e
                for e in self.keyring().keys
            ]
            entry = self._new_entry(stack)
            Keyring(keys=[*old, entry]).write(self.keyring_path)
        return entry.id

    def set_thresholds(self, key_id: str, calibration: Calibration) -> None:
        """Replace a key's calibration with one that has the same centre."""
        with self._locked():
            path = self.profile_path(key_id)
            old = Profile.read(path)
            if (new := old.calibrated(calibration)).shaping() != old.shaping():
                raise ProfileError("the centre is frozen with the key; a new one needs a new key")
            replace_private(path, new.toml().encode())

    def open(self, device: str | None = None) -> Home:
        workshop = Workshop(self.catalog, device)
        return Home(self.path, _StoredKeys(self, workshop), workshop)

    def keyring(self) -> Keyring:
        if not os.path.lexists(self.keyring_path):
            raise KeyringError(
                f"there is no key in {self.path}; run `sealmark init`, or set SEALMARK_HOME"
            )
        return Keyring.read(self.keyring_path)

    def stack(self, entry: Entry, workshop: Workshop) -> Stack:
        """A key's stack. Refuses a profile under which the key's images would not verify."""
        path = self.profile_path(entry.id)
        if not path.exists():
            raise ProfileError(f"profile {path} is missing; restore it from a backup")
        stack = workshop.assemble(Profile.read(path))
        shaping = stack.profile.shaping()
        for name in sorted((shaping.keys() | entry.frozen.keys()) - entry.pending):
            was = entry.frozen.get(name)
            if identity(was) != identity(shaping.get(name)):
                remedy = "remove it" if was is None else f"restore it from {self.keyring_path}"
                if was is not None and len(repr(was)) < 200:
                    remedy = f"set it back to {was!r}"
                raise ProfileError(f"{name} in {path} is frozen with the key; {remedy}")
        if dropped := set(entry.sizes) - set(_sizes(stack)):
            raise ProfileError(
                f"images may have been sealed at {min(dropped)}; "
                f"put it back in generator.sizes in {path}"
            )
        return stack

    def settle(self, entry: Entry, stack: Stack, workshop: Workshop) -> Stack:
        """Before a key is used, pin what `init` couldn't, and record any newly declared size."""
        if not entry.pending and set(_sizes(stack)) <= set(entry.sizes):
            return stack
        with self._locked():  # another process may have got here first
            keyring = self.keyring()
            entry = next(other for other in keyring.keys if other.id == entry.id)
            stack = self.stack(entry, workshop)
            profile = stack.profile
            if entry.pending:
                profile = stack.pinned(strict=True)
                replace_private(self.profile_path(entry.id), profile.toml().encode())
                stack = workshop.assemble(profile)
            update = {"frozen": profile.shaping(), "sizes": _sizes(stack)}
            keyring.with_entry(entry.model_copy(update=update)).write(self.keyring_path)
        return stack

    def _new_entry(self, stack: Stack) -> Entry:
        """The profile is written first, so that the keyring never names a missing one."""
        now = datetime.now(UTC).replace(microsecond=0)
        frozen = stack.profile.shaping() | dict.fromkeys(stack.unpinned())
        entry = Entry.new(now, frozen, _sizes(stack))
        replace_private(self.profile_path(entry.id), stack.profile.toml().encode())
        return entry

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with writing(self.path):
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.path / "profiles").mkdir(mode=0o700, exist_ok=True)
            lock = FileLock(self.path / "keyring.lock", mode=0o600).acquire()
        with lock:
            yield


class _StoredKeys:
    """A store's keys as they were when it was opened."""

    def __init__(self, store: Store, workshop: Workshop) -> None:
        self._store, self._workshop = store, workshop
        self._entries = store.keyring().keys[::-1]
        self._stacks = {entry.id: store.stack(entry, workshop) for entry in self._entries}
        self._signets: dict[str, Signet] = {}

    def active(self) -> Signet:
        for entry in self._entries:
            if entry.state == "active":
                return self._signet(entry)
        raise KeyringError(f"no key in {self._store.path} is active; make a new one to seal with")

    def all(self) -> Sequence[Signet]:
        return [self._signet(entry) for entry in self._entries]

    def profile_path(self, key_id: str) -> Path:
        return self._store.profile_path(key_id)

    def _signet(self, entry: Entry) -> Signet:
        if entry.id not in self._signets:
            stack = self._store.settle(entry, self._stacks[entry.id], self._workshop)
            self._signets[entry.id] = Signet.of(entry.key, stack, entry.state == "revoked")
        return self._signets[entry.id]


def _sizes(stack: Stack) -> list[str]:
    return [str(size) for size in stack.generator.sizes]
