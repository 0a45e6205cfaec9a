"""Over thousands of keys, inputs that owe nothing to the key pass no more often than promised."""

import numpy as np
import pytest
from scipy import stats

from sealmark.core.keys import Key
from sealmark.core.roles import View
from sealmark.plugins.hashers.simhash import SimHash
from sealmark.plugins.schemes.seal.beacon import BeaconSampler
from sealmark.plugins.schemes.seal.beacon_detector import BeaconDetector
from sealmark.plugins.schemes.seal.match_count import MatchCount
from sealmark.plugins.schemes.seal.patches import PatchSampler

KEYS = [Key(bytes(32)).derive(i) for i in range(2000)]
SHAPE = (4, 16, 16)
_noise = np.random.default_rng(0).normal(size=SHAPE)
_rows, _columns = np.indices(SHAPE[1:])
INPUTS = {
    "noise": _noise,
    "zero": np.zeros(SHAPE),
    "flat": np.full(SHAPE, 0.3),
    "saturated": 1e4 * np.sign(_noise),
    "checkerboard": np.broadcast_to((_rows + _columns) % 2, SHAPE),
    "one spike": 50.0 * (_noise == _noise.max()),
}


def detections(detector, name, rate):
    view = View(INPUTS[name].astype(np.float32), None, np.ones(SHAPE[1:], bool))
    return [detector.find(key, view, lambda _, n: np.zeros(n, int), rate) for key in KEYS]


def limit(rate):
    return stats.binom.ppf(0.999, len(KEYS), rate)


@pytest.mark.parametrize("name", INPUTS)
def test_beacon_p_values_are_valid(name, canvas):
    sampler = BeaconSampler(canvas, SimHash(), words=2, word_bits=2)
    found = detections(BeaconDetector(sampler, SimHash(), None), name, 0.2)
    log10_p = np.array([detection.log10_p for detection in found])
    assert sum(detection.found for detection in found) == (log10_p <= np.log10(0.2)).sum()
    for rate in (0.2, 0.05, 0.01):
        assert (log10_p <= np.log10(rate)).sum() <= limit(rate)
    if name == "noise":  # the test has teeth: leaving one word out of the correction would fail it
        assert (log10_p - np.log10(4) <= np.log10(0.05)).sum() > limit(0.05)


@pytest.mark.parametrize("name", INPUTS)
def test_match_count_p_values_are_valid(name):
    # A wide tau makes chance matches common, so that the tail, not the count, has to do the work.
    found = detections(MatchCount(PatchSampler(SimHash()), SimHash(), tau=3.6), name, 0.05)
    assert sum(detection.found for detection in found) <= limit(0.05)
    assert sum(detection.log10_p <= -2 for detection in found) <= limit(0.01)
    if name in ("noise", "zero"):
        assert sum(detection.score >= 1 for detection in found) > limit(0.05)
