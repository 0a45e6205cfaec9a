"""The model name `mini`: a Stable Diffusion pipeline and a BLIP captioner, trained tiny."""

from sealmark.core.hookspecs import Register, hookimpl


@hookimpl
def register_models(register: Register) -> None:
    register("mini", f"{__name__}.preset:mini", "A bundled 128x128 miniature: garments on grounds")
