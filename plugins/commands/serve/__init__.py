"""The HTTP service and its page."""

from sealmark.core.hookspecs import Register, hookimpl


@hookimpl
def register_commands(register: Register) -> None:
    register("serve", f"{__name__}.command:serve", "Verify for other people, over HTTP")
    register("provider", f"{__name__}.provider_command:provider", "Set the name that answers give")
    register("tokens", f"{__name__}.token_commands:tokens", "Say who may use the service")
