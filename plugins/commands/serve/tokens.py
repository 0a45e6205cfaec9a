"""Bearer tokens. A home keeps only their hashes: they are 256 random bits, so SHA-256 is enough."""

import hashlib
import secrets
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict

from sealmark.core.errors import KeyringError, RequestError, choices
from sealmark.core.io.files import locked, replace_file
from sealmark.core.io.text import read_stored
from sealmark.core.labels import require_label

LOCAL_ACTOR, ANONYMOUS_ACTOR = "local", "anonymous"


class Token(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    sha256: str
    details: bool
    """Whether its holder may see scores, angles, maps, seal ids and owners."""
    created: AwareDatetime


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1] = 1
    tokens: list[Token] = []


class Tokens:
    """The file is read for every question, so a revocation holds at once."""

    def __init__(self, home: Path) -> None:
        self._path = home / "tokens.json"

    @property
    def in_use(self) -> bool:
        """It stays so when the last token is revoked, which must not open the door."""
        return self._path.exists()

    def all(self) -> list[Token]:
        return read_stored(_File, self._path, KeyringError).tokens

    def find(self, secret: str) -> Token | None:
        digest = _digest(secret)
        return next((t for t in self.all() if secrets.compare_digest(t.sha256, digest)), None)

    def add(self, name: str, details: bool) -> str:
        """Gives the token itself, which can't be had again."""
        require_label(name, "token's name")
        if name != name.strip() or name in ("", LOCAL_ACTOR, ANONYMOUS_ACTOR):
            raise RequestError(f"a token can't be named {name!r}; choose another name")
        secret, now = (
            f"sealmark_{secrets.token_urlsafe(32)}",
            datetime.now(UTC).replace(microsecond=0),
        )

        def edit(tokens: list[Token]) -> list[Token]:
            if any(token.name == name for token in tokens):
                raise RequestError(f"{name!r} has a token; revoke it, or choose another name")
            return [*tokens, Token(name=name, sha256=_digest(secret), details=details, created=now)]

        self._change(edit)
        return secret

    def revoke(self, name: str) -> None:
        def edit(tokens: list[Token]) -> list[Token]:
            if name not in (names := [token.name for token in tokens]):
                raise RequestError(f"no token is named {name!r}; choose from {choices(names)}")
            return [token for token in tokens if token.name != name]

        self._change(edit)

    def _change(self, edit: Callable[[list[Token]], list[Token]]) -> None:
        with locked(self._path.with_suffix(".lock"), self._path.parent):
            text = _File(tokens=edit(self.all())).model_dump_json(indent=1)
            replace_file(self._path, text.encode() + b"\n")


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
