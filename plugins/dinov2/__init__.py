"""An embedder that reads image features directly, for models whose images defeat captioners."""

from sealmark.core.hookspecs import Register, hookimpl


@hookimpl
def register_embedders(register: Register) -> None:
    register("dinov2", f"{__name__}.embedder:Dinov2", "The class token of a DINOv2 model")
