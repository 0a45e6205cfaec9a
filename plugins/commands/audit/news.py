"""Works out which of the keys' states and profiles the log has yet to hear of."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from sealmark.core.hookspecs import KeyEvent
from sealmark.core.profiles.profile import Profile
from sealmark.registry.audit import entries
from sealmark.registry.audit.log import AuditLog


def news(
    log: AuditLog, events: Iterable[KeyEvent], profiles: Mapping[str, Profile], now: datetime
) -> list[entries.Entry]:
    """A key enters each state once, so a state on record is no news. Transfers always are."""
    logged = log.key_entries().values()
    states = {KeyEvent(entry["key_id"], entry["event"]) for entry in logged}
    digests = {entry["key_id"]: entry["profile"] for entry in logged if "profile" in entry}
    fresh, calibrated = [], set()
    for event in dict.fromkeys(events):
        if event.event == "calibrated":
            calibrated.add(event.key_id)
        elif event not in states:
            fresh.append(entries.key_entry(*event, now))
            if event.event in entries.STATES and event.key_id in profiles.keys() - digests.keys():
                fresh[-1] |= entries.profile_fields(profiles[event.key_id])
                digests[event.key_id] = fresh[-1]["profile"]
    for key_id, profile in profiles.items():
        log.folder.keep_profile(profile)
        if digests.get(key_id) != entries.profile_digest(profile):
            if key_id in calibrated:
                cause = "calibrated"
            elif key_id in digests:
                cause = "edited"
            else:
                cause = "recorded"
            fresh.append(entries.profile_entry(key_id, cause, profile, now))
    log.folder.note_logged(profiles)
    return fresh
