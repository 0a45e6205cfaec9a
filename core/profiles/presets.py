"""Presets: what a name for `--model` stands for."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from sealmark.core.catalog import Catalog
from sealmark.core.errors import ProfileError, choices
from sealmark.core.profiles.pins import Pin
from sealmark.core.profiles.profile import Tables
from sealmark.core.profiles.tables import merge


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
        changed = merge(self.schemes.get(scheme, {}), tables)
        return replace(self, schemes={**self.schemes, scheme: changed})


def find_preset(catalog: Catalog, model: str) -> Preset:
    """The preset for a model name, a hub id or a folder."""
    registrations = catalog.registrations["model"]
    if model in registrations:
        named: Preset = registrations[model].load()()
        return named
    if "/" not in model and not Path(model).is_dir():
        raise ProfileError(
            f"no model is named {model!r}; choose from {choices(registrations)}, "
            "or give a hub id or a folder"
        )
    preset: Preset | None = catalog.hooks.preset_for_model(location=model)
    if preset is None:
        raise ProfileError(
            f"no plugin handles the kind of model at {model}; "
            f"choose from {choices(registrations)}, or install a plugin for it"
        )
    # The very weights of a named model keep its settings and thresholds, wherever they are kept.
    reference = preset.generator.get("model", "")
    for registration in registrations.values():
        known: Preset = registration.load()()
        revision = Pin.parse(known.generator.get("model", "")).revision
        if revision and revision == Pin.parse(reference).revision:
            return replace(known, generator=known.generator | {"model": reference})
    return preset
