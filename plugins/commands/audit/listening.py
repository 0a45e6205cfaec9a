"""Writes decisions, seal records and key events to the log."""

import weakref
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from sealmark.core.errors import ProfileError, RequestError
from sealmark.core.home import Home
from sealmark.core.hookspecs import KeyEvent
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.profiles.profile import Profile
from sealmark.core.sealing.sealed import Sealed
from sealmark.core.verdict import Decision, SealRecord
from sealmark.plugins.commands.audit.news import news
from sealmark.registry.audit import entries
from sealmark.registry.audit.errors import Contradiction
from sealmark.registry.audit.log import AuditLog
from sealmark.registry.key_history import KeyHistory
from sealmark.registry.records import seals


@dataclass
class _Open:
    log: AuditLog
    keys: weakref.WeakValueDictionary[int, LoadedKey] = field(
        default_factory=weakref.WeakValueDictionary
    )
    """Those whose states and profiles are on record. A slow batch may still hold an older one."""
    revoked: set[str] = field(default_factory=set)

    def news_of(self, keys: Sequence[LoadedKey], now: datetime) -> list[entries.Entry]:
        if not (changed := [key for key in keys if id(key) not in self.keys]):
            return []
        states = (KeyEvent(key.key_id, key.state) for key in reversed(changed))
        events = [*KeyHistory(self.log.folder.home).events(), *states]
        return news(self.log, events, {key.key_id: key.stack.profile for key in changed}, now)


_open: weakref.WeakKeyDictionary[Home, _Open] = weakref.WeakKeyDictionary()


def _opened(home: Home) -> _Open:
    if home not in _open:
        _open[home] = _Open(AuditLog.open(home.path))
        weakref.finalize(home, _open[home].log.close)
    _open[home].log.follow()
    return _open[home]


def log_decisions(
    home: Home, decisions: Sequence[Decision], keys: Sequence[LoadedKey]
) -> list[str]:
    state, now = _opened(home), datetime.now(UTC)
    fresh = state.news_of(keys, now)
    receipts = state.log.append(fresh + entries.decision_entries(decisions, keys, now))
    state.keys.update({id(key): key for key in keys})
    return receipts[len(fresh) :]


def log_seals(home: Home, sealed: Sequence[Sealed], key: LoadedKey) -> None:
    state, now = _opened(home), datetime.now(UTC)
    model = _public_name(key.stack.profile.model)
    seals.add(state.log, sealed, model, now, state.news_of([key], now))


def revocations(home: Home) -> set[str]:
    """Each is checked against the signed tree, since it can't be taken back."""
    state = _opened(home)
    for index, key_id in state.log.revocations():
        if key_id not in state.revoked:
            entry = state.log.proven(index).entry
            if (entry.get("event"), entry.get("key_id")) != ("revoked", key_id):
                raise Contradiction(f"entry {index} has a search column that was changed")
            state.revoked.add(key_id)
    return state.revoked


def find_seals(home: Home, decisions: Sequence[Decision]) -> list[SealRecord | None]:
    return seals.find(_opened(home).log, decisions)


def _public_name(model: str) -> str:
    """A model's folder is named without the path to it, since anyone may see a record."""
    return Path(model).name if Path(model).is_absolute() or Path(model).is_dir() else model


def log_key_events(folder: Path, events: Sequence[KeyEvent]) -> None:
    profiles = {}
    for key_id in dict.fromkeys(event.key_id for event in events):
        with suppress(ProfileError, RequestError):  # a revocation must not wait for a repair
            profiles[key_id] = Profile.read(folder / "profiles" / f"{key_id}.toml")
    with closing(AuditLog.open(folder)) as log:
        if fresh := news(log, events, profiles, datetime.now(UTC)):
            log.append(fresh)
