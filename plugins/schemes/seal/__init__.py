"""SEAL (arXiv 2503.12172): the schemes `seal`, `seal-beacon` and `seal-inline`."""

from sealmark.core.hookspecs import Register, Scheme, hookimpl


def seal() -> Scheme:
    """SEAL as published: keyed Gaussian patches, chosen by a SimHash of the caption"""
    return {
        "hasher": {"name": "simhash"},
        "sampler": {"name": "patches"},
        "inverter": {"name": "ddim"},
        "detector": {"name": "match-count"},
        "defaults": {"hasher": {"bits": 7}},
    }


def seal_beacon() -> Scheme:
    """SEAL with a nonce in every image: tells a forgery from an unmarked image"""
    return {
        "hasher": {"name": "simhash", "bits": 1},
        "sampler": {"name": "beacon"},
        "inverter": {"name": "one-call"},
        "detector": {"name": "beacon"},
    }


def seal_inline() -> Scheme:
    """SEAL between the steps: any sampler and size, bound to the picture's layout as well"""
    return {
        "layout": {"name": "layout"},
        "hasher": {"name": "simhash", "bits": 1},
        "sampler": {"name": "inline"},
        "inverter": {"name": "one-call"},
        "detector": {"name": "inline"},
    }


@hookimpl
def register_schemes(register: Register) -> None:
    register("seal", seal)
    register("seal-beacon", seal_beacon)
    register("seal-inline", seal_inline)


@hookimpl(trylast=True)
def default_name(kind: str) -> str | None:
    return "seal-inline" if kind == "scheme" else None


@hookimpl
def register_samplers(register: Register) -> None:
    register("patches", f"{__name__}.patches:PatchSampler", "One keyed Gaussian patch a symbol")
    register("beacon", f"{__name__}.beacon:BeaconSampler", "Beacons that spell a nonce, and a code")
    register(
        "inline",
        f"{__name__}.inline.sampler:LayerSampler",
        "Layers by position, which go in between the steps",
    )


@hookimpl
def register_detectors(register: Register) -> None:
    register("match-count", f"{__name__}.match_count:MatchCount", "Counts patches within tau")
    register(
        "beacon",
        f"{__name__}.beacon_detector:BeaconDetector",
        "Reads the nonce, then measures how far the meaning has moved",
    )
    register(
        "inline",
        f"{__name__}.inline.detector:InlineDetector",
        "Locates the mark, then checks the layout and the meaning",
    )
