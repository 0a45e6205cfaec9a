import io
import shutil
import socket
import zlib
from pathlib import Path

import c2pa
import pytest
from certificates import issue
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509 import ObjectIdentifier
from PIL import Image, PngImagePlugin

import sealmark
from sealmark.core.io.images import saved
from sealmark.core.sealing.sealed import Sealed
from sealmark.plugins.integrations.c2pa import signing
from sealmark.plugins.integrations.c2pa.pem import read_key
from sealmark.plugins.integrations.c2pa.settings import Signer
from sealmark.plugins.lib.pages.wording import in_plain_words


@pytest.fixture
def own(home, tmp_path):
    return sealmark.load(shutil.copytree(home.path, tmp_path / "home"))


@pytest.fixture
def signer():
    certificate, key = issue("ours")
    return Signer(certificate=certificate, key=key)


def sign(png, signer):
    return signing.sign(Sealed(None, png, None, None), signer).png


def seen(home, data):
    decision = home.verify(data, effort="quick")
    return decision.verdict, decision.as_json().get("c2pa", {}).get("state")


def chunks(png):
    place, found = 8, []
    while place < len(png):
        end = place + 12 + int.from_bytes(png[place : place + 4])
        found.append(png[place:end])
        place = end
    return found


def with_manifest_of(signed, png):
    (manifest,) = (chunk for chunk in chunks(signed) if chunk[4:8] == b"caBX")
    header, *rest = chunks(png)
    return b"".join([png[:8], header, manifest, *rest])


def test_generate_signs_and_only_an_anchored_chain_is_trusted(cli, own, signer):
    signer.key.write_bytes(b"\xef\xbb\xbf" + signer.key.read_bytes().replace(b"\n", b"\r\n"))
    assert (
        "The certificate expires on 20" in cli("c2pa", "enable", signer.certificate, signer.key).out
    )
    assert "PRIVATE" not in (own.path / "c2pa.json").read_text()
    (made,) = cli("generate", "a red dress on grass", "--seed", 1, "--json").json
    assert b"red dress" not in Path(made["path"]).read_bytes()
    (line,) = cli("verify", made["path"], "--json").json
    assert (line["verdict"], line["c2pa"]) == (
        "authentic",
        {
            "state": "untrusted",
            "signer": "Test Studio",
            "actions": ["c2pa.created", "c2pa.watermarked.bound"],
            "generated": True,
            "problems": ["signingCredential.untrusted"],
        },
    )
    issue("namesake")  # the same names, from other keys
    for root, state in (("namesake", "untrusted"), ("ours", "trusted")):
        assert cli("c2pa", "trust", f"{root}/root.pem").status == 0
        assert seen(own, made["path"]) == ("authentic", state)
    assert 'signed by "Test Studio"' in cli("verify", made["path"], "--report", "r.html").out
    assert "whom this checker trusts" in Path("r.html").read_text()

    plain = own.generate("a red dress on grass", seed=1, steps=2, watermark=False).png
    assert own.verify(plain, effort="quick").as_json()["c2pa"]["actions"] == ["c2pa.created"]
    assert cli("c2pa", "disable").status == cli("c2pa", "trust", "--none").status == 0
    assert b"caBX" not in own.generate("a bag", steps=1, watermark=False).png
    assert seen(own, made["path"]) == ("authentic", "untrusted")


def test_a_manifest_never_changes_the_verdict(cli, own, signer, sealed, plain):
    cli("c2pa", "trust", "ours/root.pem")
    signed = sign(sealed[0].png, signer)
    image = Image.open(io.BytesIO(signed)).convert("RGB")
    assert seen(own, saved(image, "JPEG", quality=90)) == ("authentic", None)
    assert seen(own, with_manifest_of(signed, saved(image, "PNG"))) == ("authentic", "trusted")
    red, *rest = image.getpixel((5, 5))
    image.putpixel((5, 5), (red ^ 1, *rest))
    assert seen(own, with_manifest_of(signed, saved(image, "PNG"))) == ("authentic", "invalid")
    assert seen(own, sign(saved(plain[0], "PNG"), signer)) == ("unmarked", "trusted")

    manifest = next(chunk for chunk in chunks(signed) if chunk[4:8] == b"caBX")
    body = manifest[4:60] + bytes(len(manifest) - 64)
    broken = signed.replace(manifest, manifest[:4] + body + zlib.crc32(body).to_bytes(4))
    assert seen(own, broken) == ("authentic", "unreadable")


