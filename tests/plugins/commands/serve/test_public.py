"""`serve --public`, and getting a manifest back."""

import base64
import io
import json
from datetime import UTC, datetime

import c2pa
import pytest
import requests
from certificates import issue

import sealmark
from sealmark.core.io.images import saved
from sealmark.plugins.lib.forgery import copy_mark
from sealmark.registry.audit.receipts import check_receipt

PRIVATE = ("log10_p", "angle", "layout_angle", "box", "seal_id", "notes", "mask", "region")


@pytest.fixture
def owned(audited, cli):
    cli("provider", "Acme <Images>")
    assert cli("c2pa", "enable", *issue(".")).status == 0
    return sealmark.load().generate("a red dress on grass", seed=1, owner="Zoë Customer")


def test_a_stranger_gets_the_answer_and_no_score_or_owner(start, audited, owned, tampered, plain):
    service, token = start(public=True), audited.tokens.add("lab", details=True)
    response = service.post(owned.png)
    answer, today = response.json(), datetime.now(UTC)
    assert (answer["verdict"], answer["generated"]) == ("authentic", True)
    assert answer["headline"] == f"Made by Acme <Images>'s AI model on {today.day} {today:%B %Y}."
    assert (answer["provider"], answer["basis"]) == ("Acme <Images>", "watermark")
    assert set(answer["record"]) == {"sealed_at", "model", "kind", "identical"}
    assert answer["c2pa"]["generated"] is True
    assert [answer[name] for name in PRIVATE] == [None] * len(PRIVATE)
    key = service.get("/v1/log/public-key").text
    entry = check_receipt(answer["receipt"], type(audited.log.public_key).parse(key)).entry
    assert (entry["actor"], entry["record"]) == ("anonymous", answer["record"])
    assert "Customer" not in response.text + json.dumps(entry)
    assert "127.0.0.1" not in json.dumps(entry)

    changed = service.post(tampered, params={"preview": True}).json()
    assert [changed[name] for name in PRIVATE] == [None] * len(PRIVATE)
    ((left, top, right, bottom),) = changed["outline"]
    assert {8 * edge % 1 for edge in (left, top, right, bottom)} == {0}
    assert 0.1 < (right - left) * (bottom - top) < 0.6
    other = service.post(saved(plain[0], "PNG")).json()
    assert (other["generated"], other["record"], other["basis"]) == (False, None, "none")
    assert "proves nothing" in other["headline"]

    own = service.post(owned.png, {"Authorization": f"Bearer {token}"}).json()
    assert (own["record"]["owner"], own["seal_id"]) == ("Zoë Customer", owned.seal_id)
    assert service.post(owned.png, {"Authorization": "Bearer wrong"}).status_code == 401
    assert service.post(owned.png, data={"case": "graffiti"}).status_code == 422
    assert service.get("/metrics").status_code == 403
    assert service.get("/v1/log/consistency?old=1").status_code == 200


@pytest.mark.parametrize(
    ("proxies", "addresses", "codes"),
    [
        ((), ["203.0.113.1", "203.0.113.2"], [422, 429]),
        (["10.0.0.0/8"], ["203.0.113.1", "203.0.113.2"], [422, 429]),
        (["127.0.0.1"], ["203.0.113.1", "203.0.113.2", "203.0.113.1"], [422, 422, 429]),
        (["127.0.0.1"], ["198.51.100.1, 203.0.113.1", "198.51.100.2, 203.0.113.1"], [422, 429]),
        (["127.0.0.1"], ["2001:db8::1", "2001:db8:0:1::2", "2001:db8:1::1"], [422, 429, 422]),
    ],
)
def test_strangers_are_limited_by_an_address_that_they_cannot_choose(
    start, proxies, addresses, codes
):
    service = start(public=True, rate=1, proxies=proxies)
    assert [service.post(b"x", {"X-Forwarded-For": a}).status_code for a in addresses] == codes


def test_only_an_allowed_site_may_call_it(start, sealed):
    service, site = (
        start(public=True, origins=["https://Shop.example:443/"]),
        "https://shop.example",
    )
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    for answer in (
        requests.options(f"{service.url}/v1/verify", headers={"Origin": site} | asking),
        service.post(sealed[0].png, {"Origin": site}),
        service.post(b"x", {"Origin": site}),
    ):
        assert answer.headers["Access-Control-Allow-Origin"] == site
    for other in ("https://other.example", "http://shop.example", "null"):
        assert service.post(sealed[0].png, {"Origin": other}).status_code == 403


def test_a_stripped_jpeg_gets_its_own_manifest_back(start, owned, plain):
    other = sealmark.load().generate("a blue bag on gravel", seed=2)
    service, jpeg = start(public=True), saved(owned.image, "JPEG", quality=60)

    def by_content(data):
        url, kind = f"{service.url}/v1/matches/byContent", {"Content-Type": "image/jpeg"}
        return requests.post(url, data, headers=kind).json()["matches"]

    (match,) = by_content(jpeg)
    assert match["manifestId"] == owned.manifest.id != other.manifest.id
    response = service.get(f"/v1/manifests/{match['manifestId']}")
    assert response.headers["Content-Type"] == "application/c2pa"
    assert response.content in owned.png
    assert b"Customer" not in response.content
    with c2pa.Reader("image/png", io.BytesIO(owned.png), response.content) as reader:
        assert reader.get_validation_state() == "Valid"
    with c2pa.Reader("image/jpeg", io.BytesIO(jpeg), response.content) as reader:
        results, manifest = reader.get_validation_results(), reader.get_active_manifest()
    codes = {
        name: {one["code"] for one in found} for name, found in results["activeManifest"].items()
    }
    assert "claimSignature.validated" in codes["success"]
    assert codes["failure"] == {"signingCredential.untrusted", "assertion.dataHash.mismatch"}

    (binding,) = (a["data"] for a in manifest["assertions"] if a["label"] == "c2pa.soft-binding")
    query = {"alg": binding["alg"], "value": binding["blocks"][0]["value"]}
    assert base64.b64decode(query["value"]).hex() == owned.seal_id
    assert service.get("/v1/matches/byBinding", params=query).json()["matches"] == [match]
    algorithms = service.get("/v1/services/supportedAlgorithms").json()
    assert algorithms["watermarks"] == [{"alg": binding["alg"]}]
    assert service.get("/v1/matches/byBinding", params=query | {"alg": "x"}).status_code == 400
    assert service.get("/v1/manifests/urn:c2pa:other").status_code == 404

    forgery = saved(copy_mark(owned.image, plain[2]), "PNG")
    assert service.post(forgery).json()["verdict"] == "forged"
    assert by_content(forgery) == by_content(saved(plain[0], "JPEG")) == []
