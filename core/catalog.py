"""Finds plugins and lists what they offer."""

import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import entry_points
from typing import Any

import pluggy

from sealmark.core import hookspecs
from sealmark.core.errors import PluginError, ProfileError, UnavailableError, choices, first_line

ROLES = ("generator", "embedder", "hasher", "sampler", "inverter", "detector")
KINDS = ("model", "scheme", *ROLES, "attack", "command")


@dataclass(frozen=True)
class Offer:
    """One named factory, and the plugin that offers it."""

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
    """The installed plugins, plus any that are passed in.

    A broken plugin is an error, never skipped: it may be the one that records decisions.
    """

    def __init__(self, plugins: Iterable[object] = ()) -> None:
        manager = pluggy.PluginManager("sealmark")
        manager.add_hookspecs(hookspecs)
        for point in entry_points(group="sealmark"):
            _add(manager, point.value, point.load)
        for plugin in plugins:
            _add(manager, getattr(plugin, "__name__", type(plugin).__name__), lambda p=plugin: p)
        self.manager, self.hooks = manager, manager.hook
        self.offers: dict[str, dict[str, Offer]] = {kind: {} for kind in KINDS}
        for kind in KINDS:
            for hook in getattr(self.hooks, f"register_{kind}s").get_hookimpls():
                self._collect(kind, hook)

    def get(self, kind: str, name: str) -> Offer:
        offers = self.offers[kind]
        if name not in offers:
            raise ProfileError(f"no {kind} is named {name!r}; choose from {choices(offers)}")
        return offers[name]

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
        if rival := self.offers[kind].get(name):
            raise PluginError(
                f"plugins {rival.plugin} and {plugin} both register the {kind} {name!r}; "
                "rename or uninstall one"
            )
        if not summary and not isinstance(factory, str):
            summary = (factory.__doc__ or "").strip().partition("\n")[0]
        self.offers[kind][name] = Offer(kind, name, plugin, summary, factory)


def _add(manager: pluggy.PluginManager, name: str, load: Callable[..., object]) -> None:
    try:
        manager.register(load(), name)
        manager.check_pending()  # catches a misspelt hook
    except Exception as error:
        reason = " ".join(str(error).split()) or type(error).__name__
        raise PluginError(
            f"plugin {name} failed to load ({reason}); repair or uninstall it"
        ) from error
