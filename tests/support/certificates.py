"""A test authority, and a certificate from it that C2PA accepts."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID


def issue(
    folder, name="Test Studio", days=30, usage=ExtendedKeyUsageOID.EMAIL_PROTECTION, signs=True
):
    """Writes root.pem, certificate.pem and key.pem."""
    root_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))

    def named(text):
        kinds = NameOID.ORGANIZATION_NAME, NameOID.COMMON_NAME
        return x509.Name([x509.NameAttribute(kind, text) for kind in kinds])

    def certificate(subject, public, authority):
        now = datetime.now(UTC)
        builder = (
            x509.CertificateBuilder(
                named("Test Root"), named(subject), public, x509.random_serial_number()
            )
            .not_valid_before(now - timedelta(days=9))
            .not_valid_after(now + timedelta(days=days))
            .add_extension(x509.BasicConstraints(authority, None), True)
            .add_extension(
                x509.KeyUsage(signs, False, True, False, False, authority, *[False] * 3), True
            )
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), False)
            .add_extension(
                x509.AuthorityKeyIdentifier.from_issuer_public_key(root_key.public_key()), False
            )
        )
        if usage and not authority:
            builder = builder.add_extension(x509.ExtendedKeyUsage([usage]), False)
        return builder.sign(root_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    (folder := Path(folder)).mkdir(exist_ok=True)
    (folder / "root.pem").write_bytes(certificate("Test Root", root_key.public_key(), True))
    (folder / "certificate.pem").write_bytes(certificate(name, key.public_key(), False))
    # As `openssl ecparam -genkey` writes it.
    form = serialization.PrivateFormat.TraditionalOpenSSL
    (folder / "key.pem").write_bytes(
        key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())
    )
    return folder / "certificate.pem", folder / "key.pem"
