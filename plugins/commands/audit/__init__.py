"""Connects the audit log to the hooks. While the log is off, SQLAlchemy is never imported."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sealmark.core.hookspecs import KeyEvent, Register, hookimpl

if TYPE_CHECKING:
    from collections.abc import Sequence
    from pathlib import Path

    from sealmark.core.home import Home
    from sealmark.core.profiles.loaded_key import LoadedKey
    from sealmark.core.verdict import Decision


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
def record_key_events(folder: Path, events: Sequence[KeyEvent]) -> None:
    if _is_on(folder):
        from sealmark.plugins.commands.audit.listening import log_key_events

        log_key_events(folder, events)


def _is_on(home: Path) -> bool:
    from sealmark.registry.audit.folder import AuditFolder

    return AuditFolder(home).enabled
