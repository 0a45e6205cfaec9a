"""Every state that a home's keys have been in, kept apart from the keyring.

Each is an empty file, so no restore of older files takes one back. Revocations are in the state
folder too.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from sealmark.core.hookspecs import KeyEvent
from sealmark.core.io.files import names_in, replace_file, writing
from sealmark.registry.state_folder import StateFolder

_NAME = re.compile(r"\d+-([0-9a-f]{32})\.(staged|active|retired|revoked)")
_REVOKED = "revoked-"


class KeyHistory:
    def __init__(self, home: Path) -> None:
        self._home, self._folder = home, home / "history"

    def events(self) -> list[KeyEvent]:
        """Oldest first."""
        outside = [KeyEvent(key, "revoked") for key in StateFolder(self._home).names(_REVOKED)]
        return list(dict.fromkeys([*self._own(), *outside]))

    def note(self, events: Iterable[KeyEvent]) -> None:
        known, state = self._own(), StateFolder(self._home)
        for event in events:
            if event.event == "revoked" and event.key_id not in state.names(_REVOKED):
                state.write(_REVOKED + event.key_id)
            if event not in known:
                known.append(event)
                with writing(self._folder):
                    self._folder.mkdir(exist_ok=True)
                replace_file(self._folder / f"{len(known):05}-{event.key_id}.{event.event}", b"")

    def _own(self) -> list[KeyEvent]:
        matches = map(_NAME.fullmatch, names_in(self._folder))
        return [KeyEvent(*match.groups()) for match in matches if match]
