"""The life of a key: making, calibrating, rotating and revoking it, and moving it between hosts."""

from sealmark.core.hookspecs import Register, hookimpl


@hookimpl
def register_commands(register: Register) -> None:
    register("init", f"{__name__}.init:init", "Make a key and its profile")
    register("keys", f"{__name__}.keys:keys", "List, rotate, revoke, export and import keys")
    register("backup", f"{__name__}.backups:backup", "Save the whole home in one encrypted file")
    register("restore", f"{__name__}.backups:restore", "Put back what a home has lost")
    register("calibrate", f"{__name__}.calibrate:calibrate", "Fit the thresholds to your model")
