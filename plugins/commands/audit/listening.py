"""Writes decisions and key events to the log."""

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
from sealmark.core.verdict import Decision
from sealmark.registry.audit import entries
from sealmark.registry.audit.log import AuditLog
from sealmark.registry.keyring import State


@dataclass
class _Open:
    log: AuditLog
    keys: list[LoadedKey] = field(default_factory=list)
    """Those whose states and profiles are on record."""


_open: weakref.WeakKeyDictionary[Home, _Open] = weakref.WeakKeyDictionary()


def log_decisions(
    home: Home, decisions: Sequence[Decision], keys: Sequence[LoadedKey]
) -> list[str]:
    if home not in _open:
        _open[home] = _Open(AuditLog.open(home.path))
        weakref.finalize(home, _open[home].log.close)
    state, now = _open[home], datetime.now(UTC)
    news = []
    if list(map(id, keys)) != list(map(id, state.keys)):
        for key in keys:
            state.log.folder.keep_profile(key.stack.profile)
        news = _news(state.log, (KeyEvent(s.key_id, s.state) for s in reversed(keys)), now)
    receipts = state.log.append(news + entries.decision_entries(decisions, keys, now))
    state.keys = list(keys)
    return receipts[len(news) :]


def log_key_events(folder: Path, events: Sequence[KeyEvent]) -> None:
    with closing(AuditLog.open(folder)) as log:
        if news := _news(log, events, datetime.now(UTC)):
            log.append(news)


def _news(log: AuditLog, events: Iterable[KeyEvent], now: datetime) -> list[entries.Entry]:
    """A key enters each state once, so a state on record is no news. Transfers always are."""
    known = {event for event in log.key_events() if event.event in get_args(State)}
    return [entries.key_entry(*event, now) for event in events if event not in known]
