"""What an evaluation will do. Everything in it is checked before any work starts."""

import json
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import get_args

import numpy as np
from PIL import Image

from sealmark.core.attacks import Attack, Goal
from sealmark.core.catalog import Catalog
from sealmark.core.errors import PluginError, RequestError
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.factories import Factory
from sealmark.core.profiles.presets import find_preset
from sealmark.core.profiles.profile import Profile, Tables
from sealmark.core.profiles.stack import StackBuilder
from sealmark.core.profiles.tables import TABLES, merge, parse_settings
from sealmark.core.verdict import Effort
from sealmark.plugins.lib.calibration.procedure import MIN_PROMPTS, takes_calibration, takes_region


@dataclass(frozen=True)
class Sweep:
    parameter: str
    values: Sequence[object]

    @classmethod
    def parse(cls, text: str) -> "Sweep":
        parameter, _, listed = (part.strip() for part in text.partition("="))
        try:
            values = tomllib.loads(f"values = [{listed}]")["values"]
        except tomllib.TOMLDecodeError:
            values = words(listed)
        if not values:
            raise RequestError(f"sweep {text!r} is malformed; write TABLE.KEY=VALUE,VALUE")
        return cls(parameter, values)

    def settings(self) -> list[str]:
        texts = (v if isinstance(v, str) else json.dumps(v, default=str) for v in self.values)
        return list(dict.fromkeys(f"{self.parameter}={text}" for text in texts))


@dataclass(frozen=True)
class Variant:
    series: str
    """Its name, less the swept setting."""
    swept: str | None
    profile: Profile
    thresholds: Tables
    """Those that the user set. They take the place of the fitted ones."""
    refits: bool = True
    """False to go by the profile's own thresholds."""

    def is_fitted(self, builder: StackBuilder) -> bool:
        given = self.thresholds.keys() >= {
            "accept",
            "reject",
            *["region"] * takes_region(self.profile),
        }
        return self.refits and takes_calibration(builder, self.profile) and not given

    @property
    def name(self) -> str:
        return f"{self.series} {self.swept}" if self.swept else self.series


@dataclass(frozen=True)
class AttackSpec:
    """An attack with its options."""

    table: Tables
    swept: str | None
    attack: Attack = field(repr=False)

    @property
    def name(self) -> str:
        return self.swept or str(self.table["name"])


@dataclass(frozen=True)
class Plan:
    variants: Sequence[Variant]
    attacks: Sequence[AttackSpec]
    prompts: Sequence[str]
    calibration_prompts: Sequence[str]
    seed: int
    count: int
    costly_count: int
    calibration_count: int
    fpr: float
    effort: Effort


def words(text: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))


def is_for_attack(catalog: Catalog, setting: str) -> bool:
    (table,) = parse_settings([setting], (*TABLES, *catalog.registrations["attack"]))
    return table not in TABLES


def plan_variants(
    builder: StackBuilder, starts: Sequence[Profile], settings: Sequence[str], sweep: Sequence[str]
) -> list[Variant]:
    """Each profile as it is, and under each group of settings; all at each swept value."""
    variants = []
    for start, group, swept in product(starts, ([], *_groups(settings)), sweep or [""]):
        changes = [*group, *filter(None, [swept])]
        profile = compose(builder, settings=changes, current=start)
        thresholds = parse_settings(changes).get("calibration", {})
        variants.append(
            Variant(" ".join([start.scheme, *group]), swept or None, profile, thresholds)
        )
    return variants


def try_inverters(builder: StackBuilder, plan: Plan) -> None:
    """Some settings, such as a timestep, prove bad only once the model is asked."""
    for variant in plan.variants:
        stack = builder.assemble(variant.profile)
        blank = Image.new("RGB", stack.generator.sizes[0], "grey")
        for inverter in stack.inverters_at(plan.effort):
            inverter.estimate(inverter.encode([blank]), 0)


def plan_attacks(
    catalog: Catalog, names: Sequence[str] | None, settings: Sequence[str], sweep: Sequence[str]
) -> list[AttackSpec]:
    known = tuple(catalog.registrations["attack"])
    registrations = [catalog.get("attack", name) for name in (known if names is None else names)]
    if idle := parse_settings([*settings, *sweep], known).keys() - {o.name for o in registrations}:
        raise RequestError(f"attack {min(idle)!r} is set but not run; add it to --attacks")
    if len(_groups(settings)) > 1:
        raise RequestError("an attack's option is set twice; use --sweep to try several values")
    attacks = []
    for registration in registrations:
        factory = Factory(registration)
        for swept in [s for s in sweep if s.startswith(f"{registration.name}.")] or [""]:
            options = parse_settings([*settings, *filter(None, [swept])], known)
            table = factory.complete(
                options.get(registration.name, {}) | {"name": registration.name}
            )
            attack = factory.build(table, {})
            if attack.goal not in get_args(Goal):
                raise PluginError(
                    f"attack {registration.name!r} has the goal {attack.goal!r}; "
                    f"choose from {', '.join(get_args(Goal))}"
                )
            attacks.append(AttackSpec(table, swept or None, attack))
    return attacks


def split_prompts(
    given: Sequence[str], examples: Sequence[str], seed: int
) -> tuple[list[str], list[str]]:
    """Prompts to evaluate on, and others to calibrate on: the examples, or else half of them."""
    random = np.random.default_rng(seed)
    prompts = list(dict.fromkeys(given or examples))
    others = [prompt for prompt in examples if prompt not in prompts]
    random.shuffle(prompts)
    random.shuffle(others)
    return (prompts, others) if len(others) >= MIN_PROMPTS else (prompts[::2], prompts[1::2])


def under_scheme(builder: StackBuilder, base: Profile, scheme: str) -> Profile:
    """Another scheme on the same model, and with the same embedder if the user changed that."""
    if scheme == base.scheme:
        return base
    preset = find_preset(builder.catalog, base.model)
    usual = merge({"embedder": preset.embedder}, preset.schemes.get(base.scheme, {}))["embedder"]
    usual = builder.factory("embedder", usual).complete(usual)
    changed = [
        f"embedder.{option}={json.dumps(value, ensure_ascii=False)}"
        for option, value in base.embedder.items()
        if usual["name"] != base.embedder["name"] or usual.get(option) != value
    ]
    return compose(builder, scheme=scheme, settings=changed, current=base)


def _groups(settings: Sequence[str]) -> list[list[str]]:
    """Settings belong together until one's key comes again."""
    groups: list[dict[str, str]] = []
    for setting in settings:
        key = setting.partition("=")[0].strip()
        if not groups or key in groups[-1]:
            groups.append({})
        groups[-1][key] = setting
    return [list(group) for group in dict.fromkeys(tuple(group.values()) for group in groups)]
