"""Compares schemes, or variants of one, under attack."""

from sealmark.core.hookspecs import Register, hookimpl


@hookimpl
def register_commands(register: Register) -> None:
    register("evaluate", f"{__name__}.command:evaluate", "Compare schemes under attack")
