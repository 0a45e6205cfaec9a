"""The everyday commands."""

from sealmark.core.hookspecs import Register, hookimpl


@hookimpl
def register_commands(register: Register) -> None:
    register("generate", f"{__name__}.generate:generate", "Generate sealed images")
    register("verify", f"{__name__}.verify:verify", "Check images for your mark")
    register("plugins", f"{__name__}.listing:plugins", "List the installed models and parts")
