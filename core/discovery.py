"""Finds the plugins."""

from collections.abc import Callable, Iterable
from importlib.metadata import entry_points

import pluggy

from sealmark.core import hookspecs
from sealmark.core.catalog import Catalog
from sealmark.core.errors import PluginError


def load_plugins(plugins: Iterable[object] = ()) -> Catalog:
    """Import the installed plugins, and add any that are passed in.

    A broken plugin is an error, never skipped: it may be the one that records decisions.
    """
    manager = pluggy.PluginManager("sealmark")
    manager.add_hookspecs(hookspecs)
    for point in entry_points(group="sealmark"):
        _add(manager, point.value, point.load)
    for plugin in plugins:
        _add(manager, getattr(plugin, "__name__", type(plugin).__name__), lambda p=plugin: p)
    return Catalog(manager)


def _add(manager: pluggy.PluginManager, name: str, load: Callable[..., object]) -> None:
    try:
        manager.register(load(), name)
        manager.check_pending()  # catches a misspelt hook
    except Exception as error:
        reason = " ".join(str(error).split()) or type(error).__name__
        raise PluginError(
            f"plugin {name} failed to load ({reason}); repair or uninstall it"
        ) from error
