"""Profiles: one of each role, with every parameter, as TOML."""

import base64
import hashlib
import json
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Final, Literal, Self

import numpy as np
import tomli_w
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    model_validator,
)

from sealmark.core.arrays import Floats
from sealmark.core.errors import ProfileError, first_line
from sealmark.core.io.text import read_text
from sealmark.core.profiles.pins import identity
from sealmark.core.verdict import Effort

VERSION = 3
FROM_EFFORT = "from_effort"
"""In an inverter's table, the least effort at which it runs. It is no option of the plugin."""
LAYOUT: Final = "layout"
"""The one table that is not named for its plugin's role, which is the embedder's."""
Tables = dict[str, Any]


def _named(table: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if not isinstance(table.get("name"), str):
        raise ValueError("it needs a name")
    return table


def _in_order(inverters: list[dict[str, JsonValue]]) -> list[dict[str, JsonValue]]:
    efforts = [table.get(FROM_EFFORT, Effort.QUICK) for table in inverters]
    if any(effort not in list(Effort) for effort in efforts):
        raise ValueError(f"{FROM_EFFORT} must be one of {', '.join(Effort)}")
    if efforts[0] != Effort.QUICK:
        raise ValueError(f"the first runs at every effort, so it takes no {FROM_EFFORT}")
    return inverters


RoleTable = Annotated[dict[str, JsonValue], AfterValidator(_named)]


class Calibration(BaseModel):
    """What was learnt about one embedder on one model. No other pair inherits it.

    Every further key is a threshold of the detector's. One that is not set reads as None.
    """

    model_config = ConfigDict(extra="allow", frozen=True, allow_inf_nan=False)
    __pydantic_extra__: dict[str, float | None]

    fitted: bool = False
    """False for thresholds that were chosen, not measured."""
    basis: str | None = None
    """`Profile.basis` of the pair that this belongs to."""
    centre: str | None = None
    """Subtracted from every embedding: little-endian float32, in base64."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (centre := self.centre_vector()) is not None and not np.isfinite(centre).all():
            raise ValueError("centre is not finite")
        return self

    @property
    def thresholds(self) -> dict[str, float]:
        return {name: value for name, value in self.__pydantic_extra__.items() if value is not None}

    def __getattr__(self, name: str) -> float | None:
        if name.startswith("_"):
            raise AttributeError(name)
        return self.thresholds.get(name)

    def centre_vector(self) -> Floats | None:
        if self.centre is None:
            return None
        return np.frombuffer(base64.b64decode(self.centre, validate=True), "<f4")

    @staticmethod
    def encode_centre(vector: Floats) -> str:
        return base64.b64encode(vector.astype("<f4").tobytes()).decode()


class Profile(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[3] = 3
    model: str
    """The name that the tables started from. Like `scheme`, it is a label: the tables decide."""
    scheme: str
    generator: RoleTable
    embedder: RoleTable
    layout: RoleTable | None = None
    """A second embedder, for each tile of the picture. Only some schemes use one."""
    hasher: RoleTable
    sampler: RoleTable
    inverter: Annotated[list[RoleTable], Field(min_length=1), AfterValidator(_in_order)]
    """Cheapest first. A later one runs only where those before it leave doubt."""
    detector: RoleTable
    calibration: Calibration | None = None

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, tables: Any) -> Any:
        """Version 1 had one inverter, as a plain table. That still stands for a list of one.

        Version 2 had no `layout`.
        """
        if isinstance(tables, dict) and isinstance(tables.get("inverter"), dict):
            tables = tables | {"inverter": [tables["inverter"]]}
        if isinstance(tables, dict) and tables.get("version") in (1, 2):
            tables = tables | {"version": VERSION}
        return tables

    @classmethod
    def from_tables(cls, tables: Mapping[str, Any], source: str = "the profile") -> Self:
        try:
            return cls.model_validate(tables)
        except ValidationError as error:
            raise ProfileError(f"{source} has {describe_fault(error)}; correct it") from None

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.from_tables(read_tables(path), f"profile {path}")

    def tables(self) -> Tables:
        return self.model_dump(exclude_none=True)

    def toml(self) -> str:
        return tomli_w.dumps(self.tables())

    def table(self, role: str) -> Tables:
        """Of any role but the inverter, which may have several."""
        return dict(getattr(self, role) or {})

    def listed(self, role: str) -> list[Tables]:
        """Each table of a role."""
        tables = self.inverter if role == "inverter" else [self.table(role)]
        return [dict(table) for table in tables if table]

    def with_each(self, role: str, change: Callable[[Tables], Tables]) -> Self:
        """With each table of a role changed."""
        changed = [change(table) for table in self.listed(role)]
        return self.replace(**{role: changed if role == "inverter" else next(iter(changed), None)})

    def replace(self, **tables: Any) -> Self:
        return self.from_tables({**self.tables(), **tables})

    def frozen_settings(self) -> Tables:
        """All that shapes the noise, by "table.key". It is frozen with the key."""
        frozen: Tables = {
            "generator.name": self.generator["name"],
            "generator.model": self.generator.get("model"),
            "calibration.centre": self.calibration.centre if self.calibration else None,
        }
        for role in ("embedder", LAYOUT, "hasher", "sampler"):
            frozen |= {f"{role}.{key}": value for key, value in self.table(role).items()}
        return {name: value for name, value in frozen.items() if value is not None}

    def picture_digest(self) -> str:
        """A digest of all in the profile that can change a picture."""
        options = {f"generator.{k}": v for k, v in self.generator.items() if k != "sizes"}
        return _digest(self.frozen_settings() | options)

    def basis(self, fitted: bool) -> str:
        """Names the embedder, and for fitted thresholds the model too."""
        model = {"generator.model": self.generator.get("model")} if fitted else {}
        return _digest(self.embedder | model)[:16]

    def calibrated(self, calibration: Calibration | None) -> Self:
        """This profile with `calibration` as its own."""
        if calibration is None:
            return self.replace(calibration=None)
        owner = {"basis": self.basis(calibration.fitted)}
        return self.replace(calibration=calibration.model_dump() | owner)


def read_tables(path: Path) -> Tables:
    try:
        tables = tomllib.loads(read_text(path, "profile"))
    except tomllib.TOMLDecodeError as error:
        raise ProfileError(f"profile {path} is not TOML ({error}); correct it") from None
    if not tables:
        raise ProfileError(f"profile {path} is empty; get a whole copy")
    if isinstance(version := tables.get("version"), int) and version > VERSION:
        raise ProfileError(f"profile {path} is of version {version}; upgrade Sealmark to read it")
    return tables


def describe_fault(error: ValidationError, *table: str) -> str:
    fault = error.errors()[0]
    where = ".".join(map(str, (*table, *fault["loc"])))
    if fault["type"] == "extra_forbidden":
        return f"an unknown key, {where}"
    if fault["type"] == "missing":
        return f"no {where}"
    reason = first_line(ValueError(fault["msg"].removeprefix("Value error, ")))
    return f"a bad {where or 'value'} ({reason[:1].lower()}{reason[1:]})"


def _digest(options: Mapping[str, Any]) -> str:
    canonical = json.dumps({k: identity(v) for k, v in options.items()}, sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()
