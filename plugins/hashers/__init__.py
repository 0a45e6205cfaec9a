"""Locality-sensitive hashes, which give near vectors mostly the same symbols."""

from sealmark.core.hookspecs import Register, hookimpl


@hookimpl
def register_hashers(register: Register) -> None:
    register("simhash", f"{__name__}.simhash:SimHash", "Signs against keyed Gaussian directions")
    register("super-bit", f"{__name__}.super_bit:SuperBit", "SimHash with orthogonal directions")
    register(
        "cross-polytope",
        f"{__name__}.cross_polytope:CrossPolytope",
        "The largest of several keyed projections, with its sign",
    )
