"""Embeds a signed manifest in a PNG. It holds no prompt, seed or owner."""

import io
import json
from importlib.metadata import version
from typing import Any

import c2pa
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

from sealmark.core.errors import RequestError, first_line
from sealmark.core.sealing.sealed import Manifest, Sealed, SignedFile
from sealmark.plugins.integrations.c2pa.certificates import TRUST_CONFIG, fault
from sealmark.plugins.integrations.c2pa.pem import as_pem, read_certificates, read_key
from sealmark.plugins.integrations.c2pa.reading import COMPOSITE, GENERATED, OFFLINE
from sealmark.plugins.integrations.c2pa.settings import Signer
from sealmark.plugins.lib.soft_binding import ALGORITHM

_CURVES = {"secp256r1": b"es256", "secp384r1": b"es384", "secp521r1": b"es512"}
_SETTINGS = OFFLINE | {
    "builder": {"thumbnail": {"enabled": False}},
    "trust": {"trust_config": TRUST_CONFIG},
}


def sign(sealed: Sealed, signer: Signer) -> SignedFile:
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
    signed = io.BytesIO()
    try:
        with (
            c2pa.Context.from_dict(_SETTINGS) as context,
            c2pa.Signer.from_info(info) as pen,
            c2pa.Builder(_definition(sealed), context) as builder,
        ):
            data = builder.sign(pen, "image/png", io.BytesIO(sealed.png), signed)
            with c2pa.Reader("image/png", signed, context=context) as reader:
                manifest_id = json.loads(reader.json())["active_manifest"]
    except c2pa.C2paError as error:
        if url and any(word in str(error).lower() for word in ("http", "stamp")):
            raise RequestError(
                f"{signer.timestamp_url} gave no timestamp ({first_line(error)}); check that URL"
            ) from None
        raise RequestError(
            f"{signer.certificate} can't sign Content Credentials, since "
            f"{fault(chain[0]) or f'the library refuses it ({first_line(error)})'}; get another"
        ) from None
    return SignedFile(signed.getvalue(), Manifest(manifest_id, data))


def _definition(sealed: Sealed) -> dict[str, Any]:
    source = COMPOSITE if sealed.altered else GENERATED
    actions = [{"action": "c2pa.created", "digitalSourceType": source}]
    assertions: dict[str, Any] = {"c2pa.actions.v2": {"actions": actions}}
    if sealed.seal_id:
        actions.append({"action": "c2pa.watermarked.bound"})
        block = {"scope": {}, "value": list(bytes.fromhex(sealed.seal_id))}
        assertions["c2pa.soft-binding"] = {"alg": ALGORITHM, "blocks": [block]}
    elif sealed.key_id:  # its scheme gives no seal id, so the mark leads to no manifest
        actions.append({"action": "c2pa.watermarked.unbound"})
    return {
        "claim_generator_info": [{"name": "Sealmark", "version": version("sealmark")}],
        "assertions": [
            {"label": label, "created": True, "data": data} for label, data in assertions.items()
        ],
    }


def _algorithm(key: PrivateKeyTypes) -> bytes:
    if isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name in _CURVES:
        return _CURVES[key.curve.name]
    if isinstance(key, rsa.RSAPrivateKey):
        return b"ps256"
    if isinstance(key, ed25519.Ed25519PrivateKey):
        return b"ed25519"
    raise RequestError("C2PA can't sign with this kind of key; use P-256, RSA or Ed25519")
