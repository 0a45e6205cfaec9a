"""Composes a new profile from a model preset, a scheme, a file and single settings."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from sealmark.core.catalog import ROLES, Catalog
from sealmark.core.errors import ProfileError, choices
from sealmark.core.pins import Pin
from sealmark.core.profile import FROM_EFFORT, Profile, Tables, read_tables
from sealmark.core.stack import Workshop

DEFAULT_MODEL = "sd21"
DEFAULT_SCHEME = "seal-beacon"
TABLES = (*ROLES, "calibration")


@dataclass(frozen=True)
class Preset:
    """A model with its embedder."""

    generator: Tables
    embedder: Tables
    schemes: Mapping[str, Tables] = field(default_factory=dict)
    """By scheme, the tables that suit it to this model, `calibration` among them."""
    prompts: Sequence[str] = ()
    """Typical prompts, for calibrating when the user gives none."""

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**tomllib.loads(path.read_text(encoding="utf-8")))

    def with_generator(self, **options: Any) -> Self:
        """The preset for another model of the same family, less what was fitted to this one."""
        schemes = {
            name: {
                table: values
                for table, values in tables.items()
                if not (table == "calibration" and values.get("fitted"))
            }
            for name, tables in self.schemes.items()
        }
        return replace(self, generator=self.generator | options, schemes=schemes)

    def with_tables(self, scheme: str, **tables: Any) -> Self:
        """With these laid over a scheme's tables."""
        changed = _merge(self.schemes.get(scheme, {}), tables)
        return replace(self, schemes={**self.schemes, scheme: changed})


def find_preset(catalog: Catalog, model: str) -> Preset:
    """The preset for a model name, a hub id or a folder."""
    offers = catalog.offers["model"]
    if model in offers:
        named: Preset = offers[model].load()()
        return named
    if "/" not in model and not Path(model).is_dir():
        raise ProfileError(
            f"no model is named {model!r}; choose from {choices(offers)}, "
            "or give a hub id or a folder"
        )
    preset: Preset | None = catalog.hooks.preset_for_model(location=model)
    if preset is None:
        raise ProfileError(
            f"no plugin handles the kind of model at {model}; "
            f"choose from {choices(offers)}, or install a plugin for it"
        )
    # The very weights of a named model keep its settings and thresholds, wherever they are kept.
    reference = preset.generator.get("model", "")
    for offer in offers.values():
        known: Preset = offer.load()()
        revision = Pin.parse(known.generator.get("model", "")).revision
        if revision and revision == Pin.parse(reference).revision:
            return replace(known, generator=known.generator | {"model": reference})
    return preset


def compose(
    workshop: Workshop,
    model: str | None = None,
    scheme: str | None = None,
    file: Path | None = None,
    settings: Iterable[str] = (),
    current: Profile | None = None,
) -> Profile:
    """Later sources win: the scheme, the model's preset, the file, then each TABLE.KEY=VALUE.

    `current` takes the place of the first two, unless another model or scheme is asked for.
    """
    written = read_tables(file) if file else {}
    model = _agree("model", model, written) or (current.model if current else DEFAULT_MODEL)
    scheme = _agree("scheme", scheme, written) or (current.scheme if current else DEFAULT_SCHEME)
    source = f"profile {file}" if file else "the profile"

    offer = workshop.catalog.offers["scheme"].get(scheme)  # a whole profile's may be a mere label
    defaults: Tables = offer.load()().get("defaults", {}) if offer else {}

    def finish(tables: Tables) -> Profile:
        profile = _with_defaults(workshop, Profile.from_tables(tables, source), defaults)
        stack = workshop.assemble(workshop.complete(profile))
        return stack.pinned(strict=False, leave=unasked)

    labels: Tables = {"model": model, "scheme": scheme}
    if all(_is_whole(written.get(role)) for role in ROLES):
        base, changes = labels | written, {}  # a whole profile needs no preset
    elif current and (current.model, current.scheme) == (model, scheme):
        base, changes = current.tables(), written
    else:
        preset = find_preset(workshop.catalog, model)
        base = _merge(
            labels | {"generator": preset.generator, "embedder": preset.embedder},
            workshop.catalog.get("scheme", scheme).load()(),
            preset.schemes.get(scheme, {}),
        )
        base.pop("defaults", None)
        if current and current.model == model:
            base["generator"] = current.table("generator")
        changes = written
    # Only the models that the user names now are looked up, so that a preset needs no network.
    unasked = (
        [*base["generator"].values(), *base["embedder"].values()] if changes is written else []
    )
    layers = [changes, parse_settings(settings)]
    profile = finish(_without_calibration(_merge(base, *layers)))

    # A calibration is inherited only if it belongs to this embedder on this model.
    inherited: Tables = {}
    for layer in (base, *layers):
        calibration = layer.get("calibration", {})
        if not isinstance(calibration, dict):
            raise ProfileError(f"calibration in {source} is not a table; correct it")
        fitted = bool(calibration.get("fitted"))
        basis = calibration.get("basis")
        if basis is None and layer is base and calibration:
            basis = finish(_without_calibration(base)).basis(fitted)
        if basis in (None, profile.basis(fitted)):
            if inherited and calibration and "basis" not in calibration:
                calibration = inherited | {"fitted": False} | calibration  # set by hand
            inherited = calibration or inherited
    if inherited:
        profile = Profile.from_tables(profile.tables() | {"calibration": inherited}, source)
    profile = profile.calibrated(profile.calibration)
    workshop.assemble(profile)
    return profile


def _with_defaults(workshop: Workshop, profile: Profile, defaults: Tables) -> Profile:
    def filled(role: str, table: Tables) -> Tables:
        known = workshop.factory(role, table).options
        return {name: value for name, value in defaults[role].items() if name in known} | table

    for role in defaults:
        profile = profile.with_each(role, partial(filled, role))
    return profile


def _is_whole(table: object) -> bool:
    return isinstance(table, list) or (isinstance(table, dict) and "name" in table)


def _without_calibration(tables: Tables) -> Tables:
    return {name: table for name, table in tables.items() if name != "calibration"}


def _agree(label: str, given: str | None, written: Tables) -> str | None:
    if given and written.get(label, given) != given:
        raise ProfileError(
            f"the profile is for {label} {written[label]!r}, not {given!r}; leave out --{label}"
        )
    return given or (str(written[label]) if label in written else None)


def _merge(*layers: Mapping[str, Any]) -> Tables:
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
