"""Poses, and the search under a scheme whose sizes are declared."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from scipy import stats

from sealmark.core.geometry import grids
from sealmark.core.geometry.borders import content_boxes
from sealmark.core.geometry.pose import Box, Pose
from sealmark.core.io.images import read_image
from sealmark.core.io.sizes import Size
from sealmark.core.verdict import Effort
from sealmark.core.verifying.steps import examine
from sealmark.plugins.lib import wear
from sealmark.plugins.lib.forgery import reuse_noise

SIZE = Size(40, 32)
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 40, 3), np.uint8))


@pytest.fixture
def home(beacon_home):
    return beacon_home


@pytest.fixture
def sealed(beacon_sealed):
    return beacon_sealed


@pytest.mark.parametrize("how", Image.Transpose)
def test_every_flip_and_quarter_turn_is_undone_exactly(how):
    image = NOISE.transpose(how)
    poses = grids.turned_or_framed([SIZE, Size(32, 32)], image)
    assert sum(pose.align(image).tobytes() == NOISE.tobytes() for pose in poses) == 1


@given(st.tuples(*[st.integers(0, 20)] * 4).filter(any), st.sampled_from(["white", "black", "red"]))
def test_a_border_is_measured_exactly(widths, colour):
    framed = ImageOps.expand(NOISE, widths, colour)
    pose = Pose(SIZE, Box.centred(*SIZE), content=content_boxes(framed)[0])
    assert pose.align(framed).tobytes() == NOISE.tobytes()


def test_blank_and_borderless_images_have_no_border():
    assert content_boxes(NOISE) == content_boxes(Image.new("RGB", (9, 9))) == []


@given(st.floats(0, 360), st.booleans())
def test_a_map_lands_where_its_part_of_the_canvas_went(degrees, mirrored):
    spot = Image.new("L", (64, 64))
    spot.paste(255, (12, 20, 28, 36))
    moved = (ImageOps.mirror(spot) if mirrored else spot).rotate(degrees)
    projected = Pose(Size(64, 64), Box.centred(64, 64), degrees, mirrored).project(spot, (64, 64))
    assert (np.asarray(projected) != np.asarray(moved)).sum() < 10


@pytest.mark.parametrize(
    ("change", "geometry"),
    [
        (ImageOps.mirror, "mirrored"),
        (ImageOps.flip, "flipped top to bottom"),
        (lambda image: image.rotate(-90), "rotated 90 degrees clockwise"),
        (lambda image: wear.jpeg(ImageOps.pad(image, (400, 225)), 80), "given a border"),
        (
            lambda image: ImageOps.mirror(ImageOps.expand(image, 9, "white")),
            "mirrored, given a border",
        ),
        (lambda image: image.rotate(4, Image.BICUBIC), "rotated 4 degrees anticlockwise"),
    ],
)
def test_normal_effort_undoes_and_names_what_was_done(home, sealed, change, geometry):
    decision = home.verify(change(sealed[1].image))
    assert (decision.verdict, decision.geometry) == ("authentic", geometry)


def test_a_stretched_copy_and_one_under_a_caption_bar_are_found(home, sealed, photos):
    meme = photos[0].resize((128, 170))
    meme.paste(sealed[0].image, (0, 42))
    decision = home.verify(meme)
    assert (decision.verdict, decision.box) == ("marked", (0, 42, 128, 170))
    assert decision.coverage == pytest.approx(128 / 170, abs=0.01)
    assert home.verify(sealed[0].image.resize((228, 128))).verdict == "authentic"
    assert home.verify(sealed[0].image.resize((160, 128))).verdict == "authentic"


def test_quick_effort_tries_only_resizing(home, sealed):
    decision = home.verify(ImageOps.mirror(sealed[0].image), effort="quick")
    assert (decision.verdict, decision.evidence.poses) == ("unmarked", 1)


@pytest.mark.parametrize("box", [(0, 0, 122, 128), (0, 0, 125, 125), (2, 2, 126, 126)])
def test_a_slight_crop_is_not_tampering_at_any_effort(home, sealed, box):
    decisions = home.verify_many([one.image.crop(box) for one in sealed[:2]], effort="quick")
    assert [decision.verdict for decision in decisions] == ["authentic"] * 2


def test_thorough_effort_finds_a_rotation_and_still_sees_a_forgery(home, sealed):
    (forged,) = reuse_noise(
        home.keys.load_active().stack.generator, [sealed[0].image], ["a blue bag on water"]
    )
    turned = [image.rotate(75, Image.BILINEAR) for image in (sealed[0].image, forged)]
    decisions = list(home.verify_many(turned, effort="thorough"))
    assert [decision.verdict for decision in decisions] == ["authentic", "forged"]
    assert decisions[0].geometry == "rotated 75 degrees anticlockwise"


def test_a_crop_is_found_and_is_no_forgery(home, sealed):
    decision = home.verify(
        sealed[1].image.crop((3, 15, 113, 125)).resize((128, 128)), effort="thorough"
    )
    assert decision.verdict in ("authentic", "marked")
    assert decision.geometry.startswith("cropped to 7")


def test_the_p_value_pays_for_every_key_and_try(home, make_home, sealed):
    ours, theirs = (
        home.keys.load_active(),
        make_home(scheme="seal-beacon", key="two").keys.load_active(),
    )

    def log10_p(loaded_keys, image, effort):
        return examine(loaded_keys, [read_image(image)], effort=effort)[0].decision.log10_p

    image = sealed[0].image
    alone = log10_p([ours], image, Effort.QUICK)
    assert log10_p([theirs, ours], image, Effort.QUICK) - alone == pytest.approx(np.log10(2))
    # Three rounds share the rate, and the second has nine poses.
    mirrored = log10_p([ours], ImageOps.mirror(image), Effort.NORMAL)
    assert mirrored - alone == pytest.approx(np.log10(3 * 9), abs=0.01)


def test_the_whole_search_keeps_its_rate_over_many_keys(make_home, plain):
    """With a 2-bit nonce the bound is tight, so that unpaid poses or keys would show."""
    settings = ["sampler.words=1", "sampler.word_bits=2", "inverter.name=reader"]
    one = make_home(scheme="seal-beacon", settings=settings).keys.load_active()
    keys = [replace(one, key_id=str(i), sampler_key=one.sampler_key.derive(i)) for i in range(300)]
    picture, groups = [read_image(plain[0])], [keys[i : i + 3] for i in range(0, 300, 3)]

    def found(rate):
        outcomes = (examine(group, picture, rate, Effort.NORMAL)[0] for group in groups)
        return sum(outcome.decision.key_id is not None for outcome in outcomes)

    limit = stats.binom.ppf(0.999, len(groups), 0.25)
    assert found(0.25) <= limit
    assert found(0.75) > limit  # so a search that spent three times its rate would fail
