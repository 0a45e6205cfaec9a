"""A store's keys, as a running program sees them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sealmark.core.errors import KeyringError, RequestError
from sealmark.core.hookspecs import KeyEvent
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.profiles.stack import StackBuilder
from sealmark.registry.keyring import Entry
from sealmark.registry.probes import Estimates

if TYPE_CHECKING:
    from sealmark.registry.store import Store


class LiveKeys:
    """Follows the keyring, its history and the profiles, so that no change needs a restart."""

    def __init__(
        self,
        store: Store,
        builder: StackBuilder,
        ask_revoked: Callable[[], Iterable[Iterable[str]]],
    ) -> None:
        """`ask_revoked` gives each listener's list of revoked keys, such as a shared log's."""
        self._store, self._builder, self._ask_revoked = store, builder, ask_revoked
        self._revoked: set[KeyEvent] = set()
        self._lock = threading.RLock()
        self._load()

    def load_active(self) -> LoadedKey:
        with self._lock:
            self.refresh()
            if (entry := self._keyring.active) is None:
                raise KeyringError(
                    f"no key in {self._store.path} is active; "
                    "run `sealmark keys rotate`, or `sealmark keys activate ID`"
                )
            return self._load_key(entry, pin=True)

    def load_all(self) -> Sequence[LoadedKey]:
        with self._lock:
            self.refresh()
            # Until its models are pinned, only a reader can check a key. One with no reader has
            # sealed nothing, and must not block the rest.
            keys, stacks = self._keyring.keys, self._stacks
            ready = [e for e in keys if not e.pending or stacks[e.id].inverters[0].reads_pixels]
            return [self._load_key(entry, pin=not ready) for entry in reversed(ready or keys[-1:])]

    def profile_path(self, key_id: str) -> Path:
        return self._store.profile_path(key_id)

    def lost(self) -> Sequence[str]:
        return self._lost

    def _stamp(self, key_ids: Iterable[str]) -> list[object]:
        paths = self._store.keyring_path, *map(self._store.profile_path, key_ids)
        return [self._store.history.events(), *map(_version_of, paths)]

    def refresh(self) -> None:
        revoked = {KeyEvent(key, "revoked") for keys in self._ask_revoked() for key in keys}
        if not revoked <= self._revoked or self._stamp(self._stacks) != self._seen:
            self._revoked |= revoked
            self._load()

    def _load(self) -> None:
        store = self._store
        before = self._stamp(())
        keyring = store.keyring().after(self._revoked)
        with suppress(RequestError):  # a home may be read-only
            store.history.note(event for event in keyring.states() if event.event == "revoked")
        # Each file's version is from before it was read, so that no later change is missed.
        stamp = before + self._stamp(entry.id for entry in keyring.keys)[len(before) :]
        self._stacks = {e.id: store.stack(e, self._builder) for e in keyring.keys}
        self._loaded_keys: dict[str, LoadedKey] = {}
        self._estimates: Estimates = {}
        self._seen, self._keyring, self._lost = stamp, keyring, store.lost_keys(keyring)

    def _load_key(self, entry: Entry, pin: bool) -> LoadedKey:
        if pin and entry.pending:
            self._store.pin_and_save(entry, self._stacks[entry.id], self._builder)
            self._load()
            entry = self._keyring.find(entry.id)
        if entry.id not in self._loaded_keys:
            stack = self._store.pin_and_save(
                entry, self._stacks[entry.id], self._builder, pin=False
            )
            self._loaded_keys[entry.id] = self._store.load_key(entry, stack, self._estimates)
        return self._loaded_keys[entry.id]


def _version_of(path: Path) -> tuple[int, ...]:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size
    return ()
