"""A store's keys, as a running program sees them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sealmark.core.errors import KeyringError
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.profiles.stack import StackBuilder
from sealmark.registry.keyring import Entry

if TYPE_CHECKING:
    from sealmark.registry.store import Store


class LiveKeys:
    """Follows the keyring file, so that a rotation or revocation needs no restart."""

    def __init__(self, store: Store, builder: StackBuilder) -> None:
        self._store, self._builder = store, builder
        self._load()

    def load_active(self) -> LoadedKey:
        self._refresh()
        if (entry := self._keyring.active) is None:
            raise KeyringError(
                f"no key in {self._store.path} is active; "
                "run `sealmark keys rotate`, or `sealmark keys activate ID`"
            )
        return self._load_key(entry, pin=True)

    def load_all(self) -> Sequence[LoadedKey]:
        self._refresh()
        # Until its models are pinned, only a reader can check a key. One with no reader has
        # sealed nothing, and must not block the rest.
        keys, stacks = self._keyring.keys, self._stacks
        ready = [e for e in keys if not e.pending or stacks[e.id].inverters[0].reads_pixels]
        return [self._load_key(entry, pin=not ready) for entry in reversed(ready or keys[-1:])]

    def profile_path(self, key_id: str) -> Path:
        return self._store.profile_path(key_id)

    def _stamp(self) -> tuple[int, ...]:
        with suppress(OSError):
            status = self._store.keyring_path.stat()
            return status.st_ino, status.st_mtime_ns, status.st_size
        return ()

    def _refresh(self) -> None:
        if self._stamp() != self._seen:
            self._load()

    def _load(self) -> None:
        stamp, keyring = self._stamp(), self._store.keyring()
        self._stacks = {e.id: self._store.stack(e, self._builder) for e in keyring.keys}
        self._loaded_keys: dict[str, LoadedKey] = {}
        self._seen, self._keyring = stamp, keyring

    def _load_key(self, entry: Entry, pin: bool) -> LoadedKey:
        if pin and entry.pending:
            self._store.pin_and_save(entry, self._stacks[entry.id], self._builder)
            self._load()
            entry = self._keyring.find(entry.id)
        if entry.id not in self._loaded_keys:
            stack = self._store.pin_and_save(
                entry, self._stacks[entry.id], self._builder, pin=False
            )
            self._loaded_keys[entry.id] = self._store.load_key(entry, stack)
        return self._loaded_keys[entry.id]
