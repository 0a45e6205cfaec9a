"""Which entries to list."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sealmark.registry.audit.entries import Entry


@dataclass(frozen=True)
class Filter:
    any_of: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Each of these fields must have one of its values."""
    key_prefix: str | None = None
    since: str | None = None
    before: str | None = None
    owner: str | None = None
    """Only the database knows it."""

    def matches(self, entry: Entry) -> bool:
        time = str(entry.get("time", ""))
        return (
            all(entry.get(name) in values for name, values in self.any_of.items())
            and str(entry.get("key_id") or "").startswith(self.key_prefix or "")
            and (self.since or "") <= time
            and (not self.before or time < self.before)
        )
