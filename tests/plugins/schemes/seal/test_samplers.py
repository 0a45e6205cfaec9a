import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import fft, stats

from sealmark.core.keys import Key, seed_noise
from sealmark.core.profiles.profile import Calibration
from sealmark.core.roles import View
from sealmark.plugins.hashers.simhash import SimHash
from sealmark.plugins.schemes.seal.beacon import BeaconSampler
from sealmark.plugins.schemes.seal.beacon_detector import BeaconDetector
from sealmark.plugins.schemes.seal.match_count import MatchCount
from sealmark.plugins.schemes.seal.patches import PatchSampler, patch_layout

SHAPE = (4, 32, 32)
KEY = Key(bytes(32))
LIMITS = Calibration(accept=55, reject=75)
VECTORS = json.loads((Path(__file__).parents[3] / "golden/vectors.json").read_text())
keys = st.binary(min_size=32, max_size=32).map(Key)
tokens = st.binary(min_size=32, max_size=32)
few = settings(max_examples=10)


def meaning(hasher, degrees=0.0, key=KEY):
    vector = np.float32([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    return lambda context, patches: hasher.hash(key.derive("context", context), vector, patches)


def make(kind, canvas, **options):
    hasher = SimHash(1 if kind == "beacon" else 7)
    sampler = BeaconSampler(canvas, hasher, **options) if kind == "beacon" else PatchSampler(hasher)

    def noise(key=KEY, token=bytes(32), shape=SHAPE):
        return sampler.sample(key, seed_noise(0, 1, *shape), token, meaning(hasher)).noise

    return sampler, hasher, noise


def correlation(a, b):
    return abs(np.corrcoef(a.ravel(), b.ravel())[0, 1])


def view(estimate):
    return View(
        estimate.astype(np.float32), Image.new("RGB", (128, 128)), np.ones(estimate.shape[1:], bool)
    )


@pytest.mark.parametrize("kind", ["beacon", "patches"])
@few
@given(one=keys, two=keys)
def test_noise_is_repeatable_gaussian_and_separated_by_key(kind, canvas, one, two):
    assume(one != two)
    noise = make(kind, canvas)[2]
    assert np.array_equal(noise(one), noise(one))
    assert stats.kstest(noise(one).ravel(), "norm").pvalue > 1e-6
    assert correlation(noise(one), noise(two)) < 0.085


@pytest.mark.parametrize("kind", ["beacon", "patches"])
@few
@given(key=keys)
def test_shapes_of_equal_size_share_no_noise(kind, canvas, key):
    noise = make(kind, canvas)[2]
    wide, tall = noise(key, shape=(4, 32, 40)), noise(key, shape=(4, 40, 32))
    assert correlation(wide, tall) < 0.085
    assert correlation(*(n.ravel()[patch_layout(n.shape)] for n in (wide, tall))) < 0.085


@few
@given(one=tokens, two=tokens)
def test_nonces_separate(canvas, one, two):
    assume(one != two)
    noise = make("beacon", canvas)[2]
    assert correlation(noise(token=one), noise(token=two)) < 0.085


@few
@given(keys)
def test_patches_and_symbols_separate(key):
    codebook = PatchSampler(SimHash(7)).codebook(key, SHAPE)
    assert correlation(codebook[1:], codebook[:-1]) < 0.01
    assert correlation(codebook[:, 1:], codebook[:, :-1]) < 0.01


def test_a_patch_is_a_block_of_cells_in_every_channel():
    first = np.unravel_index(patch_layout((4, 64, 64))[1], (4, 64, 64))
    assert len(patch_layout((4, 64, 64))) == 1024
    assert [set(axis.tolist()) for axis in first] == [{0, 1, 2, 3}, {0, 1}, {2, 3}]


def test_leftover_values_keep_the_seeds_noise(canvas):
    shape = (3, 7, 9)
    kept = make("patches", canvas)[2](shape=shape) == seed_noise(0, 1, *shape)
    assert kept.sum() == 3 * 7 * 9 - 9 * 16


def test_the_anchor_keeps_the_seeds_lowest_frequencies(canvas):
    noise = make("beacon", canvas, anchor=12)[2]()
    change = fft.dctn(noise - seed_noise(0, 1, *SHAPE), axes=(1, 2), norm="ortho")
    assert abs(change[:, :12, :12]).max() < 1e-4
    assert noise.std() == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("kind", ["beacon", "patches"])
def test_golden_noise(kind, canvas):
    root = Key(bytes.fromhex(VECTORS["root"]))
    sampler, hasher, _ = make(kind, canvas)
    key, hashed = root.derive("role", "sampler"), meaning(hasher, 0, root.derive("role", "hasher"))
    sample = sampler.sample(key, seed_noise(0, 1, *SHAPE), bytes(32), hashed)
    assert sample.noise.ravel()[::1024].tolist() == pytest.approx(VECTORS[kind]["noise"], abs=1e-6)
    assert sample.seal_id == VECTORS[kind]["seal_id"]


@pytest.mark.parametrize("bits", [1, 2, 3])
@pytest.mark.parametrize(("degrees", "finding"), [(0, "pass"), (25, "pass"), (110, "fail")])
def test_the_measured_angle_is_true(canvas, bits, degrees, finding):
    hasher = SimHash(bits)
    sampler = BeaconSampler(canvas, hasher)
    detector, judgements = BeaconDetector(sampler, hasher, LIMITS), []
    for i in range(6):
        sample = sampler.sample(KEY, seed_noise(i, 1, *SHAPE), bytes([i]) * 32, meaning(hasher))
        seen, now = view(sample.noise), meaning(hasher, degrees)
        detection = detector.find(KEY, seen, now, 1e-6)
        assert detection.seal_id == sample.seal_id
        judgements.append(detector.judge(KEY, seen, now, detection))
    tolerance = 6 if degrees < 90 or bits == 1 else 25  # the law flattens out at wide angles
    assert np.median([j.angle for j in judgements]) == pytest.approx(degrees, abs=tolerance)
    assert {j.content for j in judgements} <= {finding, "undecided" if bits > 1 else finding}


def test_a_misread_last_word_is_no_forgery(canvas):
    sampler, hasher, _ = make("beacon", canvas)
    detector = BeaconDetector(sampler, hasher, LIMITS)
    layers = sampler.beacons(KEY, SHAPE).layers(sampler.nonce(KEY, bytes(32)))
    seen = view(layers[:3].sum(axis=0) + seed_noise(0, 1, *SHAPE))
    detection = detector.find(KEY, seen, meaning(hasher), 1e-6)
    assert detection.found
    assert detection.seal_id is None
    assert detector.judge(KEY, seen, meaning(hasher), detection).content == "undecided"


@pytest.mark.parametrize("shape", [(4, 32, 32), (4, 128, 128), (3, 32, 32), (16, 17, 23)])
def test_the_match_count_works_at_any_shape(canvas, shape):
    sampler, hasher, noise = make("patches", canvas)
    detector, other = MatchCount(sampler, SimHash(7)), seed_noise(5, 1, *shape)
    worn = 0.5 * (noise(shape=shape) + 0.4 * other)
    assert detector.find(KEY, view(worn), meaning(hasher), 1e-6).found
    assert not detector.find(KEY, view(worn), meaning(hasher, 90), 1e-6).found
    assert not detector.find(KEY, view(other), meaning(hasher), 1e-6).found
