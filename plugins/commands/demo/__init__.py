"""A tour of the verdicts, on the bundled miniature."""

from sealmark.core.hookspecs import Register, hookimpl


@hookimpl
def register_commands(register: Register) -> None:
    register("demo", f"{__name__}.command:demo", "Seal, wear and forge an image, and verify each")
