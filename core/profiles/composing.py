"""Composes a new profile: a starting point, and the user's changes laid over it."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from sealmark.core.catalog import ROLES, Catalog
from sealmark.core.errors import ProfileError
from sealmark.core.profiles.presets import find_preset
from sealmark.core.profiles.profile import Profile, Tables, read_tables
from sealmark.core.profiles.stack import StackBuilder
from sealmark.core.profiles.tables import merge, parse_settings


def compose(
    builder: StackBuilder,
    model: str | None = None,
    scheme: str | None = None,
    file: Path | None = None,
    settings: Iterable[str] = (),
    current: Profile | None = None,
) -> Profile:
    """Later sources win: the scheme, the model's preset, the file, then each TABLE.KEY=VALUE.

    `current` takes the place of the first two, unless another model or scheme is asked for.
    """
    catalog, source = builder.catalog, f"profile {file}" if file else "the profile"
    written = read_tables(file) if file else {}
    model = _label("model", model, written, current) or catalog.hooks.default_name(kind="model")
    scheme = _label("scheme", scheme, written, current)
    labels = {"model": model, "scheme": scheme or catalog.hooks.default_name(kind="scheme")}
    if _is_whole(written):  # it needs no preset, so its labels may name anything
        start, written, unpinned = labels | written, {}, []
    else:
        start = _starting_tables(catalog, labels, current, chosen=scheme is not None)
        # Only the models that the user names now are looked up, so a preset needs no network.
        unpinned = [*start["generator"].values(), *start["embedder"].values()]
    changes = [written, parse_settings(settings)]

    def completed(tables: Tables) -> Profile:
        profile = Profile.from_tables(tables | {"calibration": None}, source)
        stack = builder.assemble(builder.complete(_with_scheme_defaults(builder, profile)))
        return stack.pin_models(strict=False, leave=unpinned)

    profile = completed(merge(start, *changes))
    first, *later = (_calibration(layer, source) for layer in (start, *changes))
    if first and "basis" not in first:
        first = first | {"basis": completed(start).basis(bool(first.get("fitted")))}
    calibration = _inherited(profile, [first, *later]) or None
    profile = Profile.from_tables(profile.tables() | {"calibration": calibration}, source)
    return builder.assemble(profile.calibrated(profile.calibration)).profile


def _label(kind: str, given: str | None, written: Tables, current: Profile | None) -> str | None:
    if given and written.get(kind, given) != given:
        raise ProfileError(
            f"the profile is for {kind} {written[kind]!r}, not {given!r}; leave out --{kind}"
        )
    label = given or written.get(kind) or getattr(current, kind, None)
    return str(label) if label else None


def _is_whole(tables: Tables) -> bool:
    own = [tables.get(role) for role in ROLES]
    return all(isinstance(t, list) or (isinstance(t, dict) and "name" in t) for t in own)


def _starting_tables(
    catalog: Catalog, labels: Tables, current: Profile | None, chosen: bool
) -> Tables:
    """Unless the scheme was `chosen`, a model that is set up only for others gets its first."""
    model, scheme = labels["model"], labels["scheme"]
    if current and (current.model, current.scheme) == (model, scheme):
        return current.tables()
    preset = find_preset(catalog, model)
    if not chosen and scheme not in preset.schemes:
        scheme = next(iter(preset.schemes), scheme)
    tables = merge(
        labels | {"scheme": scheme, "generator": preset.generator, "embedder": preset.embedder},
        catalog.get("scheme", scheme).load()(),
        preset.schemes.get(scheme, {}),
    )
    tables.pop("defaults", None)
    return (
        tables | {"generator": current.generator} if current and current.model == model else tables
    )


def _with_scheme_defaults(builder: StackBuilder, profile: Profile) -> Profile:
    scheme = builder.catalog.registrations["scheme"].get(profile.scheme)
    defaults: Tables = scheme.load()().get("defaults", {}) if scheme else {}

    def filled(role: str, table: Tables) -> Tables:
        known = builder.factory(role, table).options
        return {name: value for name, value in defaults[role].items() if name in known} | table

    for role in defaults:
        profile = profile.with_each(role, partial(filled, role))
    return profile


def _calibration(layer: Tables, source: str) -> Tables:
    if not isinstance(table := layer.get("calibration", {}), dict):
        raise ProfileError(f"calibration in {source} is not a table; correct it")
    return table


def _inherited(profile: Profile, calibrations: Sequence[Tables]) -> Tables:
    """The last that belongs to this embedder on this model, with any later changes by hand."""
    inherited: Tables = {}
    for table in filter(None, calibrations):
        if "basis" not in table:
            inherited = inherited | {"fitted": False} | table
        elif table["basis"] == profile.basis(bool(table.get("fitted"))):
            inherited = table
    return inherited
