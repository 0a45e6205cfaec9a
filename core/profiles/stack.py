"""A profile, assembled: one object for each role."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from PIL.Image import Image

from sealmark.core.arrays import Floats, checked
from sealmark.core.batches import BATCH_SIZE
from sealmark.core.catalog import ROLES, Catalog, Registration
from sealmark.core.errors import (
    ComputeError,
    ModelError,
    PluginError,
    ProfileError,
    RequestError,
    UnavailableError,
)
from sealmark.core.geometry.pose import tiles
from sealmark.core.io.sizes import Size
from sealmark.core.profiles.factories import Factory
from sealmark.core.profiles.inverters import ListedInverter
from sealmark.core.profiles.pins import Pin
from sealmark.core.profiles.profile import FROM_EFFORT, LAYOUT, Profile, Tables
from sealmark.core.roles import (
    Detector,
    Drafter,
    Embedder,
    Generator,
    Hasher,
    HasModels,
    InlineSampler,
    Locator,
    Model,
    Sampler,
    TileEmbedder,
)
from sealmark.core.verdict import Effort

DTYPES = ("float32", "float16", "bfloat16")


@dataclass(frozen=True)
class Stack:
    profile: Profile
    generator: Generator
    embedder: Embedder
    hasher: Hasher
    sampler: Sampler
    inverters: tuple[ListedInverter, ...]
    detector: Detector
    layout: Embedder | None = None

    @cached_property
    def estimates(self) -> str:
        """Stands for all that decides which estimates of an image a search makes."""
        tables = [self.profile.generator, self.profile.inverter]
        return json.dumps([*tables, isinstance(self.detector, Locator)], sort_keys=True)

    @cached_property
    def thread_safe(self) -> bool:
        """Built-in roles are. Another plugin's says so with an attribute of this name."""
        single = self.generator, self.embedder, self.layout or self.embedder, self.hasher
        roles = *single, self.sampler, self.detector, *(one.plugin for one in self.inverters)
        return all(
            getattr(role, "thread_safe", type(role).__module__.startswith("sealmark."))
            for role in roles
        )

    def verifying_batch_size(self) -> int:
        return BATCH_SIZE if self.inverters[0].reads_pixels else self.batch_size()

    def batch_size(self, size: Size | None = None) -> int:
        if size and (at_size := getattr(self.generator, "batch_size_at", None)):
            return int(at_size(size))
        return int(getattr(self.generator, "batch_size", BATCH_SIZE))

    def generate(
        self, prompts: Sequence[str], noise: Sequence[Floats], draft: bool = False
    ) -> list[Image]:
        generator = self.generator
        make = generator.draft if draft and isinstance(generator, Drafter) else generator.generate
        images = make(prompts, np.stack(noise))
        if len(images) != len(prompts):
            raise PluginError(
                f"the generator gave {len(images)} images for {len(prompts)} prompts; "
                "repair that plugin"
            )
        return images

    def inverters_at(self, effort: Effort) -> list[ListedInverter]:
        return [inverter for inverter in self.inverters if effort.includes(inverter.from_effort)]

    def embed(self, images: Sequence[Image]) -> Floats:
        """The embedder's rows, before centring."""
        return _unit(checked(self.embedder.embed(images), (len(images), None), "embedder"))

    def embed_tiles(self, image: Image, rows: int, columns: int) -> Floats:
        """The layout's unit rows, one for each tile in reading order."""
        if self.layout is None:
            raise ProfileError("the profile has no layout table; set layout.name=layout")
        if isinstance(self.layout, TileEmbedder):
            grid = checked(
                self.layout.embed_tiles(image, rows, columns), (rows, columns, None), LAYOUT
            )
            return _unit(grid.reshape(rows * columns, -1))
        cut = tiles(image, rows, columns)
        return _unit(checked(self.layout.embed(cut), (len(cut), None), LAYOUT))

    def centred(self, vectors: Floats) -> Floats:
        calibration = self.profile.calibration
        centre = calibration.centre_vector() if calibration else None
        if centre is None:
            return vectors
        if len(centre) != vectors.shape[1]:
            raise ProfileError(
                f"calibration.centre has {len(centre)} values and the embedder gives "
                f"{vectors.shape[1]}; use the embedder that it was fitted for"
            )
        return _unit(vectors - centre)

    def models(self) -> Iterator[tuple[str, Model, str]]:
        """Every model: its option as "table.key", itself, and its reference in the profile."""
        for role in (*ROLES, LAYOUT):
            plugins = (
                [i.plugin for i in self.inverters] if role == "inverter" else [vars(self)[role]]
            )
            for plugin, table in zip(plugins, self.profile.listed(role), strict=False):
                for option, model in plugin.models.items() if isinstance(plugin, HasModels) else ():
                    yield f"{role}.{option}", model, table.get(option, "")

    def unpinned(self) -> dict[str, str]:
        """By option, as "table.key", each reference to a model that has no revision yet."""
        return {name: ref for name, _, ref in self.models() if not Pin.parse(ref).revision}

    def pin_models(self, *, strict: bool, leave: Collection[object] = ()) -> Profile:
        """The profile with its models' revisions, except for the references to `leave`.

        Unless strict, those out of reach are left too.
        """
        profile = self.profile
        for name, model, reference in self.models():
            if reference in leave and not Pin.parse(reference).revision:
                continue
            try:
                pin = model.pin()
            except (ModelError, UnavailableError):
                if strict:
                    raise
                continue
            role, option = name.split(".", 1)
            profile = profile.with_each(role, partial(_replaced, option, reference, pin))
        return profile.calibrated(self.profile.calibration)


