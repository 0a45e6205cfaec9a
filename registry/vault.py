"""Encryption under a passphrase: scrypt, then AES-256-GCM."""

import os
import secrets
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sealmark.core.errors import DamagedKeyring, KeyringError

MIN_PASSPHRASE = 8
KEYRING_VARIABLES = "SEALMARK_PASSPHRASE", "SEALMARK_EXPORT_PASSPHRASE"
"""The second opens a keyring that an import made."""
Kind = Literal["keyring", "key-export", "signing-key", "backup"]
Passphrase = Callable[[], str]
"""Asked only when it is needed."""


class Envelope(BaseModel):
    model_config = ConfigDict(extra="forbid", ser_json_bytes="base64", val_json_bytes="base64")

    encrypted: Kind
    version: Literal[1] = 1
    log2_n: int = Field(17, ge=14, le=20)
    salt: bytes
    nonce: bytes = Field(min_length=12, max_length=12)
    ciphertext: bytes


def from_environment(given: str | None = None) -> Passphrase:
    def passphrase() -> str:
        if found := given or next(filter(None, map(os.environ.get, KEYRING_VARIABLES)), None):
            return found
        raise KeyringError("the keyring is encrypted; set SEALMARK_PASSPHRASE")

    return passphrase


def is_encrypted(data: bytes) -> bool:
    return b'"encrypted"' in data[:64]


def require_strong(passphrase: str) -> None:
    if len(passphrase) < MIN_PASSPHRASE:
        raise KeyringError(f"the passphrase is too short; use at least {MIN_PASSPHRASE} characters")


def encrypt(kind: Kind, data: bytes, passphrase: str) -> bytes:
    require_strong(passphrase)
    salt, nonce = secrets.token_bytes(16), secrets.token_bytes(12)
    envelope = Envelope(encrypted=kind, salt=salt, nonce=nonce, ciphertext=b"")
    envelope.ciphertext = _cipher(passphrase, salt, envelope.log2_n).encrypt(
        nonce, data, _bound(kind)
    )
    return envelope.model_dump_json(indent=2).encode() + b"\n"


def decrypt(kind: Kind, data: bytes, passphrase: Passphrase, what: str) -> bytes:
    try:
        envelope = Envelope.model_validate_json(data)
    except ValidationError as error:
        if any(fault["loc"] == ("version",) for fault in error.errors()):
            raise KeyringError(f"{what} is of a newer version; upgrade Sealmark") from None
        envelope = None
    if envelope is None or envelope.encrypted != kind:
        raise DamagedKeyring(f"{what} is damaged, or is no encrypted {kind}; get a whole copy")
    cipher = _cipher(passphrase(), envelope.salt, envelope.log2_n)
    try:
        return cipher.decrypt(envelope.nonce, envelope.ciphertext, _bound(kind))
    except InvalidTag:
        raise KeyringError(f"the passphrase is wrong, or {what} is damaged; try again") from None


@lru_cache(maxsize=4)  # scrypt is slow on purpose, and a keyring is read more than once
def _cipher(passphrase: str, salt: bytes, log2_n: int) -> AESGCM:
    # Keyboards differ in how they compose an accent.
    typed = unicodedata.normalize("NFC", passphrase).encode(errors="surrogateescape")
    return AESGCM(Scrypt(salt, 32, 1 << log2_n, 8, 1).derive(typed))


def _bound(kind: Kind) -> bytes:
    return f"sealmark/v1/{kind}".encode()
