"""Fits the centre and the thresholds to the user's own model and prompts."""

from sealmark.core.hookspecs import Register, hookimpl


@hookimpl
def register_commands(register: Register) -> None:
    register("calibrate", f"{__name__}.command:calibrate", "Fit the thresholds to your model")
