"""Gaussian Shading (arXiv 2404.04956), a baseline: the scheme `gaussian-shading`."""

from sealmark.core.hookspecs import Register, Scheme, hookimpl


def scheme() -> Scheme:
    """A baseline: an encrypted message, repeated, sets the sign of every noise value"""
    return {
        "hasher": {"name": "simhash"},
        "sampler": {"name": "gaussian-shading"},
        "inverter": {"name": "ddim"},
        "detector": {"name": "gaussian-shading"},
    }


@hookimpl
def register_schemes(register: Register) -> None:
    register("gaussian-shading", scheme)


@hookimpl
def register_samplers(register: Register) -> None:
    register("gaussian-shading", f"{__name__}.roles:ShadingSampler", "Signs that spell a message")


@hookimpl
def register_detectors(register: Register) -> None:
    register("gaussian-shading", f"{__name__}.roles:ShadingDetector", "Votes on the message's bits")
