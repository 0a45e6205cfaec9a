import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lemma import detection_probability
from scipy import stats

from sealmark.core.keys import Key
from sealmark.plugins.hashers.simhash import SimHash
from sealmark.plugins.schemes.seal.tails import log10_poisson_binomial_tail

keys = st.binary(min_size=32, max_size=32).map(Key)


def pair(degrees, dimension=6):
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(dimension, 2)))[0]
    turned = basis @ [np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]
    return basis[:, 0].astype(np.float32), turned.astype(np.float32)


def matches(hasher, key, degrees, patches):
    return int(np.equal(*(hasher.hash(key, v, patches) for v in pair(degrees))).sum())


@given(keys, st.floats(1, 179), st.integers(1, 7))
def test_collisions_follow_the_stated_law(key, degrees, bits):
    hasher = SimHash(bits)
    test = stats.binomtest(matches(hasher, key, degrees, 4000), 4000, hasher.collision(degrees))
    assert test.pvalue > 1e-6


@given(keys, st.floats(1e-3, 1e3))
def test_scale_does_not_matter(key, scale):
    vector, hasher = pair(0)[0], SimHash(7)
    assert np.array_equal(hasher.hash(key, vector, 64), hasher.hash(key, vector * scale, 64))


@given(keys)
def test_each_patch_has_its_own_directions(key):
    counts = np.bincount(SimHash(3).hash(key, pair(0)[0], 4000), minlength=8)
    assert stats.chisquare(counts).pvalue > 1e-6


@pytest.mark.parametrize(
    ("degrees", "expected"),
    [(45, 1.0), (50, 0.997639), (55, 0.551839), (60, 0.00855777), (65, 1.03995e-6)],
)
def test_lemma_3_2_by_formula(degrees, expected):
    assert detection_probability(SimHash(7), degrees, 1024, 55) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("degrees", [50, 55, 60])
def test_lemma_3_2_by_simulation(degrees):
    hasher, root = SimHash(7), Key(bytes(32))
    counts = np.array([matches(hasher, root.derive(i), degrees, 1024) for i in range(500)])
    expected = detection_probability(hasher, degrees, 1024, 55)
    assert stats.binomtest(int((counts >= 79).sum()), 500, expected).pvalue > 1e-3
    assert counts.var() == pytest.approx(stats.binom.var(1024, hasher.collision(degrees)), 0.25)


@pytest.mark.parametrize("count", [0, 1, 5, 12, 200])
def test_the_tail_is_exact_far_below_float_rounding(count):
    expected = np.log10(stats.binom.sf(count - 1, 256, 0.02))
    assert log10_poisson_binomial_tail(np.full(256, 0.02), count) == pytest.approx(expected)


def test_the_tail_with_unequal_chances():
    chances = np.random.default_rng(0).uniform(0, 0.5, 30)
    expected = np.log10(stats.poisson_binom.sf(9, chances))
    assert log10_poisson_binomial_tail(chances, 10) == pytest.approx(expected)
