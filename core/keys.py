"""Key derivation and keyed randomness. docs/formats.md is the specification."""

import hmac
import math
import secrets
from typing import NoReturn, Self

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from scipy.special import ndtri

from sealmark.core.arrays import Floats, Integers

KEY_BYTES = 32
_SALT = b"sealmark/v1"

Label = str | bytes | int


def encode_labels(*labels: Label) -> bytes:
    """Tag and length-prefix each label, so that no two lists encode alike.

    A float, a bool or anything else would have to share its encoding, and raises `TypeError`.
    """
    encoded = b""
    for label in labels:
        if isinstance(label, str):
            tag, body = b"s", label.encode()
        elif isinstance(label, bytes):
            tag, body = b"b", label
        elif isinstance(label, int | np.integer) and not isinstance(label, bool):
            tag, body = b"i", b"%d" % label
        else:
            raise TypeError(
                f"a label is text, bytes or an integer, not {type(label).__name__}; "
                "write a number x as repr(x)"
            )
        encoded += tag + len(body).to_bytes(4, "big") + body
    return encoded


class Key:
    """256 secret bits. Derive a key for each use, then draw from it once.

    Draws are pure functions of the key: they start at the beginning of its stream every time.
    """

    __slots__ = ("_material",)

    def __init__(self, material: bytes) -> None:
        if len(material) != KEY_BYTES:
            raise ValueError(f"a key has {KEY_BYTES} bytes, not {len(material)}")
        self._material = material

    @classmethod
    def random(cls) -> Self:
        return cls(secrets.token_bytes(KEY_BYTES))

    def derive(self, *labels: Label) -> "Key":
        """An independent key, from which this one can't be recovered."""
        kdf = HKDF(SHA256(), KEY_BYTES, _SALT, encode_labels(*labels))
        return Key(kdf.derive(self._material))

    def stream(self, count: int) -> bytes:
        cipher = Cipher(algorithms.ChaCha20(self._material, bytes(16)), mode=None)
        return cipher.encryptor().update(bytes(count))

    def gaussians(self, *sides: int | tuple[int, ...]) -> Floats:
        """Standard normal values, one from each 32 bits of the stream, in row-major order.

        The shape is given as its sides, or as one tuple.
        """
        shape = [one for side in sides for one in (side if isinstance(side, tuple) else (side,))]
        words = np.frombuffer(self.stream(4 * math.prod(shape)), "<u4")
        return np.asarray(ndtri((words + 0.5) / 2**32), np.float32).reshape(shape)

    def permutations(self, count: int, length: int) -> Integers:
        """`count` rows, each a permutation of `range(length)`."""
        words = np.frombuffer(self.stream(8 * count * length), "<u8").reshape(count, length)
        # The default sort is several times faster, and differs only where two words are equal.
        order = np.argsort(words, axis=1)
        tied = not np.diff(np.take_along_axis(words, order, axis=1)).all()
        return np.argsort(words, axis=1, kind="stable") if tied else order

    @property
    def id(self) -> str:
        """A public commitment to this key."""
        return self.derive("key-id").stream(16).hex()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Key) and hmac.compare_digest(self._material, other._material)

    def __hash__(self) -> int:
        return hash(self._material)

    def __repr__(self) -> str:
        return "Key(<secret>)"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a key can't be pickled: that would write the secret out")


def seed_noise(seed: int, attempt: int, *shape: int) -> Floats:
    """The ordinary noise of a seed. It is public: no secret goes into it."""
    return Key(bytes(KEY_BYTES)).derive("seed", seed, attempt, *shape).gaussians(*shape)
