"""Marks planted in real full-size pictures, through the real search and detector.

The shipped readers were fitted on these pictures, so this guards the code and measures nothing.
`tests/benchmarks/planted.py` holds them out.
"""

import os
from pathlib import Path

import edits
import numpy as np
import pytest
from PIL import ImageOps
from planting import planted, stack_for
from real_pictures import SPACES, real_pictures

from sealmark.core.io.images import read_image
from sealmark.core.keys import Key
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.verdict import Effort
from sealmark.core.verifying.steps import examine
from sealmark.plugins.lib import wear
from sealmark.plugins.lib.forgery import banner, copy_mark, paste

FOLDER = os.environ.get("SEALMARK_PICTURES")
pytestmark = pytest.mark.skipif(not FOLDER, reason="SEALMARK_PICTURES is not set")


@pytest.fixture(scope="module", params=SPACES)
def case(request, builder):
    picture = next(p for p in real_pictures(Path(FOLDER)) if p.space == request.param)
    image, key = picture.image(), LoadedKey.of(Key(bytes(32)), stack_for(builder, picture))
    with planted(key, picture, wear.blur(image, 2), seed=1) as seal_id:
        yield image, key, seal_id


def decide(key, image, effort=Effort.NORMAL):
    return examine([key], [read_image(image)], effort=effort)[0].decision


def test_a_clean_picture_is_authentic_by_the_reader_alone(case):
    image, key, seal_id = case
    decision = decide(key, image, Effort.QUICK)
    assert (decision.verdict, decision.seal_id) == ("authentic", seal_id)
    assert decision.stages == ("reader", "embedder")


@pytest.mark.parametrize(
    "change", [edits.HONEST["JPEG 25"], edits.HONEST["Equalised"], ImageOps.mirror]
)
def test_an_honest_copy_is_found_and_not_accused(case, change):
    image, key, seal_id = case
    decision = decide(key, change(image))
    assert decision.verdict in ("authentic", "marked")
    assert decision.seal_id == seal_id


def test_another_key_finds_nothing(case):
    image, key, _ = case
    assert decide(LoadedKey.of(Key(b"\1" * 32), key.stack), image, Effort.QUICK).key_id is None


def test_a_large_paste_is_located(case, photos):
    image, key, _ = case
    pasted, truth = paste(image, photos[1].resize(image.size), np.random.default_rng(0), 0.5)
    decision = decide(key, pasted)
    assert decision.verdict == "tampered"
    mask = np.asarray(decision.mask()) > 0
    assert (mask & truth).sum() / (mask | truth).sum() > 0.5


def test_a_banner_and_a_copied_mark_are_accused(case, photos):
    image, key, _ = case
    assert decide(key, banner(image, 0.25, np.random.default_rng(2))[0]).verdict == "tampered"
    assert decide(key, copy_mark(image, photos[1])).verdict == "forged"


def test_a_rescaled_crop_and_a_screenshot_are_found(case):
    image, key, seal_id = case
    width, height = image.size
    crop = wear.jpeg(
        wear.rescale(image.crop((width // 7, 21, width - 9, height * 5 // 6)), 0.83), 80
    )
    decisions = decide(key, crop), decide(key, wear.screenshot(image, np.random.default_rng(0)))
    assert [decision.seal_id for decision in decisions] == [seal_id] * 2
    assert decisions[0].geometry.startswith("cropped to 6")
    assert (decisions[1].verdict, decisions[1].coverage < 0.8) == ("marked", True)
