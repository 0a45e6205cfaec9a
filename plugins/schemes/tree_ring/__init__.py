"""Tree-Ring (arXiv 2305.20030), a baseline: the scheme `tree-ring`."""

from sealmark.core.hookspecs import Register, Scheme, hookimpl


def scheme() -> Scheme:
    """A baseline: keyed rings in the noise's spectrum. Its false-positive rate is approximate"""
    return {
        "hasher": {"name": "simhash"},
        "sampler": {"name": "tree-ring"},
        "inverter": {"name": "ddim"},
        "detector": {"name": "tree-ring"},
    }


@hookimpl
def register_schemes(register: Register) -> None:
    register("tree-ring", scheme)


@hookimpl
def register_samplers(register: Register) -> None:
    register("tree-ring", f"{__name__}.roles:RingSampler", "Writes keyed rings into one channel")


@hookimpl
def register_detectors(register: Register) -> None:
    register("tree-ring", f"{__name__}.roles:RingDetector", "Tests the distance from the rings")
