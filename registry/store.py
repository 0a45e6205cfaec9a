"""A home on disk: the keyring, and each key's profile, probes and bundled models."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import cast

import platformdirs

from sealmark.core.catalog import Catalog
from sealmark.core.errors import (
    DamagedKeyring,
    KeyringError,
    NoKeyring,
    ProfileError,
    SealmarkError,
    UnavailableError,
)
from sealmark.core.home import Home
from sealmark.core.hookspecs import KeyEvent
from sealmark.core.io.files import locked, names_in, read_replaceable, replace_file, set_aside
from sealmark.core.io.sizes import Size
from sealmark.core.profiles.inverters import ListedInverter
from sealmark.core.profiles.loaded_key import LoadedKey, Part
from sealmark.core.profiles.pins import Pin, identity
from sealmark.core.profiles.profile import Profile
from sealmark.core.profiles.stack import Stack, StackBuilder
from sealmark.registry import vault
from sealmark.registry.key_history import KeyHistory
from sealmark.registry.keyring import Entry, Keyring
from sealmark.registry.live_keys import LiveKeys
from sealmark.registry.probes import DriftCheck, Estimates

_log = logging.getLogger(__name__)


class Store:
    def __init__(
        self,
        path: str | os.PathLike[str] | None,
        catalog: Catalog,
        passphrase: vault.Passphrase | None = None,
    ) -> None:
        default = os.environ.get("SEALMARK_HOME") or platformdirs.user_data_dir("sealmark", False)
        self.path = Path(default if path is None else path).expanduser().absolute()
        self.keyring_path = self.path / "keyring.json"
        self.catalog, self.history = catalog, KeyHistory(self.path)
        self.passphrase = passphrase or vault.from_environment()

    def profile_path(self, key_id: str) -> Path:
        return self.path.joinpath("profiles", f"{key_id}.toml")

    def probes_path(self, key_id: str) -> Path:
        return self.path / "probes" / f"{key_id}.json"

    def model_path(self, revision: str) -> Path:
        return self.path / "models" / revision.replace(":", "-")

    @property
    def exists(self) -> bool:
        return os.path.lexists(self.keyring_path)

    @property
    def encrypted(self) -> bool:
        return self.exists and vault.is_encrypted(self._read())

    def open(self, device: str | None = None, dtype: str | None = None) -> Home:
        builder = StackBuilder(self.catalog, device, dtype)
        keys = LiveKeys(self, builder, lambda: self.catalog.hooks.revoked_keys(home=home))
        home = Home(self.path, keys, builder)
        return home

    def require_keyring(self) -> None:
        if self.exists:
            return
        if any(name.endswith(".toml") for name in names_in(self.path / "profiles")):
            raise KeyringError(
                f"{self.keyring_path} is lost; run `sealmark restore` or `sealmark keys import`, "
                "or if there is no backup, start a new home in another folder"
            )
        raise NoKeyring(
            f"there is no key in {self.path}; run `sealmark init`, or set SEALMARK_HOME"
        )

    def keyring(self) -> Keyring:
        """As stored, and with whatever its history says has happened since."""
        self.require_keyring()
        what = f"keyring {self.keyring_path}"
        if self.encrypted:
            stored = Keyring.parse(
                vault.decrypt("keyring", self._read(), self.passphrase, what), what
            )
        else:
            stored = Keyring.parse(self._read(), what)
            if os.name == "posix" and self.keyring_path.stat().st_mode & 0o077:
                _log.warning("Others can read the keyring; run: chmod 600 %s", self.keyring_path)
        return stored.after(set(self.history.events()))

    def hear_of_revocations(self) -> None:
        """From a log that other hosts share, if it can be reached. Verifying and sealing insist."""
        with suppress(SealmarkError):
            if self.catalog.hooks.keeps_records(folder=self.path):
                cast(LiveKeys, self.open().keys).refresh()

    def lost_keys(self, keyring: Keyring) -> list[str]:
        """Those that this home once had, as before an older keyring was copied back."""
        events = self.history.events()
        given_up = {event.key_id for event in events if event.event == "revoked"}
        return sorted({event.key_id for event in events} - given_up - {e.id for e in keyring.keys})

    def set_aside_if_damaged(self) -> None:
        try:
            if self.exists:
                self.keyring()
        except DamagedKeyring:
            _log.warning("The damaged keyring is now %s.", set_aside(self.keyring_path))

    def require_empty(self) -> None:
        with suppress(NoKeyring):
            self.require_keyring()
            raise KeyringError(
                f"{self.path} already has a key, and init never replaces one; "
                "run `sealmark keys rotate` for a new one"
            )

    def create(self, stack: Stack) -> str:
        """Start the home with a new key for this stack, and give the key's id."""
        return self._add(stack, staged=False, first=True)

    def rotate(self, stack: Stack, staged: bool = False) -> str:
        """Add a key, and give its id. Unless staged, it seals from now on."""
        return self._add(stack, staged, first=False)

    def activate(self, prefix: str) -> Entry:
        return self.change(lambda keyring: keyring.activated(keyring.find(prefix))).find(prefix)

    def revoke(self, prefix: str) -> str:
        """Gives the key's id. A lost key is named by its whole id, and is then missed no more."""
        if (key_id := prefix.strip().lower()) in self.lost_keys(self.keyring()):
            self.history.note([KeyEvent(key_id, "revoked")])
            self.change(lambda keyring: keyring)
            return key_id
        new = self.change(lambda old: old.with_entries([old.find(prefix).moved("revoked")]))
        return new.find(prefix).id

    def set_passphrase(self, passphrase: str | None) -> None:
        """Encrypt the keyring, or with None store it in the clear."""
        with self._locked():
            self._write(self.keyring(), passphrase)

    def update_profile(self, key_id: str, builder: StackBuilder, source: Profile) -> None:
        """Give a key the inverters and thresholds of `source`. Running programs follow."""

        def rewrite(keyring: Keyring) -> Keyring:
            profile = Profile.read(self.profile_path(key_id))
            profile = profile.replace(inverter=source.inverter, calibration=source.calibration)
            self.stack(keyring.find(key_id), builder, profile)  # refuses a change of the centre
            self.write_profile(key_id, profile)
            return keyring

        self.change(rewrite, also=[KeyEvent(key_id, "calibrated")])

    def write_profile(self, key_id: str, profile: Profile) -> None:
        replace_file(self.profile_path(key_id), profile.toml().encode())

    def change(
        self,
        edit: Callable[[Keyring], Keyring],
        may_start: bool = False,
        also: Sequence[KeyEvent] = (),
        new_passphrase: str | None = None,
    ) -> Keyring:
        """Read, edit and replace the keyring under its lock, so that no one's change is lost.

        Listeners hear of every state, and `also` of these events. A keyring that starts here is
        encrypted with any `new_passphrase`.
        """
        if not may_start:
            self.keyring()  # asks for any passphrase before the lock, and makes no empty home
        with self._locked():
            old = self.keyring() if self.exists else Keyring()
            new = edit(old)
            if self.exists:
                new_passphrase = self.passphrase() if self.encrypted else None
            self._write(new := new.after(set(self.history.events())), new_passphrase)
            self.history.note([*old.states(), *new.states()])
            try:
                self.record_events([*self.history.events(), *also])
            except SealmarkError as error:
                # A revocation must not wait for a database. The log catches up at its next write.
                raise KeyringError(f"the keyring was changed, but {error}") from None
        return new

    def record_events(self, events: Iterable[KeyEvent]) -> None:
        self.catalog.hooks.record_key_events(folder=self.path, events=tuple(events))

    def stack(self, entry: Entry, builder: StackBuilder, profile: Profile | None = None) -> Stack:
        """A key's stack. Refuses a profile under which the key's images would not verify."""
        path = self.profile_path(entry.id)
        if profile is None and not path.exists():
            raise ProfileError(f"profile {path} is missing; run `sealmark restore`")
        stack = builder.assemble(profile or Profile.read(path))
        settings = stack.profile.frozen_settings()
        for name in sorted((settings.keys() | entry.frozen.keys()) - entry.pending):
            was = entry.frozen.get(name)
            if identity(was) != identity(settings.get(name)):
                remedy = "remove it" if was is None else "restore the profile from a backup"
                if was is not None and len(repr(was)) < 200:
                    remedy = f"set it back to {was!r}"
                raise ProfileError(f"{name} in {path} is frozen with the key; {remedy}")
        if profile is None and (dropped := set(entry.sizes) - set(_sizes(stack))):
            raise ProfileError(
                f"images may have been sealed at {min(dropped)}; "
                f"put it back in generator.sizes in {path}"
            )
        return self.with_bundled_models(stack)

    def with_bundled_models(self, stack: Stack) -> Stack:
        """Point each model at this home's own copy, where an import brought one."""
        for _, model, reference in stack.models():
            revision = Pin.parse(reference).revision
            if revision and self.model_path(revision).is_dir():
                model.load_from(self.model_path(revision))
        return stack

    def load_key(self, entry: Entry, stack: Stack, shared: Estimates | None = None) -> LoadedKey:
        size, estimates = Size.parse(entry.sizes[0]), {} if shared is None else shared
        drift = DriftCheck(self.probes_path(entry.id), stack, size, estimates)

        def check(part: Part) -> None:
            # Such a key has sealed nothing here, and its generator must not block the other keys.
            if entry.pending and isinstance(part, ListedInverter) and not part.reads_pixels:
                raise UnavailableError(f"key {entry.id[:8]} has yet to pin its models by sealing")
            drift(part)

        return LoadedKey.of(entry.key, stack, entry.state, check)

    def pin_and_save(
        self, entry: Entry, stack: Stack, builder: StackBuilder, pin: bool = True
    ) -> Stack:
        """Before a key is used, record any newly declared size, and pin what `init` did not."""
        if not (pin and entry.pending) and set(_sizes(stack)) <= set(entry.sizes):
            return stack

        def edit(keyring: Keyring) -> Keyring:
            current = keyring.find(entry.id)  # another process may have got here first
            stack = self.stack(current, builder)
            sizes, frozen = list(dict.fromkeys([*current.sizes, *_sizes(stack)])), current.frozen
            if pin and current.pending:
                self.write_profile(current.id, profile := stack.pin_models(strict=True))
                frozen = profile.frozen_settings()
            update = {"frozen": frozen, "sizes": sizes}
            return keyring.with_entries([current.model_copy(update=update)])

        return self.stack(self.change(edit).find(entry.id), builder)

    def _add(self, stack: Stack, staged: bool, first: bool) -> str:
        frozen = stack.profile.frozen_settings() | dict.fromkeys(stack.unpinned())
        entry = Entry.new(datetime.now(UTC).replace(microsecond=0), frozen, _sizes(stack))

        def edit(keyring: Keyring) -> Keyring:
            if first:
                self.require_empty()
            self.write_profile(entry.id, stack.profile)  # before the keyring names it
            return keyring.with_entries([entry]) if staged else keyring.activated(entry)

        try:
            self.change(edit, may_start=first)
        finally:
            if not self.exists:  # or a first init that failed would look like a lost keyring
                self.profile_path(entry.id).unlink(missing_ok=True)
        return entry.id

    def _read(self) -> bytes:
        try:
            return read_replaceable(self.keyring_path)
        except OSError as error:
            raise KeyringError(
                f"keyring {self.keyring_path} can't be read ({error.strerror}); "
                "check its owner and permissions"
            ) from None

    def _write(self, keyring: Keyring, passphrase: str | None) -> None:
        replace_file(
            self.keyring_path,
            keyring.reveal()
            if passphrase is None
            else vault.encrypt("keyring", keyring.reveal(), passphrase),
        )

    def _locked(self) -> AbstractContextManager[None]:
        return locked(self.path / "keyring.lock", self.path, self.path / "profiles")


def _sizes(stack: Stack) -> list[str]:
    return [str(size) for size in stack.generator.sizes]
