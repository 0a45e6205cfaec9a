"""What C2PA asks of a signer's certificate, so that a refusal can name the one thing it lacks."""

from datetime import UTC, datetime
from typing import TypeVar

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

USAGES = {
    "1.3.6.1.4.1.62558.2.1": "C2PA's claim signing",
    "1.3.6.1.5.5.7.3.36": "documentSigning",
    "1.3.6.1.5.5.7.3.4": "emailProtection",
    "1.3.6.1.4.1.311.76.59.1.9": "Microsoft's C2PA signing",
}
TRUST_CONFIG = "\n".join(USAGES)
"""Without it, the library accepts emailProtection alone, both to sign and to read."""

_Extension = TypeVar("_Extension", bound=x509.ExtensionType)


def fault(certificate: x509.Certificate) -> str | None:
    now, usage = datetime.now(UTC), _extension(certificate, x509.KeyUsage)
    constraints = _extension(certificate, x509.BasicConstraints)
    purposes = list(_extension(certificate, x509.ExtendedKeyUsage) or ())
    if now > certificate.not_valid_after_utc:
        return f"it expired on {certificate.not_valid_after_utc:%Y-%m-%d}, and must be in date"
    if now < certificate.not_valid_before_utc:
        return f"it is not valid until {certificate.not_valid_before_utc:%Y-%m-%d %H:%M} UTC"
    if certificate.issuer == certificate.subject:
        return "it is self-signed, and must be issued by an authority with another name"
    if constraints and constraints.ca:
        return "it is an authority's own, and needs basicConstraints=CA:FALSE"
    if not (usage and usage.digital_signature):
        return "it lacks keyUsage=critical,digitalSignature"
    if usage.key_cert_sign:
        return "its key usage includes keyCertSign, which only an authority may have"
    if ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE in purposes:
        return "its extended key usage includes anyExtendedKeyUsage, which C2PA forbids"
    if not any(purpose.dotted_string in USAGES for purpose in purposes):
        return f"it needs one extended key usage of these: {', '.join(USAGES.values())}"
    if not _extension(certificate, x509.AuthorityKeyIdentifier):
        return "it lacks an authority key identifier"
    if not certificate.subject.get_attributes_for_oid(x509.NameOID.ORGANIZATION_NAME):
        return "its subject names no organisation (O=)"
    return None


def _extension(certificate: x509.Certificate, kind: type[_Extension]) -> _Extension | None:
    try:
        return certificate.extensions.get_extension_for_class(kind).value
    except x509.ExtensionNotFound:
        return None
