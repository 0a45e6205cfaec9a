"""Trains the caption embedder's sentence encoder, as in the SEAL paper."""

from sealmark.core.hookspecs import Register, hookimpl


@hookimpl
def register_commands(register: Register) -> None:
    register("finetune", f"{__name__}.command:finetune", "Train the sentence encoder on captions")
