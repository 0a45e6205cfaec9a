"""Checkpoints: c2sp.org/tlog-checkpoint inside c2sp.org/signed-note, with Ed25519."""

import base64
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from sealmark.registry.audit.errors import AuditError, Contradiction

NUMBER = r"(0|[1-9][0-9]{0,18})"
_ED25519 = b"\1"
_KEY = re.compile(r"([^\s+]+)\+([0-9a-f]{8})\+(\S+)")  # base64 may itself hold a plus
_PRIVATE = "PRIVATE+KEY+"
_NOTE = re.compile(rf"(([^\n]+)\n{NUMBER}\n([^\n]+)\n)\n((?:\N{{EM DASH}} \S+ \S+\n)+)")


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def from_base64(text: str) -> bytes:
    """Strict, so that one value has one spelling. Raises `ValueError`."""
    data = base64.b64decode(text, validate=True)
    if to_base64(data) != text:
        raise ValueError("the base64 is not canonical")
    return data


@dataclass(frozen=True)
class Checkpoint:
    size: int
    root: bytes
    note: str = field(repr=False, compare=False)
    """The signed text."""


@dataclass(frozen=True)
class PublicKey:
    name: str
    """Also the log's origin line."""
    material: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        if parts := _split_key(text):
            key = cls(parts[0], parts[2])
            if key.id == parts[1]:
                return key
        raise AuditError("the public key is malformed; give what `audit public-key` prints")

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + _ED25519 + self.material).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{to_base64(_ED25519 + self.material)}"

    def open(self, note: str, what: str = "the checkpoint") -> Checkpoint:
        """Signatures by others, such as witnesses, are passed over."""
        if not (match := _NOTE.fullmatch(note)):
            raise Contradiction(f"{what} is malformed")
        body, origin, size, root, lines = match.groups()
        for _, name, encoded in (line.split(" ") for line in lines.split("\n")[:-1]):
            with suppress(ValueError, InvalidSignature):
                signature = from_base64(encoded)
                if name == origin == self.name and signature[:4] == self.id:
                    verifier = Ed25519PublicKey.from_public_bytes(self.material)
                    verifier.verify(signature[4:], body.encode())
                    return Checkpoint(int(size), from_base64(root), note)
        raise Contradiction(f"{what} has no valid signature by {self.name}")


class SigningKey:
    def __init__(self, name: str, key: Ed25519PrivateKey) -> None:
        self._key = key
        self.public = PublicKey(name, key.public_key().public_bytes_raw())

    @classmethod
    def random(cls) -> Self:
        return cls(f"sealmark/{secrets.token_hex(8)}", Ed25519PrivateKey.generate())

    @classmethod
    def parse(cls, data: bytes) -> Self | None:
        """None if it is damaged: an exception would carry the text along."""
        if parts := _split_key(data.decode(errors="replace").removeprefix(_PRIVATE)):
            key = cls(parts[0], Ed25519PrivateKey.from_private_bytes(parts[2]))
            if key.public.id == parts[1]:
                return key
        return None

    def reveal(self) -> bytes:
        secret = to_base64(_ED25519 + self._key.private_bytes_raw())
        return f"{_PRIVATE}{self.public.name}+{self.public.id.hex()}+{secret}\n".encode()

    def sign(self, size: int, root: bytes) -> Checkpoint:
        body = f"{self.public.name}\n{size}\n{to_base64(root)}\n"
        signature = to_base64(self.public.id + self._key.sign(body.encode()))
        return Checkpoint(size, root, f"{body}\n\N{EM DASH} {self.public.name} {signature}\n")


def _split_key(text: str) -> tuple[str, bytes, bytes] | None:
    """A key's name, id and 32 bytes."""
    with suppress(ValueError):
        if match := _KEY.fullmatch(text.strip()):
            data = from_base64(match[3])
            if len(data) == 33 and data[:1] == _ED25519:
                return match[1], bytes.fromhex(match[2]), data[1:]
    return None
