import itertools

import copies
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from sealmark.core.io.images import read_image
from sealmark.core.keys import Key, seed_noise
from sealmark.core.profiles.profile import Calibration
from sealmark.core.roles import View
from sealmark.core.verifying.steps import examine
from sealmark.plugins.hashers.simhash import SimHash
from sealmark.plugins.lib import wear
from sealmark.plugins.lib.forgery import paste
from sealmark.plugins.schemes.seal.match_count import MatchCount
from sealmark.plugins.schemes.seal.patches import PatchSampler
from sealmark.plugins.schemes.seal.shapes import best_rectangle, best_shape, outline

grids = st.integers(0, 2**32).map(lambda s: np.random.default_rng(s).normal(size=(3, 4)).round(2))


@pytest.fixture
def home(beacon_home):
    return beacon_home


@pytest.fixture
def sealed(beacon_sealed):
    return beacon_sealed


def overlap(mask, truth):
    mask, truth = np.asarray(mask) > 0, np.asarray(truth) > 0
    return (mask & truth).sum() / (mask | truth).sum()


@given(grids)
def test_the_best_rectangle_is_the_best(gains):
    spans = (itertools.combinations_with_replacement(range(n + 1), 2) for n in gains.shape)
    best = max(gains[a:b, c:d].sum() for (a, b), (c, d) in itertools.product(*spans))
    assert gains[best_rectangle(gains)].sum() == pytest.approx(best)


@given(grids)
def test_the_best_shape_is_the_best(gains):
    def worth(mask):
        return gains[mask].sum() - 0.3 * outline(mask)

    masks = np.reshape(list(itertools.product([False, True], repeat=12)), (-1, 3, 4))
    assert worth(best_shape(gains, 0.3)) == pytest.approx(max(map(worth, masks)))


@pytest.mark.parametrize("kind", ["photograph", "unmarked", "sealed"])
def test_a_paste_is_caught_and_located(home, sealed, plain, photos, kind):
    donors = {
        "photograph": photos * 2,
        "unmarked": plain,
        "sealed": [s.image for s in sealed[::-1]],
    }
    random = np.random.default_rng(1)
    made = [paste(s.image, donor, random) for s, donor in zip(sealed, donors[kind], strict=True)]
    decisions = list(home.verify_many(image for image, _ in made))
    assert [decision.verdict for decision in decisions] == ["tampered"] * 4
    pairs = zip(decisions, made, strict=True)
    assert np.mean([overlap(decision.mask(), truth) for decision, (_, truth) in pairs]) > 0.7


def test_the_mask_follows_the_image_as_it_was_given(home, sealed, photos):
    def spread(image):
        return ImageOps.expand(image.rotate(90).resize((256, 256)), (10, 20, 30, 40))

    image, truth = paste(sealed[0].image, photos[0], np.random.default_rng(0))
    mask = home.verify(spread(image)).mask()
    assert mask.size == (296, 316)
    assert overlap(mask, spread(Image.fromarray(truth))) > 0.7


def test_two_pastes_both_show(home, sealed, photos):
    truth = Image.new("L", (128, 128))
    for box in ((2, 2, 56, 56), (72, 72, 126, 126)):
        ImageDraw.Draw(truth).ellipse(box, 255)
    image = Image.composite(photos[0].resize((128, 128)), sealed[0].image, truth)
    assert overlap(home.verify(image).mask(), truth) > 0.6


@pytest.mark.parametrize(
    "change",
    [
        copies.plain_sky,
        copies.white_background,
        lambda image: wear.jpeg(copies.plain_sky(image), 75),
        lambda image: ImageEnhance.Brightness(image).enhance(2),
        lambda image: ImageEnhance.Brightness(image).enhance(0.3),
        lambda image: ImageEnhance.Color(image).enhance(0.3),
        ImageOps.autocontrast,
    ],
    ids=["sky", "white", "compressed sky", "clipped", "dark", "faded", "auto-levels"],
)
def test_innocent_changes_are_not_accused(home, sealed, change):
    for decision in home.verify_many(change(one.image) for one in sealed[:3]):
        assert decision.verdict in ("authentic", "marked")
        assert decision.mask() is None


def test_an_authentic_verdict_says_what_was_not_checked(home, sealed):
    clean, plain = home.verify_many([sealed[0].image, copies.plain_sky(sealed[0].image)])
    assert "Only its meaning was checked" in clean.notes[0]
    assert "too plain to be tested" in plain.notes[0]


def test_the_papers_spatial_test_given_a_good_inversion():
    """The miniature inverts too roughly for this test, so here it gets the noise itself."""
    shape, key, sampler = (4, 64, 64), Key(bytes(32)), PatchSampler(SimHash(7))
    detector = MatchCount(sampler, SimHash(7), Calibration(region=10))
    busy = Image.fromarray(np.random.default_rng(0).integers(0, 250, (512, 512, 3), np.uint8))

    def meaning(context, patches):
        return np.arange(patches) % 128

    def judge(estimate):
        view = View(estimate, busy, np.ones(shape[1:], bool))
        return detector.judge(key, view, meaning, detector.find(key, view, meaning, 1e-6))

    other = seed_noise(1, 1, *shape)
    estimate = sampler.sample(key, other, bytes(32), meaning).noise + 0.4 * other
    honest = judge(estimate)
    assert honest.region == "pass"
    assert abs(honest.region_score) < 3
    truth = np.zeros(shape[1:], bool)
    truth[10:40, 20:50] = True
    pasted = judge(np.where(truth, other, estimate))
    assert pasted.region == "fail"
    assert overlap(pasted.foreign, truth) > 0.8


def test_an_image_with_a_suspect_region_is_not_vouched_for(home, make_home, sealed):
    (outcome,) = examine(home.keys.load_all(), [read_image(sealed[0].png)])
    threshold = f"calibration.region={outcome.judgement.region_score * 1.1}"
    strict = make_home(scheme="seal-beacon", settings=[threshold, "inverter.timesteps=[450]"])
    decision = strict.verify(sealed[0].png)
    assert (decision.verdict, decision.findings.region) == ("marked", "undecided")
    assert "One region shows too little" in decision.notes[0]
