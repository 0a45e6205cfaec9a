"""The life of a key: staging, rotation, revocation, and moving between hosts."""

from sealmark.core.hookspecs import Register, hookimpl


@hookimpl
def register_commands(register: Register) -> None:
    register("keys", f"{__name__}.commands:keys", "List, rotate, revoke, export and import keys")
