"""WIND (arXiv 2412.04653), a baseline: the scheme `wind`."""

from sealmark.core.hookspecs import Register, Scheme, hookimpl


def scheme() -> Scheme:
    """A baseline: one of many keyed noises, with rings that name its group"""
    return {
        "hasher": {"name": "simhash"},
        "sampler": {"name": "wind"},
        "inverter": {"name": "ddim"},
        "detector": {"name": "wind"},
    }


@hookimpl
def register_schemes(register: Register) -> None:
    register("wind", scheme)


@hookimpl
def register_samplers(register: Register) -> None:
    register("wind", f"{__name__}.sampler:WindSampler", "Picks one of a key's noises")


@hookimpl
def register_detectors(register: Register) -> None:
    register("wind", f"{__name__}.detector:WindDetector", "Reads the group, then finds the noise")
