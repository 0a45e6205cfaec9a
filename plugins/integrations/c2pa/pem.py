"""Reads the operator's certificates and key."""

from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

from sealmark.core.errors import RequestError
from sealmark.core.io.text import read_text


def read_certificates(path: Path) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(_read(path))
    except ValueError:
        raise RequestError(f"{path} holds no certificate in PEM form; convert it to that") from None


def read_key(path: Path) -> PrivateKeyTypes:
    try:
        return serialization.load_pem_private_key(_read(path), None)
    except TypeError:
        raise RequestError(f"the key in {path} has a passphrase; give it without one") from None
    except (ValueError, UnsupportedAlgorithm):
        raise RequestError(f"{path} holds no private key in PEM form; convert it to that") from None


def as_pem(certificates: list[x509.Certificate]) -> bytes:
    return b"".join(one.public_bytes(serialization.Encoding.PEM) for one in certificates)


def _read(path: Path) -> bytes:
    return read_text(path, "PEM file").encode()
