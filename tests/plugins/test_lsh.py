"""Hashers beside SimHash: their laws, and that the angle read through them is the true one."""

import math
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

import sealmark
from sealmark.core.discovery import load_plugins
from sealmark.core.keys import Key, seed_noise
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.stack import StackBuilder
from sealmark.core.roles import View
from sealmark.core.testing.collisions import collision_rates
from sealmark.plugins.hashers.cross_polytope import CrossPolytope
from sealmark.plugins.hashers.simhash import SimHash
from sealmark.plugins.hashers.super_bit import SuperBit
from sealmark.plugins.lib.collision_law import collision_law

ROOT = Key(bytes(range(32)))


class Lawless:
    alphabet = 4
    hash = SimHash(2).hash


SIMULATED = collision_law(Lawless())


class Plugin:
    @sealmark.hookimpl
    def register_hashers(self, register):
        register("lawless", Lawless)


@pytest.mark.parametrize("degrees", [0, 7, 33, 55, 90, 145, 180])
def test_simulation_gives_the_known_laws(degrees):
    assert CrossPolytope(1).collision(degrees) == pytest.approx(1 - degrees / 180, abs=0.008)
    assert SIMULATED(SimpleNamespace(dimension=64))(degrees) == pytest.approx(
        (1 - degrees / 180) ** 2, abs=0.012
    )


def test_a_cross_polytope_of_four_vertices_is_two_bits_turned_by_45_degrees():
    assert CrossPolytope(2).collision(40) == pytest.approx(SimHash(2).collision(40), abs=0.008)


def test_a_simulated_law_is_for_the_dimension_in_use():
    class Tilted:
        """Only as fine as its vectors are long."""

        alphabet = 256

        def hash(self, key, vector, patches):
            return SimHash(len(vector)).hash(key, vector, patches)

    hasher = Tilted()
    laws = collision_law(hasher)
    for dimension in (2, 5):
        hasher.hash(ROOT, np.ones(3, np.float32), 1)  # what was hashed last makes no difference
        assert laws(SimpleNamespace(dimension=dimension))(45) == pytest.approx(
            0.75**dimension, abs=0.012
        )


def test_super_bit_counts_vary_less_than_simhash():
    def spread(hasher):
        return np.std([collision_rates(hasher, ROOT.derive(i), 16, [80], 64) for i in range(600)])

    assert spread(SuperBit()) < 0.9 * spread(SimHash())


@pytest.mark.parametrize(
    "settings",
    [
        ["hasher.name=super-bit"],
        ["hasher.name=cross-polytope"],
        ["hasher.name=cross-polytope", "hasher.bits=3"],
        ["hasher.name=lawless"],
    ],
    ids=str,
)
def test_the_measured_angle_is_the_true_one(settings):
    builder = StackBuilder(load_plugins([Plugin()]))
    stack = builder.assemble(compose(builder, "mini", "seal-beacon", settings=settings))

    def meaning(degrees):
        vector = np.float32([math.cos(math.radians(degrees)), math.sin(math.radians(degrees)), 0])
        return Mock(
            dimension=3, side_effect=lambda c, n: stack.hasher.hash(ROOT.derive(c), vector, n)
        )

    angles = []
    for trial in range(8):
        own = seed_noise(trial, 1, 4, 32, 32)
        noise = stack.sampler.sample(ROOT, own, bytes([trial]), meaning(0)).noise
        view = View(noise + 0.5 * own, Image.new("RGB", (128, 128)), np.ones((32, 32), bool))
        detection = stack.detector.find(ROOT, view, None, 1e-6)
        angles.append(
            [stack.detector.judge(ROOT, view, meaning(d), detection).angle for d in (20, 55)]
        )
    assert np.mean(angles, axis=0) == pytest.approx([20, 55], abs=4)


@pytest.mark.parametrize("hasher", ["cross-polytope", "super-bit"])
@pytest.mark.parametrize(("scheme", "alphabets"), [("seal-beacon", (2, 4)), ("seal", (128,))])
def test_a_round_trip_under_each_scheme(make_home, scheme, alphabets, hasher):
    home = make_home(
        scheme=scheme, settings=[f"hasher.name={hasher}", "inverter.name=ddim", "inverter.steps=10"]
    )
    assert home.keys.load_active().stack.hasher.alphabet in alphabets
    assert home.verify(home.generate("a red dress on grass", seed=1).png).verdict == "authentic"


def test_a_schemes_default_yields_to_the_user(builder):
    settings = ["hasher.name=super-bit", "hasher.bits=5"]
    assert compose(builder, "mini", "seal", settings=settings).hasher["bits"] == 5
