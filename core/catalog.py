"""What plugins have registered, by kind and name."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pluggy

from sealmark.core.errors import PluginError, ProfileError, UnavailableError, choices, first_line

ROLES = ("generator", "embedder", "hasher", "sampler", "inverter", "detector")
KINDS = ("model", "scheme", *ROLES, "attack", "command")


@dataclass(frozen=True)
class Registration:
    """One named factory, and the plugin that registered it."""

    kind: str
    name: str
    plugin: str
    summary: str
    target: Callable[..., Any] | str

    def load(self) -> Callable[..., Any]:
        if not isinstance(self.target, str):
            return self.target
        try:
            factory: Callable[..., Any] = pkgutil.resolve_name(self.target)
        except UnavailableError:
            raise
        except Exception as error:
            raise PluginError(
                f"{self.kind} {self.name!r} of plugin {self.plugin} failed to import "
                f"({first_line(error)}); repair or uninstall that plugin"
            ) from error
        return factory


class Catalog:
    """What the plugins have registered, and their hooks. `discovery.load_plugins` makes one."""

    def __init__(self, manager: pluggy.PluginManager) -> None:
        self.manager, self.hooks = manager, manager.hook
        self.registrations: dict[str, dict[str, Registration]] = {kind: {} for kind in KINDS}
        for kind in KINDS:
            for hook in getattr(self.hooks, f"register_{kind}s").get_hookimpls():
                self._collect(kind, hook)

    def get(self, kind: str, name: str) -> Registration:
        registrations = self.registrations[kind]
        if name not in registrations:
            raise ProfileError(f"no {kind} is named {name!r}; choose from {choices(registrations)}")
        return registrations[name]

    def _collect(self, kind: str, hook: pluggy.HookImpl) -> None:
        try:
            hook.function(partial(self._register, kind, hook.plugin_name))
        except PluginError:
            raise
        except Exception as error:
            raise PluginError(
                f"plugin {hook.plugin_name} failed in register_{kind}s ({first_line(error)}); "
                "repair or uninstall it"
            ) from error

    def _register(
        self,
        kind: str,
        plugin: str,
        name: str,
        factory: Callable[..., Any] | str,
        summary: str = "",
    ) -> None:
        if rival := self.registrations[kind].get(name):
            raise PluginError(
                f"plugins {rival.plugin} and {plugin} both register the {kind} {name!r}; "
                "rename or uninstall one"
            )
        if not summary and not isinstance(factory, str):
            summary = (factory.__doc__ or "").strip().partition("\n")[0]
        self.registrations[kind][name] = Registration(kind, name, plugin, summary, factory)
