"""What a home keeps outside itself, so that restoring an old copy of the home can't undo it.

It lies in the platform's state folder. It only adds to the home's own guards, so a machine that
has none to write to goes on with a warning.
"""

import hashlib
import logging
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

from sealmark.core.errors import RequestError
from sealmark.core.io.files import names_in, read_replaceable, replace_file, writing

_log = logging.getLogger(__name__)


class StateFolder:
    def __init__(self, home: Path) -> None:
        """The home's first path gives it an id, which it keeps when it is moved or restored."""
        self._id_path, stored = home / "state-id", ""
        with suppress(OSError):
            stored = self._id_path.read_text(errors="replace").strip()
        self._has_id = bool(re.fullmatch("[0-9a-f]{32}", stored))
        own = stored if self._has_id else _digest(home)
        # On macOS and Windows, the state folder of "sealmark" would be the default home itself.
        self.path = Path(platformdirs.user_state_dir("sealmark-state", False), own)

    def names(self, prefix: str) -> list[str]:
        return [
            name.removeprefix(prefix) for name in names_in(self.path) if name.startswith(prefix)
        ]

    def read(self, name: str) -> bytes:
        with suppress(OSError):
            return read_replaceable(self.path / name)
        return b""

    def save_id(self) -> None:
        """From now on, any copy of the home shares this folder."""
        if not self._has_id:
            replace_file(self._id_path, f"{self.path.name}\n".encode())
            self._has_id = True

    def write(self, name: str, data: bytes = b"") -> None:
        try:
            with writing(self.path):
                self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace_file(self.path / name, data, private=False)
            self.save_id()
        except RequestError:
            _warn(self.path)


def _digest(home: Path) -> str:
    return hashlib.sha256(os.fsencode(home.resolve())).hexdigest()[:32]


@cache
def _warn(folder: Path) -> None:
    _log.warning(
        "Can't write %s, so restoring an old copy of the whole home would go unseen; "
        "set XDG_STATE_HOME to a lasting folder.",
        folder,
    )
