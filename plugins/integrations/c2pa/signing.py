"""Embeds a signed manifest in a PNG. It holds no prompt, seed or seal id."""

import io
from importlib.metadata import version

import c2pa
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

from sealmark.core.errors import RequestError, first_line
from sealmark.plugins.integrations.c2pa.pem import as_pem, read_certificates, read_key
from sealmark.plugins.integrations.c2pa.reading import GENERATED, OFFLINE
from sealmark.plugins.integrations.c2pa.settings import Signer

_CURVES = {"secp256r1": b"es256", "secp384r1": b"es384", "secp521r1": b"es512"}


def sign(png: bytes, signer: Signer, watermarked: bool) -> bytes:
    chain, key = read_certificates(signer.certificate), read_key(signer.key)
    if chain[0].public_key() != key.public_key():
        raise RequestError(
            f"{signer.key} is not the key of the first certificate in {signer.certificate}; "
            "put your own certificate first, and its issuers after it"
        )
    secret = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    url = signer.timestamp_url.encode() if signer.timestamp_url else None
    info = c2pa.C2paSignerInfo(_algorithm(key), as_pem(chain), secret, url)
    actions = [{"action": "c2pa.created", "digitalSourceType": GENERATED}]
    if watermarked:  # unbound: the mark leads to no stored manifest
        actions.append({"action": "c2pa.watermarked.unbound"})
    manifest = {
        "claim_generator_info": [{"name": "Sealmark", "version": version("sealmark")}],
        "assertions": [{"label": "c2pa.actions.v2", "created": True, "data": {"actions": actions}}],
    }
    signed = io.BytesIO()
    try:
        with (
            c2pa.Context.from_dict(
                OFFLINE | {"builder": {"thumbnail": {"enabled": False}}}
            ) as context,
            c2pa.Signer.from_info(info) as pen,
            c2pa.Builder(manifest, context) as builder,
        ):
            builder.sign(pen, "image/png", io.BytesIO(png), signed)
    except c2pa.C2paError as error:
        if url and any(word in str(error).lower() for word in ("http", "stamp")):
            raise RequestError(
                f"{signer.timestamp_url} gave no timestamp ({first_line(error)}); check that URL"
            ) from None
        raise RequestError(
            f"{signer.certificate} can't sign Content Credentials ({first_line(error)}); it must "
            "be in date and issued by an authority, with an extended key usage and an authority "
            "key identifier"
        ) from None
    return signed.getvalue()


def _algorithm(key: PrivateKeyTypes) -> bytes:
    if isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name in _CURVES:
        return _CURVES[key.curve.name]
    if isinstance(key, rsa.RSAPrivateKey):
        return b"ps256"
    if isinstance(key, ed25519.Ed25519PrivateKey):
        return b"ed25519"
    raise RequestError("C2PA can't sign with this kind of key; use P-256, RSA or Ed25519")
