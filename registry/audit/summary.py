"""What an auditor should know about a log whose entries are all as signed."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sealmark.registry.audit.entries import Entry

Settings = dict[str, str]
_LINEAGE = ("scheme", "calibration.basis", "calibration.centre")
"""Keys that agree in these have one calibration, so a rotation doesn't make an edit the norm."""
_BREAKS = {
    "disabled": "The log was turned off",
    "enabled": "The log was turned on again",
    "restored": "The log was restored from a backup of {backup}, and any later entries are lost",
    "resumed": "The log went on after a loss, with {kept} entries left of {signed} signed",
}


class Notice(NamedTuple):
    entry: int
    time: str
    text: str


@dataclass
class Departure:
    """The decisions made under one set of changes to a key's calibrated settings."""

    key_id: str
    changes: str
    first_entry: int
    decisions: int = 0


@dataclass
class Summary:
    """Give it each entry in turn."""

    first_time: str | None = None
    last_time: str | None = None
    kinds: Counter[str] = field(default_factory=Counter)
    laxest_fpr: float | None = None
    notices: list[Notice] = field(default_factory=list)
    departures: dict[tuple[str, str], Departure] = field(default_factory=dict)
    calibrated: dict[str, Settings] = field(default_factory=dict)
    """By key id."""
    _current: dict[str, Settings] = field(default_factory=dict)
    _profiles: dict[str, Settings] = field(default_factory=dict)

    def add(self, index: int, entry: Entry) -> None:
        kind, time = str(entry.get("kind")), str(entry.get("time", ""))
        self.kinds[kind] += 1
        if time:
            self.first_time = min(self.first_time or time, time)
            self.last_time = max(self.last_time or time, time)
        text = None
        if "settings" in entry:
            text = self._add_profile(entry)
        elif kind == "decision":
            self._add_decision(index, entry)
        elif kind == "replay" and not entry["same"]:
            text = f"A replay of entry {entry['of']} came out otherwise, as {entry['verdict']}"
        elif kind == "log" and entry["event"] in _BREAKS:
            text = _BREAKS[entry["event"]].format_map(
                entry | {"signed": entry.get("signed") or "an unknown number"}
            )
            text += f' ("{entry["reason"]}")' if entry.get("reason") else ""
        if text:
            self.notices.append(Notice(index, time, f"{text}."))

    def as_json(self) -> dict[str, Any]:
        return {
            "first_time": self.first_time,
            "last_time": self.last_time,
            "kinds": self.kinds,
            "laxest_fpr": self.laxest_fpr,
            "calibrated": self.calibrated,
            "notices": [notice._asdict() for notice in self.notices],
            "departures": [vars(departure) for departure in self.departures.values()],
        }

    def _add_profile(self, entry: Entry) -> str | None:
        key_id, new = entry["key_id"], entry["settings"]
        self._profiles[entry["profile"]] = new
        old, self._current[key_id] = self._current.get(key_id), new
        kin = (s for s in self.calibrated.values() if all(s.get(n) == new.get(n) for n in _LINEAGE))
        norm = self.calibrated[key_id] = new | self.calibrated.get(key_id, next(kin, {}))
        if entry["event"] == "calibrated":  # that fits no setting of the detector's own
            self.calibrated[key_id] = new | {
                n: v for n, v in norm.items() if n.startswith("detector.")
            }
        if changes := old and _changes(old, new):
            return f"The profile of key {key_id[:8]} was {entry['event']}: {changes}"
        if old is None and new.get("calibration.fitted") == "false":
            return f"Key {key_id[:8]} has thresholds that were chosen, and not calibrated"
        return None

    def _add_decision(self, index: int, entry: Entry) -> None:
        self.laxest_fpr = max(self.laxest_fpr or 0, float(entry["fpr"]))
        for key in entry["keys"]:
            stated = {f"calibration.{name}": value for name, value in key["thresholds"].items()}
            norm = self.calibrated.setdefault(key["id"], stated)
            # Before 0.5.0 no profile was logged, and the decision's thresholds are all there is.
            used = self._profiles.get(key["profile"], norm | stated)
            if used != norm and (changes := _changes(norm, used)):
                departure = Departure(key["id"], changes, index)
                self.departures.setdefault((key["id"], changes), departure).decisions += 1


def _changes(old: Settings, new: Settings) -> str:
    differing = [name for name in sorted(old | new) if old.get(name) != new.get(name)]
    return "; ".join(f"{n} from {old.get(n, 'unset')} to {new.get(n, 'unset')}" for n in differing)
