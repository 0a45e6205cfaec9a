"""Builds a role from its profile table, checking the options against the factory's signature."""

import inspect
import typing
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from sealmark.core.attacks import Attack
from sealmark.core.catalog import Registration
from sealmark.core.errors import PluginError, ProfileError, SealmarkError, choices, first_line
from sealmark.core.profiles.profile import Tables, describe_fault
from sealmark.core.roles import PROTOCOLS

SUPPLIED = ("generator", "hasher", "sampler", "calibration", "device", "dtype")
"""Parameters that the stack fills in. They are not options."""

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Factory:
    def __init__(self, registration: Registration) -> None:
        self._registration = registration
        self._label = f"{registration.kind} {registration.name!r}"
        self._table = registration.name if registration.kind == "attack" else registration.kind
        self._call = registration.load()
        parameters = inspect.signature(self._call).parameters.values()
        self._open = any(p.kind is p.VAR_KEYWORD for p in parameters)
        named = [p for p in parameters if p.kind not in _VARIADIC]
        self.options = {p.name: p for p in named if p.name not in SUPPLIED}
        self.needs = [p.name for p in named if p.name in SUPPLIED]

    def complete(self, table: Tables) -> Tables:
        """The table, checked, with each default written out, so that none can change later."""
        given = {key: value for key, value in table.items() if key != "name"}
        if not self._open and (unknown := given.keys() - self.options.keys()):
            raise ProfileError(
                f"{self._label} has no option {min(unknown)!r}; "
                f"its options are: {choices(self.options)}"
            )
        hints = _hints(self._call)
        completed: Tables = {"name": table["name"]}
        for name, parameter in self.options.items():
            if name in given:
                completed[name] = self._validate(name, given[name], hints.get(name, Any))
            elif parameter.default is parameter.empty:
                raise ProfileError(f"{self._label} needs {name}; set {self._table}.{name}")
            elif isinstance(parameter.default, tuple | list):
                completed[name] = list(parameter.default)
            elif isinstance(parameter.default, str | int | float):
                completed[name] = parameter.default
        return completed | {key: given[key] for key in given.keys() - self.options.keys()}

    def build(self, table: Tables, supplies: Mapping[str, object]) -> Any:
        options = self.complete(table)
        del options["name"]
        try:
            role = self._call(**options, **{name: supplies[name] for name in self.needs})
        except SealmarkError:
            raise
        except Exception as error:
            raise PluginError(
                f"{self._label} of plugin {self._registration.plugin} failed to start "
                f"({first_line(error)}); check its options"
            ) from error
        protocol = (
            Attack if self._registration.kind == "attack" else PROTOCOLS[self._registration.kind]
        )
        members = [*vars(protocol).get("__annotations__", ()), *vars(protocol)]
        if missing := [m for m in members if not m.startswith("_") and not hasattr(role, m)]:
            raise PluginError(
                f"{self._label} of plugin {self._registration.plugin} lacks {choices(missing)}; "
                f"implement sealmark.interfaces.{protocol.__name__}"
            )
        return role

    def _validate(self, name: str, value: object, hint: Any) -> object:
        config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
        adapter = TypeAdapter(hint, config=config)
        try:
            return adapter.dump_python(adapter.validate_python(value), mode="json")
        except ValidationError as error:
            raise ProfileError(
                f"{self._table}.{name} = {value!r} is {describe_fault(error)}; correct it"
            ) from None


def _hints(factory: Callable[..., Any]) -> dict[str, Any]:
    function = factory.__init__ if inspect.isclass(factory) else factory
    try:
        return typing.get_type_hints(function, include_extras=True)
    except (NameError, TypeError):  # names under TYPE_CHECKING, or a callable that is no function
        return {}
