"""Every built-in plugin passes its role's contract, and a broken one doesn't."""

import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import as_flow
import numpy as np
import pytest
import tiny

import sealmark
from sealmark import testing
from sealmark.core.catalog import ROLES
from sealmark.core.discovery import load_plugins
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.stack import StackBuilder
from sealmark.plugins.hashers.simhash import SimHash

FEW_NOISES = ("sampler.noises=40", "sampler.rings=4")
SCHEMES = {
    "seal-inline": ("inline", "inline", ()),
    "seal-beacon": ("beacon", "beacon", ()),
    "seal": ("patches", "match-count", ()),
    "tree-ring": ("tree-ring", "tree-ring", ()),
    "gaussian-shading": ("gaussian-shading", "gaussian-shading", ()),
    "wind": ("wind", "wind", FEW_NOISES),
}
CASES = [
    (testing.GeneratorContract, "stable-diffusion", {}),
    (testing.GeneratorContract, "pixel", {"model": "cifar10", "settings": ["generator.steps=2"]}),
    (testing.EmbedderContract, "caption", {}),
    (testing.EmbedderContract, "layout", {}),
    (testing.EmbedderContract, "dinov2", {"model": "cifar10"}),
    (testing.EmbedderContract, "vision", {"settings": ["embedder.model=microsoft/resnet-50"]}),
    *(
        (testing.HasherContract, name, {"scheme": scheme})
        for name in ("simhash", "cross-polytope", "super-bit")
        for scheme in ("seal", "seal-inline")
    ),
    (testing.InverterContract, "ddim", {"settings": ["inverter.steps=10"]}),
    (testing.InverterContract, "one-call", {}),
    (testing.InverterContract, "reader", {}),
    (testing.InverterContract, "fixed-point", {}),
    *(
        (testing.SamplerContract, s, {"scheme": k, "settings": o})
        for k, (s, _, o) in SCHEMES.items()
    ),
    *(
        (testing.DetectorContract, d, {"scheme": k, "settings": o, "exact_rate": k != "tree-ring"})
        for k, (_, d, o) in SCHEMES.items()
    ),
    (testing.DetectorContract, "match-count", {"scheme": "seal", "settings": ["hasher.bits=1"]}),
    *(
        (testing.AttackContract, name, {"settings": [f"{name}.steps=3"] * ("latent" in name)})
        for name in load_plugins().registrations["attack"]
    ),
]
for number, (suite, name, options) in enumerate(CASES):
    title = f"Test_{suite.role}_{name}_{number}"
    globals()[title] = type(title, (suite,), {"name": name} | options)


class TestTinyFamilies(testing.GeneratorContract):
    settings = ('generator.sizes=["64x48", "48x64"]', "generator.steps=3", *as_flow.meaning())

    @pytest.fixture(autouse=True, params=tiny.FAMILIES)
    def saved(self, request, tmp_path):
        self.name, self.model = request.param, str(tmp_path / "tiny")
        tiny.build(self.name).save_pretrained(self.model)


def test_every_built_in_is_covered():
    registrations = load_plugins().registrations
    built_in = {
        (kind, name)
        for kind in (*ROLES, "attack")
        for name, registration in registrations[kind].items()
        if registration.plugin.startswith("sealmark.")
    }
    families = {("generator", name) for name in tiny.FAMILIES}
    assert built_in == families | {(suite.role, name) for suite, name, _ in CASES}


class FalseLaw(SimHash):
    def collision(self, degrees):
        return (1 - degrees / 180) ** 1.3


class Keyless(SimHash):
    def hash(self, key, vector, patches):
        return (np.random.default_rng(0).normal(size=(patches, len(vector))) @ vector > 0) * 1


class Reseeding(SimHash):
    def hash(self, key, vector, patches):
        np.random.seed(0)  # noqa: NPY002
        return super().hash(key, vector, patches)


@pytest.mark.parametrize(
    ("hasher", "check", "arguments"),
    [
        (FalseLaw, "test_collisions_follow_its_law", ()),
        (Keyless, "test_the_key_decides", ()),
        (Reseeding, "test_gives_a_symbol_for_each_patch", (4, 8)),
    ],
)
def test_a_broken_hasher_fails(hasher, check, arguments):
    class Plugin:
        @sealmark.hookimpl
        def register_hashers(self, register):
            register("broken", hasher)

    builder = StackBuilder(load_plugins([Plugin()]))
    stack = builder.assemble(compose(builder, "mini", settings=["hasher.name=broken"]))
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        getattr(testing.HasherContract(), check)(stack, *arguments)


def test_a_detector_that_ignores_its_rate_fails(builder):
    stack = builder.assemble(compose(builder, "mini", "gaussian-shading"))
    eager = SimpleNamespace(
        find=lambda key, view, means, _: stack.detector.find(key, view, means, 0.9)
    )
    with pytest.raises(AssertionError):
        testing.DetectorContract().test_keeps_its_false_positive_rate(
            SimpleNamespace(**vars(stack) | {"detector": eager}), (4, 32, 32), "white"
        )


OUTSIDE = """
import numpy as np
import sealmark
from sealmark.testing import HasherContract

class Winner:
    def __init__(self, alphabet: int, salted: bool = False):
        self.alphabet, self.salt = alphabet, hash("salt") * salted

    def hash(self, key, vector, patches):
        directions = key.derive(self.salt).gaussians(patches, self.alphabet, len(vector))
        return (directions @ vector).argmax(1)

class Plugin:
    @sealmark.hookimpl
    def register_hashers(self, register):
        register("winner", Winner)

class TestThree(HasherContract):
    name, plugins, settings = "winner", [Plugin()], ["hasher.alphabet=3"]

class TestSixteen(TestThree):
    settings = ["hasher.alphabet=16"]

class TestSalted(TestThree):
    settings = ["hasher.alphabet=4", "hasher.salted=true"]
"""


def test_any_alphabet_passes_and_a_hasher_that_is_salted_in_each_process_fails():
    Path("test_winner.py").write_text(OUTSIDE)
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    faults = re.findall(r"^(?:FAILED|ERROR) test_winner.py::(\S+)", done.stdout, re.M)
    assert faults == ["TestSalted::test_another_process_agrees"], done.stdout
