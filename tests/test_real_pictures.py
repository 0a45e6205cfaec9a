"""Marks planted in real full-size pictures, through the real search and detector.

The shipped readers were fitted on these pictures, so this guards the code and measures nothing.
`benchmarks/planted.py` holds them out.
"""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageOps
from planted import WEAR
from planting import planted, stack_for
from real_pictures import SPACES, real_pictures

from sealmark.core.effort import Effort
from sealmark.core.images import read_image
from sealmark.core.keys import Key
from sealmark.core.signet import Signet
from sealmark.core.verifying import examine
from sealmark.plugins.attacks.paste import paste

FOLDER = os.environ.get("SEALMARK_PICTURES")
pytestmark = pytest.mark.skipif(not FOLDER, reason="SEALMARK_PICTURES is not set")


@pytest.fixture(scope="module", params=SPACES)
def case(request, workshop):
    picture = next(p for p in real_pictures(Path(FOLDER)) if p.space == request.param)
    image, signet = picture.image(), Signet.of(Key(bytes(32)), stack_for(workshop, picture))
    with planted(signet, image, picture.noise(), seed=1) as seal_id:
        yield image, signet, seal_id


def decide(signet, image, effort=Effort.NORMAL):
    return examine([signet], [read_image(image)], effort=effort)[0].decision


def test_a_clean_picture_is_authentic_by_the_reader_alone(case):
    image, signet, seal_id = case
    decision = decide(signet, image, Effort.QUICK)
    assert (decision.verdict, decision.seal_id) == ("authentic", seal_id)
    assert decision.stages == ("reader", "embedder")


@pytest.mark.parametrize("change", [*WEAR.values(), ImageOps.mirror][1:])
def test_an_honest_copy_is_found_and_not_accused(case, change):
    image, signet, seal_id = case
    decision = decide(signet, change(image))
    assert decision.verdict in ("authentic", "marked")
    assert decision.seal_id == seal_id


def test_another_key_finds_nothing(case):
    image, signet, _ = case
    assert decide(Signet.of(Key(b"\1" * 32), signet.stack), image, Effort.QUICK).key_id is None


def test_a_large_paste_is_located(case, photos):
    image, signet, _ = case
    pasted, truth = paste(image, photos[1].resize(image.size), np.random.default_rng(0), 0.5)
    decision = decide(signet, pasted)
    assert decision.verdict == "tampered"
    mask = np.asarray(decision.mask()) > 0
    assert (mask & truth).sum() / (mask | truth).sum() > 0.5
