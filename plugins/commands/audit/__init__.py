"""Connects the audit log to the hooks. While the log is off, SQLAlchemy is never imported."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sealmark.core.hookspecs import KeyEvent, Register, hookimpl

if TYPE_CHECKING:
    from collections.abc import Collection, Sequence
    from pathlib import Path

    from sealmark.core.home import Home
    from sealmark.core.profiles.loaded_key import LoadedKey
    from sealmark.core.sealing.sealed import Sealed
    from sealmark.core.verdict import Decision, SealRecord


@hookimpl
def register_commands(register: Register) -> None:
    register("audit", f"{__name__}.commands:audit", "Keep and check the signed log of decisions")


@hookimpl(trylast=True)  # so that nothing is recorded which another listener withholds
def record_decisions(
    home: Home, decisions: Sequence[Decision], signets: Sequence[LoadedKey]
) -> Sequence[str] | None:
    if not _is_on(home.path):
        return None
    from sealmark.plugins.commands.audit.listening import log_decisions

    return log_decisions(home, decisions, signets)


@hookimpl
def keeps_records(folder: Path) -> bool | None:
    return _is_on(folder) or None


@hookimpl(trylast=True)
def record_seals(home: Home, sealed: Sequence[Sealed], key: LoadedKey) -> None:
    if _is_on(home.path):
        from sealmark.plugins.commands.audit.listening import log_seals

        log_seals(home, sealed, key)


@hookimpl
def find_records(home: Home, decisions: Sequence[Decision]) -> Sequence[SealRecord | None] | None:
    if not _is_on(home.path):
        return None
    from sealmark.plugins.commands.audit.listening import find_seals

    return find_seals(home, decisions)


@hookimpl
def revoked_keys(home: Home) -> Collection[str] | None:
    if not _is_on(home.path):
        return None
    from sealmark.plugins.commands.audit.listening import revocations

    return revocations(home)


@hookimpl
def record_key_events(folder: Path, events: Sequence[KeyEvent]) -> None:
    if _is_on(folder):
        from sealmark.plugins.commands.audit.listening import log_key_events

        log_key_events(folder, events)


def _is_on(home: Path) -> bool:
    from sealmark.registry.audit.folder import AuditFolder

    return AuditFolder(home).enabled
