"""Inverters, which estimate the noise that an image was made from."""

from sealmark.core.hookspecs import Register, hookimpl


@hookimpl
def register_inverters(register: Register) -> None:
    register("reader", f"{__name__}.reader:Reader", "A small fitted filter; needs no model")
    register("one-call", f"{__name__}.ddim:OneCallInverter", "One denoiser call an estimate")
    register("ddim", f"{__name__}.ddim:DdimInverter", "DDIM run backwards, step by step")
    register(
        "fixed-point",
        f"{__name__}.ddim:FixedPointInverter",
        "DDIM run backwards, with each step solved by iteration",
    )
