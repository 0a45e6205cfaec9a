"""The keyring: each secret, with its state and the settings that were frozen with it."""

import json
import secrets
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Literal, Self, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    JsonValue,
    SecretStr,
    ValidationError,
    field_serializer,
    model_validator,
)

from sealmark.core.errors import DamagedKeyring, KeyringError
from sealmark.core.hookspecs import KeyEvent
from sealmark.core.keys import KEY_BYTES, Key
from sealmark.core.profiles.pins import identity

VERSION = 1
MIN_PREFIX = 6
State = Literal["staged", "active", "retired", "revoked"]
"""A key only ever moves rightwards, so two copies merge by taking the later state."""

_CONFIG = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class Entry(BaseModel):
    model_config = _CONFIG

    id: str
    secret: SecretStr
    created: datetime
    state: State
    frozen: dict[str, JsonValue]
    """`Profile.shaping`, which the key's profile must go on matching."""
    sizes: list[str]
    """Every size that the key may have sealed at."""

    @classmethod
    def new(cls, created: datetime, frozen: dict[str, JsonValue], sizes: list[str]) -> Self:
        secret = SecretStr(secrets.token_hex(KEY_BYTES))
        key_id = Key(bytes.fromhex(secret.get_secret_value())).id
        return cls(
            id=key_id, secret=secret, created=created, state="staged", frozen=frozen, sizes=sizes
        )

    @property
    def pending(self) -> set[str]:
        """The models that have no revision yet. The key's first sealing will pin them."""
        return {name for name, value in self.frozen.items() if value is None}

    @property
    def key(self) -> Key:
        return Key(bytes.fromhex(self.secret.get_secret_value()))

    def moved(self, state: State) -> Self:
        """In `state`, unless it is already past that."""
        return self.model_copy(update={"state": max(self.state, state, key=get_args(State).index)})

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.key.id != self.id:  # a damaged secret would read every image as unmarked
            raise ValueError("the secret does not match its id")
        return self

    @field_serializer("secret", when_used="json")
    def _reveal(self, secret: SecretStr) -> str:
        return secret.get_secret_value()


class Keyring(BaseModel):
    model_config = _CONFIG

    version: Literal[1] = 1
    keys: list[Entry] = []
    """In the order in which they came."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({entry.id for entry in self.keys}) < len(self.keys):
            raise ValueError("keys must be distinct")
        if sum(entry.state == "active" for entry in self.keys) > 1:
            raise ValueError("only one key can be active")
        return self

    @classmethod
    def parse(cls, data: bytes, what: str) -> Self:
        kind: type[KeyringError] = DamagedKeyring
        problem = "is damaged; restore it with `sealmark restore` or `sealmark keys import`"
        try:
            if (keyring := cls.model_validate(json.loads(data))).keys:
                return keyring
        except ValidationError as error:
            versions = [e["input"] for e in error.errors() if e["loc"] == ("version",)]
            if versions and isinstance(versions[0], int) and versions[0] > VERSION:
                kind = KeyringError
                problem = f"is of version {versions[0]}; upgrade Sealmark to read it"
        except (ValueError, RecursionError):
            pass
        del data  # with the raise out here, no frame and no chained error holds the file's text
        raise kind(f"{what} {problem}")

    def reveal(self) -> bytes:
        return self.model_dump_json(indent=2).encode() + b"\n"

    @property
    def active(self) -> Entry | None:
        return next((entry for entry in self.keys if entry.state == "active"), None)

    def find(self, prefix: str) -> Entry:
        prefix = prefix.strip().lower()
        found = [entry for entry in self.keys if entry.id.startswith(prefix)]
        if len(prefix) < MIN_PREFIX or len(found) != 1:
            raise KeyringError(
                f"{prefix!r} names no one key; give at least {MIN_PREFIX} characters of an id "
                "from `sealmark keys list`"
            )
        return found[0]

    def with_entries(self, entries: Iterable[Entry]) -> "Keyring":
        """With each added, or in place of the one with its id."""
        return Keyring(keys=list({entry.id: entry for entry in (*self.keys, *entries)}.values()))

    def activated(self, entry: Entry) -> "Keyring":
        if entry.state not in ("staged", "active"):
            raise KeyringError(
                f"key {entry.id[:8]} is {entry.state} and can't seal again; "
                "make a new one with `sealmark keys rotate`"
            )
        old = [self.active.moved("retired")] if self.active else []
        return self.with_entries([*old, entry.moved("active")])

    def states(self) -> list[KeyEvent]:
        return [KeyEvent(entry.id, entry.state) for entry in self.keys]

    def after(self, history: Collection[KeyEvent]) -> "Keyring":
        """With every retirement and revocation that this copy of the keyring has missed."""
        ends: tuple[State, ...] = "retired", "revoked"
        return self.with_entries(
            entry.moved(state)
            for entry in self.keys
            for state in ends
            if (entry.id, state) in history
        )

    def merged(self, other: "Keyring", restoring: bool = False) -> "Keyring":
        """Every key of both, each in its later state.

        The other's active key arrives staged. It seals only in place of one of ours that the other
        has retired, or where we have none and are `restoring`.
        """
        own = {entry.id: entry for entry in self.keys}
        arrivals = {}
        for entry in other.keys:
            local = own.get(entry.id, entry)
            sizes = list(dict.fromkeys([*local.sizes, *entry.sizes]))
            update = {"sizes": sizes, "frozen": _agreed(local, entry)}
            arrivals[entry.id] = local.moved(entry.state).model_copy(update=update)
        ours = self.active.id if self.active else None
        follows = (own | arrivals)[ours].state != "active" if ours else restoring
        for key_id, entry in arrivals.items():
            if entry.state == "active" and key_id != ours and not follows:
                arrivals[key_id] = entry.model_copy(update={"state": "staged"})
        return self.with_entries(arrivals.values())


def _agreed(local: Entry, other: Entry) -> dict[str, JsonValue]:
    """What is frozen with a key that two homes hold: as in the one that has pinned its models."""
    if other.pending:
        return local.frozen
    if local.pending:
        return other.frozen
    for name, value in other.frozen.items():
        if identity(value) != identity(local.frozen.get(name)):
            raise KeyringError(
                f"the two homes pinned {name} of key {local.id[:8]} to different revisions; "
                "keep a home for each to verify in, and seal with a new key"
            )
    return local.frozen
