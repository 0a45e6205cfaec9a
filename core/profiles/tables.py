"""Lays one part of a profile over another."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sealmark.core.catalog import ROLES
from sealmark.core.errors import ProfileError, choices
from sealmark.core.profiles.profile import FROM_EFFORT, LAYOUT, Tables

TABLES = (*ROLES, LAYOUT, "calibration")


def merge(*layers: Mapping[str, Any]) -> Tables:
    merged: Tables = {}
    for layer in layers:
        merged |= {name: _overlaid(merged.get(name), table) for name, table in layer.items()}
    return merged


def _overlaid(old: Any, new: Any) -> Any:
    """Overlay a table key by key. Another `name` drops the old one's keys.

    Over a list of inverters, a table with a name takes the place of them all, and one without
    changes the last.
    """
    if isinstance(old, list) and old and isinstance(new, dict):
        if "name" not in new:
            return [*old[:-1], _overlaid(old[-1], new)]
        namesakes = (t for t in old if isinstance(t, dict) and t.get("name") == new["name"])
        old = {key: value for key, value in next(namesakes, {}).items() if key != FROM_EFFORT}
    if isinstance(old, dict) and isinstance(new, dict):
        return old | new if new.get("name") in (None, old.get("name")) else new
    return new


def parse_settings(settings: Iterable[str], known: Sequence[str] = TABLES) -> Tables:
    """One layer for all settings, so that their order doesn't matter."""
    tables: Tables = {}
    for setting in settings:
        target, equals, text = setting.partition("=")
        table, dot, key = target.strip().partition(".")
        if not (equals and dot and key):
            raise ProfileError(f"setting {setting!r} is malformed; write TABLE.KEY=VALUE")
        if table not in known:
            raise ProfileError(f"no table is named {table!r}; choose from {choices(known)}")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text.strip()  # a bare word, as shells leave it
        tables.setdefault(table, {})[key] = value
    return tables
