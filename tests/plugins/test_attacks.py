"""The attacks have teeth: each does what its paper says to a scheme that is open to it."""

import numpy as np
import pytest
from PIL import Image

from sealmark.core.attacks import Scene, Victim
from sealmark.plugins.attacks.averaging import AverageForgery, AverageRemoval
from sealmark.plugins.attacks.forgery import ReuseSame
from sealmark.plugins.attacks.latents import LatentForgery, Regeneration
from sealmark.plugins.attacks.paste import Cat


@pytest.fixture
def attack(home, sealed, plain):
    def apply(chosen):
        victim = Victim(sealed[0].image, sealed[0].prompt, "", plain[1], np.random.default_rng(0))
        return chosen.apply([victim], Scene(home.keys.load_active().stack.generator))[0]

    return apply


def psnr(one, other):
    return -10 * np.log10(np.mean((np.float32(one) - np.float32(other)) ** 2) / 255**2)


def test_a_latent_forgery_moves_the_mark_but_is_not_authentic(attack, home, sealed, plain):
    forged = attack(LatentForgery(psnr=28)).image
    assert psnr(forged, plain[1]) == pytest.approx(28, abs=0.3)
    decision = home.verify(forged, effort="quick")
    assert decision.seal_id == sealed[0].seal_id
    assert decision.verdict in ("forged", "marked")


def test_reuse_with_the_same_meaning_succeeds(attack, home):
    assert home.verify(attack(ReuseSame()).image).verdict == "authentic"


def test_deep_regeneration_removes_the_mark_and_shallow_does_not(attack, home):
    shallow, deep = (attack(Regeneration(timestep)).image for timestep in (60, 900))
    assert home.verify(shallow).verdict == "authentic"
    assert home.verify(deep, effort="quick").verdict == "unmarked"


@pytest.mark.parametrize("area", [0.1, 0.4])
def test_the_cat_covers_its_area(attack, sealed, area):
    result = attack(Cat(area))
    assert result.foreign.mean() == pytest.approx(area, abs=0.005)
    assert not np.not_equal(result.image, sealed[0].image).any(axis=2)[~result.foreign].any()


def test_averaging_learns_a_shared_pattern():
    random = np.random.default_rng(0)
    pattern, covers = random.integers(-9, 10, (8, 8, 3)), random.integers(60, 190, (5, 8, 8, 3))
    marked, unmarked = ([Image.fromarray(np.uint8(c + p)) for c in covers] for p in (pattern, 0))
    victims = [Victim(marked[0], "", "", unmarked[0], random)]
    scene = Scene(None, marked[1:], unmarked[1:])
    assert AverageRemoval(4).apply(victims, scene)[0].image == unmarked[0]
    assert AverageForgery(4).apply(victims, scene)[0].image == marked[0]