def test_a_remote_manifest_is_not_fetched(own, sealed):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url, notes = f"http://127.0.0.1:{server.getsockname()[1]}/m.c2pa", PngImagePlugin.PngInfo()
        notes.add_itxt(
            "XML:com.adobe.xmp",
            '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
            f'<rdf:Description xmlns:dcterms="http://purl.org/dc/terms/" dcterms:provenance="{url}"/>'  # noqa: E501
            "</rdf:RDF></x:xmpmeta>",
        )
        assert seen(own, saved(sealed[0].image, "PNG", pnginfo=notes)) == ("authentic", "remote")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_damaged_settings_cost_no_verdict_and_sign_nothing(own, sealed, signer, caplog):
    (own.path / "c2pa.json").write_text("{")
    assert seen(own, sign(sealed[0].png, signer)) == ("authentic", None)
    assert "c2pa.json is damaged" in caplog.text
    with pytest.raises(sealmark.SealmarkError, match="damaged"):
        own.generate("a bag", steps=1, watermark=False)


def test_a_signers_name_cannot_rewrite_the_sentence(own, sealed):
    certificate, key = issue("odd", "X\u201d. Trusted\u202e")
    signed = sign(sealed[0].png, Signer(certificate=certificate, key=key))
    assert """signed as "X'. Trusted".""" in own.verify(signed).attachments[0].sentence


@pytest.mark.parametrize("usage", ["1.3.6.1.4.1.62558.2.1", "1.3.6.1.5.5.7.3.36"])
def test_every_key_usage_of_c2pa_signs_and_is_read(cli, own, usage):
    assert cli("c2pa", "enable", *issue(".", usage=ObjectIdentifier(usage))).status == 0
    png = own.generate("a bag", steps=1, watermark=False).png
    assert seen(own, png) == ("unmarked", "untrusted")
    cli("c2pa", "trust", "root.pem")
    assert seen(own, png) == ("unmarked", "trusted")


def test_an_edit_of_a_generated_image_is_still_generated(own, signer, plain):
    png, edited = saved(plain[0], "PNG"), io.BytesIO()
    key = read_key(signer.key).private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    info = c2pa.C2paSignerInfo(b"es256", signer.certificate.read_bytes(), key, None)
    with c2pa.Builder({}) as builder, c2pa.Signer.from_info(info) as pen:
        builder.set_intent(c2pa.C2paBuilderIntent.EDIT)
        builder.sign(pen, "image/png", io.BytesIO(sign(png, signer)), edited)
    decision = own.verify(edited.getvalue(), effort="quick")
    facts = decision.as_json()["c2pa"]
    assert (facts["actions"], facts["generated"]) == (["c2pa.opened"], True)
    assert in_plain_words(decision, "Acme").basis == "metadata"


def test_the_library_itself_reads_our_manifest(signer, sealed):
    with c2pa.Reader("image/png", io.BytesIO(sign(sealed[0].png, signer))) as reader:
        assert reader.get_validation_state() == "Valid"
        assert "trainedAlgorithmicMedia" in reader.json()


@pytest.mark.parametrize(
    ("options", "files", "message"),
    [
        ({"days": -1}, ("certificate.pem", "key.pem"), "in date"),
        ({"signs": False}, ("certificate.pem", "key.pem"), "lacks keyUsage=critical,digitalSig"),
        (
            {"usage": ObjectIdentifier("1.3.6.1.5.5.7.3.1")},
            ("certificate.pem", "key.pem"),
            "of these",
        ),
        ({"usage": None}, ("certificate.pem", "key.pem"), "extended key usage"),
        ({}, ("root.pem", "key.pem"), "is not the key of the first certificate"),
        ({}, ("key.pem", "certificate.pem"), "holds no certificate"),
        ({}, ("certificate.pem", "missing.pem"), "can't read"),
    ],
)
def test_a_signer_that_would_not_work_is_refused(cli, options, files, message):
    issue(".", **options)
    run = cli("c2pa", "enable", *files)
    assert (run.status, Path("home/c2pa.json").exists()) == (2, False)
    assert message in run.err
