"""Writes decisions, seal records and key events to the log."""

import weakref
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

from sealmark.core.home import Home
from sealmark.core.hookspecs import KeyEvent
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.sealing.sealed import Sealed
from sealmark.core.verdict import Decision, SealRecord
from sealmark.registry.audit import entries
from sealmark.registry.audit.log import AuditLog
from sealmark.registry.keyring import State
from sealmark.registry.records import seals


@dataclass
class _Open:
    log: AuditLog
    keys: dict[str, LoadedKey] = field(default_factory=dict)
    """Those whose states and profiles are on record."""

    def news_of(self, keys: Sequence[LoadedKey], now: datetime) -> list[entries.Entry]:
        if not (changed := [key for key in keys if self.keys.get(key.key_id) is not key]):
            return []
        for key in changed:
            self.log.folder.keep_profile(key.stack.profile)
        return _news(self.log, (KeyEvent(key.key_id, key.state) for key in reversed(changed)), now)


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
    news = state.news_of(keys, now)
    receipts = state.log.append(news + entries.decision_entries(decisions, keys, now))
    state.keys |= {key.key_id: key for key in keys}
    return receipts[len(news) :]


def log_seals(home: Home, sealed: Sequence[Sealed], key: LoadedKey) -> None:
    state, now = _opened(home), datetime.now(UTC)
    seals.add(
        state.log, sealed, _public_name(key.stack.profile.model), now, state.news_of([key], now)
    )


def find_seals(home: Home, decisions: Sequence[Decision]) -> list[SealRecord | None]:
    return seals.find(_opened(home).log, decisions)


def _public_name(model: str) -> str:
    """A model's folder is named without the path to it, since anyone may see a record."""
    return Path(model).name if Path(model).is_absolute() or Path(model).is_dir() else model


def log_key_events(folder: Path, events: Sequence[KeyEvent]) -> None:
    with closing(AuditLog.open(folder)) as log:
        if news := _news(log, events, datetime.now(UTC)):
            log.append(news)


def _news(log: AuditLog, events: Iterable[KeyEvent], now: datetime) -> list[entries.Entry]:
    """A key enters each state once, so a state on record is no news. Transfers always are."""
    known = {event for event in log.key_events() if event.event in get_args(State)}
    return [entries.key_entry(*event, now) for event in events if event not in known]