def _replaced(option: str, old: str, new: str, table: Tables) -> Tables:
    return table | {option: new} if table.get(option, "") == old else table


def _unit(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if not lengths.all():
        raise ComputeError("the embedder gave a zero vector, which has no meaning; check it")
    return np.asarray(vectors / lengths, np.float32)


class _Part(NamedTuple):
    value: Any
    recipe: str
    """All that it was built from."""


class StackBuilder:
    """Assembles stacks. Profiles that describe a role alike share one object, and its weights."""

    def __init__(
        self, catalog: Catalog, device: str | None = None, dtype: str | None = None
    ) -> None:
        if dtype not in (None, *DTYPES):
            raise RequestError(f"no dtype is named {dtype!r}; choose from {', '.join(DTYPES)}")
        self.catalog = catalog
        self.hardware = {"device": device, "dtype": dtype}
        self._built: dict[str, Any] = {}

    def registration(self, role: str, table: Tables) -> Registration:
        return self.catalog.get("embedder" if role == LAYOUT else role, table["name"])

    def factory(self, role: str, table: Tables) -> Factory:
        return Factory(self.registration(role, table))

    def complete(self, profile: Profile) -> Profile:
        for role in (*ROLES, LAYOUT):
            profile = profile.with_each(role, partial(self._completed, role))
        return profile

    def assemble(self, profile: Profile) -> Stack:
        """Refuses roles that don't fit together, and sizes that the model can't make."""
        given = {**self.hardware, "calibration": profile.calibration}
        parts = {name: _Part(value, repr(value)) for name, value in given.items()}
        single = [role for role in (*ROLES, LAYOUT) if role != "inverter" and profile.table(role)]
        for role in single:
            parts[role] = self._build(role, profile.table(role), parts)
        roles = {role: parts[role].value for role in single}
        if isinstance(roles["sampler"], InlineSampler) and LAYOUT not in roles:
            raise ProfileError("this sampler binds the picture's layout; set layout.name=layout")
        for size in roles["generator"].sizes:
            roles["generator"].noise_shape(size)
        inverters = []
        for table in profile.listed("inverter"):
            effort = Effort(table.pop(FROM_EFFORT, Effort.QUICK))
            plugin = self._build("inverter", table, parts).value
            inverters.append(ListedInverter(plugin, table, effort, roles["generator"]))
        return Stack(profile, inverters=tuple(inverters), **roles)

    def _completed(self, role: str, table: Tables) -> Tables:
        factory = self.factory(role, table)
        if role == "inverter" and FROM_EFFORT in table:  # it is ours, and no option of the plugin
            effort = table.pop(FROM_EFFORT)
            return factory.complete(table) | {FROM_EFFORT: effort}
        return factory.complete(table)

    def _build(self, role: str, table: Tables, parts: Mapping[str, _Part]) -> _Part:
        factory = self.factory(role, table)
        if late := [need for need in factory.needs if need not in parts]:
            raise PluginError(f"the {role} is built before the {late[0]}; don't ask for it")
        supplies = {need: parts[need].value for need in factory.needs}
        needs = [parts[need].recipe for need in factory.needs]
        recipe = json.dumps([role, table, needs], sort_keys=True)
        if recipe not in self._built:
            self._built[recipe] = factory.build(table, supplies)
        return _Part(self._built[recipe], recipe)
