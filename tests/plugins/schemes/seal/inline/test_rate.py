"""The false-positive bound: each test keeps its rate, and a search's add up to the caller's."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import ImageOps
from scipy import stats

from sealmark.core.io.images import read_image
from sealmark.core.keys import Key, seed_noise
from sealmark.core.roles import View
from sealmark.core.verdict import Effort
from sealmark.core.verifying.steps import examine
from sealmark.plugins.hashers.simhash import SimHash
from sealmark.plugins.lib import wear
from sealmark.plugins.schemes.seal.inline import presence, sync
from sealmark.plugins.schemes.seal.inline.sampler import LayerSampler


@pytest.mark.parametrize("origins", [[(0, 0)], [(0, 0), (16, 0), (-16, 32)]])
def test_one_test_keeps_its_rate_and_three_times_that_would_show(origins):
    """With one word, every nonce is tried, so the bound is nearly tight."""
    sampler, rate, keys = LayerSampler(SimHash(), words=1), 0.15, 300
    view = View(
        seed_noise(0, 0, 4, 32, 32), None, np.ones((32, 32), bool), white=True, origins=origins
    )
    found = [
        presence.find(sampler, Key(bytes(32)).derive(i), view, [], 3 * rate) for i in range(keys)
    ]
    limit = stats.binom.ppf(0.999, keys, rate)
    assert sum(one.log10_p <= np.log10(rate) for one in found) <= limit
    assert sum(one.found for one in found) > limit


def test_the_whole_search_keeps_its_rate_and_three_times_that_would_show(
    make_home, plain, monkeypatch
):
    """Every guess of the sync search is made to convince, so that all three rounds spend theirs."""
    key = make_home(settings=["sampler.words=1"]).keys.load_active()
    monkeypatch.setattr(sync, "_PROMISING", 0)
    monkeypatch.setattr(sync, "_CONVINCING", 0)
    monkeypatch.setattr(sync, "_OBVIOUS", 0)
    keys = [replace(key, sampler_key=key.sampler_key.derive(i)) for i in range(90)]
    picture, rate = [read_image(plain[0].resize((48, 48)))], 0.3

    def found(fpr):
        return sum(
            examine([one], picture, fpr, Effort.NORMAL)[0].decision.key_id is not None
            for one in keys
        )

    limit = stats.binom.ppf(0.999, len(keys), rate)
    assert found(rate) <= limit < found(3 * rate)


@pytest.mark.parametrize("effort", Effort)
def test_the_rates_of_a_search_add_up_to_no_more_than_the_callers(home, plain, effort, monkeypatch):
    key, spent = home.keys.load_active(), []
    keys = [key, replace(key, key_id="other", sampler_key=key.sampler_key.derive("other"))]
    find = presence.find
    monkeypatch.setattr(presence, "find", lambda *given: spent.append(given[-1]) or find(*given))
    for name in ("_PROMISING", "_CONVINCING"):
        monkeypatch.setattr(sync, name, 0)
    image = wear.screenshot(ImageOps.mirror(plain[0]), np.random.default_rng(0)).resize((96, 160))
    assert examine(keys, [read_image(image)], 1e-6, effort)[0].decision.verdict == "unmarked"
    assert sum(spent) == pytest.approx(1e-6)
