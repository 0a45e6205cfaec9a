"""Reports a file's manifest. Nothing is fetched: no remote manifest, and no revocation status."""

import io
import json
from collections.abc import Iterator
from typing import Any
from unicodedata import category

import c2pa

from sealmark.core.io.images import Attachment
from sealmark.plugins.integrations.c2pa.certificates import TRUST_CONFIG

_SOURCE_TYPES = "http://cv.iptc.org/newscodes/digitalsourcetype/"
GENERATED = f"{_SOURCE_TYPES}trainedAlgorithmicMedia"
COMPOSITE = f"{_SOURCE_TYPES}compositeWithTrainedAlgorithmicMedia"
_BY_A_MODEL = (GENERATED, COMPOSITE, f"{_SOURCE_TYPES}compositeSynthetic")
OFFLINE = {"verify": {"remote_manifest_fetch": False, "ocsp_fetch": False}}
_NO_LOOKUPS = {"core": {"decode_identity_assertions": False, "allowed_network_hosts": []}}
_MOST = 200
_SENTENCES = {
    "trusted": "Its Content Credentials are intact, signed by {signer}, whom this checker trusts.",
    "untrusted": "Its Content Credentials are intact, but anyone could have signed as {signer}.",
    "invalid": "Its Content Credentials are invalid{cause}.",
    "remote": "It points to Content Credentials elsewhere, which were not fetched.",
    "unreadable": "It has Content Credentials that can't be read.",
}


def read_manifest(data: bytes, anchors: str) -> Attachment | None:
    """`anchors` are the only roots that make a signature trusted."""
    trust = {"trust_config": TRUST_CONFIG} | ({"trust_anchors": anchors} if anchors else {})
    with c2pa.Context.from_dict(OFFLINE | _NO_LOOKUPS | {"trust": trust}) as context:
        try:
            with c2pa.Reader(None, io.BytesIO(data), context=context) as reader:
                return _report(json.loads(reader.json()))
        except (c2pa.C2paError.ManifestNotFound, c2pa.C2paError.NotSupported):
            return None
        except (c2pa.C2paError, ValueError, LookupError, TypeError, AttributeError) as error:
            if str(error).startswith("Remote"):  # the library gives it no class of its own
                return _attachment("remote")
            # The library also fails on odd files that hold no manifest at all.
            return _attachment("unreadable") if b"jumb" in data else None


def _report(store: dict[str, Any]) -> Attachment:
    """Every text in a manifest is its signer's."""
    state = {"Trusted": "trusted", "Valid": "untrusted"}.get(store["validation_state"], "invalid")
    problems = sorted({status["code"] for status in store.get("validation_status", ())})
    if state == "invalid":  # what it says is then no one's word
        return _attachment(state, problems=problems)
    manifest = store["manifests"][store["active_manifest"]]
    signature = manifest.get("signature_info", {})
    actions = _listed(manifest, "actions")[:_MOST]
    return _attachment(
        state,
        signer=_plain(signature.get("issuer") or signature.get("common_name") or ""),
        actions=[_plain(action.get("action")) for action in actions],
        generated=any(map(_names_a_model, _history(store))),
        problems=problems,
    )


def _listed(manifest: dict[str, Any], part: str) -> list[dict[str, Any]]:
    assertions = manifest.get("assertions", ())
    lists = (one["data"] for one in assertions if one["label"].startswith("c2pa.actions"))
    return [item for listed in lists for item in listed.get(part) or ()]


def _history(store: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The active manifest, and those of its ingredients, and of theirs."""
    unseen, labels = dict(store["manifests"]), [store["active_manifest"]]
    while labels:
        if manifest := unseen.pop(labels.pop(), None):
            yield manifest
            labels += [one.get("active_manifest") for one in manifest.get("ingredients", ())]


def _names_a_model(manifest: dict[str, Any]) -> bool:
    items = (
        *_listed(manifest, "actions"),
        *_listed(manifest, "templates"),
        *manifest.get("ingredients", ()),
    )
    return any(item.get("digitalSourceType") in _BY_A_MODEL for item in items)


def _attachment(state: str, **facts: Any) -> Attachment:
    facts = {
        "state": state,
        "signer": None,
        "actions": [],
        "generated": None,
        "problems": [],
    } | facts
    cause = ""
    if any(code.endswith("mismatch") for code in facts["problems"]):
        cause = ": the file or the manifest has changed"
    elif "signingCredential.expired" in facts["problems"]:
        cause = ": the signer's certificate is out of date"
    sentence = _SENTENCES[state].format(signer=f'"{facts["signer"]}"', cause=cause)
    if facts["generated"]:
        sentence += " They say that a model generated it, or part of it."
    return Attachment("c2pa", sentence, facts)


def _plain(text: object) -> str:
    """Short, and unable to close our quotation marks or to turn the sentence around."""
    kept = (c for c in str(text)[:_MOST] if c.isprintable())
    return "".join("'" if c == '"' or category(c) in ("Pi", "Pf") else c for c in kept)
