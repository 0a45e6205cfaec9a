"""The keyring file: each secret, with the settings that were frozen with it."""

import json
import logging
import os
import secrets
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    JsonValue,
    SecretStr,
    ValidationError,
    field_serializer,
    model_validator,
)

from sealmark.core.errors import KeyringError
from sealmark.core.files import replace_private
from sealmark.core.keys import KEY_BYTES, Key

VERSION = 1
_log = logging.getLogger(__name__)
_CONFIG = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class Entry(BaseModel):
    model_config = _CONFIG

    id: str
    secret: SecretStr
    created: datetime
    state: Literal["active", "retired", "revoked"]
    frozen: dict[str, JsonValue]
    """`Profile.shaping`, which the key's profile must go on matching."""
    sizes: list[str]
    """Every size that the key may have sealed at."""

    @classmethod
    def new(cls, created: datetime, frozen: dict[str, JsonValue], sizes: list[str]) -> Self:
        secret = SecretStr(secrets.token_hex(KEY_BYTES))
        key_id = Key(bytes.fromhex(secret.get_secret_value())).id
        return cls(
            id=key_id, secret=secret, created=created, state="active", frozen=frozen, sizes=sizes
        )

    @property
    def pending(self) -> set[str]:
        """The models that were out of reach when the key was made, and that first use will pin."""
        return {name for name, value in self.frozen.items() if value is None}

    @property
    def key(self) -> Key:
        return Key(bytes.fromhex(self.secret.get_secret_value()))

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
    keys: list[Entry]
    """Oldest first."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.keys or len({entry.id for entry in self.keys}) < len(self.keys):
            raise ValueError("keys must be present and distinct")
        if sum(entry.state == "active" for entry in self.keys) > 1:
            raise ValueError("only one key can be active")
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        keyring, problem = None, "is damaged; restore it from a backup"
        try:
            if os.name == "posix" and path.stat().st_mode & 0o077:
                _log.warning("Others can read the keyring; run: chmod 600 %s", path)
            keyring = cls.model_validate(json.loads(path.read_bytes()))
        except OSError as error:
            problem = f"can't be read ({error.strerror}); check its owner and permissions"
        except ValidationError as error:
            versions = [e["input"] for e in error.errors() if e["loc"] == ("version",)]
            if versions and isinstance(versions[0], int) and versions[0] > VERSION:
                problem = f"is of version {versions[0]}; upgrade Sealmark to read it"
        except (ValueError, RecursionError):
            pass
        if keyring is None:  # raised out here, so that no chained error holds the file's text
            raise KeyringError(f"keyring {path} {problem}")
        return keyring

    def write(self, path: Path) -> None:
        replace_private(path, self.model_dump_json(indent=2).encode() + b"\n")

    def with_entry(self, entry: Entry) -> "Keyring":
        """With `entry` added, or in place of the one with its id."""
        return Keyring(keys=list(({old.id: old for old in self.keys} | {entry.id: entry}).values()))
