"""Compares schemes under attack, and proves one on an operator's own pipeline."""

from sealmark.core.hookspecs import Register, hookimpl


@hookimpl
def register_commands(register: Register) -> None:
    register("evaluate", f"{__name__}.command:evaluate", "Compare schemes under attack")
    register("prove", f"{__name__}.proof:prove", "Try Sealmark on your own model or pipeline")
