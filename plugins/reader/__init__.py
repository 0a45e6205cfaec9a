"""The inverter `reader`, which reads the noise straight from pixels, without the generator."""

from sealmark.core.hookspecs import Register, hookimpl


@hookimpl
def register_inverters(register: Register) -> None:
    register("reader", f"{__name__}.inverter:Reader", "A small fitted filter; needs no model")
