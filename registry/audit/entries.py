"""What the log records. An entry holds no pixels, captions, paths, scores, nonces or owners."""

import hashlib
import json
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

from sealmark.core.io.images import pixel_digest
from sealmark.core.keys import encode_labels
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.profiles.profile import Profile
from sealmark.core.sealing.sealed import Sealed
from sealmark.core.verdict import Decision
from sealmark.registry.audit.errors import AuditError

VERSION = 1
SEARCHABLE = ("time", "kind", "event", "sha256", "verdict", "key_id", "actor", "case", "seal")
"""The fields that the database also keeps in columns."""

STATES = ("staged", "active", "retired", "revoked")
KEY_NEWS = (*STATES, "recorded", "edited", "calibrated")
"""The events of entries that tell of a key's state or its profile."""

Entry = dict[str, Any]


def canonical(entry: Entry) -> bytes:
    """Sorted keys, no spaces, ASCII. Fractions are written as text, so one form suffices."""
    return json.dumps(entry, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def parse(body: bytes) -> Entry:
    """Raises `ValueError` if it is no entry."""
    entry = json.loads(body)
    if not isinstance(entry, dict) or not isinstance(entry.get("version"), int):
        raise ValueError("it is not an entry")
    return entry


def require_known(entry: Entry) -> Entry:
    if entry["version"] != VERSION:
        raise AuditError(f"the entry is of version {entry['version']}; upgrade Sealmark to read it")
    return entry


def timestamp(time: datetime) -> str:
    """Of fixed width, so that text order is time order."""
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def profile_digest(profile: Profile) -> str:
    return hashlib.sha256(profile.toml().encode()).hexdigest()


def decision_entries(
    decisions: Sequence[Decision], loaded_keys: Sequence[LoadedKey], time: datetime
) -> list[Entry]:
    keys = {key.key_id: _searched(key) for key in loaded_keys}
    return [
        _header("decision", time)
        | {
            "sha256": decision.sha256,
            "verdict": str(decision.verdict),
            "findings": decision.findings.as_json(),
            "key_id": decision.key_id,
            "keys": [keys[key_id] for key_id in decision.keys_searched],
            "fpr": repr(float(decision.fpr)),
            "effort": str(decision.effort),
            "stages": list(decision.stages),
            "skipped": list(decision.skipped),
            "actor": decision.actor,
            "case": decision.case,
        }
        | ({"record": decision.record.as_json(with_owner=False)} if decision.record else {})
        for decision in decisions
    ]


def seal_entry(sealed: Sealed, model: str, time: datetime) -> Entry:
    manifest = sealed.manifest
    return _header("seal", time) | {
        "key_id": sealed.key_id,
        "model": model,
        "made": "altered" if sealed.altered else "created",
        "seal": sealed.seal_id and seal_commitment(sealed.seal_id),
        "sha256": pixel_digest(sealed.image),
        "manifest": manifest
        and {"id": manifest.id, "sha256": hashlib.sha256(manifest.data).hexdigest()},
    }


def seal_commitment(seal_id: str) -> str:
    return hashlib.sha256(encode_labels("sealmark/v1/seal", seal_id)).hexdigest()


def log_entry(event: str, time: datetime, **facts: str | None) -> Entry:
    """Something that the operator did to the log itself."""
    return _header("log", time) | {"event": event} | facts


def key_entry(key_id: str, event: str, time: datetime) -> Entry:
    return _header("key", time) | {"key_id": key_id, "event": event}


def profile_entry(key_id: str, event: str, profile: Profile, time: datetime) -> Entry:
    return _header("profile", time) | {"key_id": key_id, "event": event} | profile_fields(profile)


def profile_fields(profile: Profile) -> Entry:
    """Its digest, and as text by "table.key" all that can change a verdict under one key."""
    tables = {"detector": profile.detector, "calibration": profile.tables().get("calibration", {})}
    tables |= {f"inverter{place}": table for place, table in enumerate(profile.inverter, 1)}
    settings = {
        f"{name}.{key}": _brief(value)
        for name, table in tables.items()
        for key, value in table.items()
    }
    return {"profile": profile_digest(profile), "settings": settings | {"scheme": profile.scheme}}


def replay_entry(index: int, decision: Decision, same: bool, time: datetime) -> Entry:
    return _header("replay", time) | {
        "of": str(index),
        "same": same,
        "sha256": decision.sha256,
        "verdict": str(decision.verdict),
        "findings": decision.findings.as_json(),
        "key_id": decision.key_id,
    }


def _brief(value: object) -> str:
    """Weights and the like go by their digest."""
    text = value if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= 64 else f"sha256:{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def _searched(key: LoadedKey) -> Entry:
    profile = key.stack.profile
    thresholds = profile.calibration.thresholds if profile.calibration else {}
    return {
        "id": key.key_id,
        "profile": profile_digest(profile),
        "revoked": key.revoked,
        "thresholds": {name: repr(value) for name, value in thresholds.items()},
    }


def _header(kind: str, time: datetime) -> Entry:
    return {"version": VERSION, "kind": kind, "time": timestamp(time), "software": _software()}


@cache
def _software() -> str:
    return f"sealmark {version('sealmark')}"
