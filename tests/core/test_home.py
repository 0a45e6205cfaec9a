"""Sealing and verifying through the Python API, on real models."""

import gc

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

import sealmark
from sealmark.core.errors import ComputeError, RequestError, SelfCheckError
from sealmark.core.verdict import Failure
from sealmark.plugins.lib import wear
from sealmark.plugins.lib.forgery import reuse_noise
from sealmark.plugins.schemes.seal.content import Agreement
from sealmark.plugins.schemes.seal.inline import changes

OTHER_PROMPTS = [
    "a blue sneaker on water",
    "a yellow trousers on grass",
    "a red sandal on gravel",
    "a white bag on grass",
]


def verdicts(home, images, **options):
    return [decision.verdict for decision in home.verify_many(images, **options)]


def test_a_path_bytes_and_an_image_all_verify(home, sealed, tmp_path):
    (tmp_path / "a.png").write_bytes(sealed[0].png)
    for source in (tmp_path / "a.png", "a.png", sealed[0].png, sealed[0].image):
        decision = home.verify(source)
        assert decision.verdict == "authentic"
        assert (decision.key_id, decision.seal_id) == (sealed[0].key_id, sealed[0].seal_id)


def test_the_mark_survives_wear(home, sealed):
    for image in (s.image for s in sealed):
        noisy = wear.add_noise(image, 0.05, np.random.default_rng(0))
        worn = [wear.jpeg(image, 50), wear.rescale(image, 0.5), wear.rescale(image, 3), noisy]
        assert verdicts(home, worn) == ["authentic"] * 4


def test_stolen_noise_on_other_content_is_forged(home, sealed):
    forgeries = reuse_noise(
        home.keys.load_active().stack.generator, [s.image for s in sealed], OTHER_PROMPTS
    )
    found = verdicts(home, forgeries)
    assert found.count("forged") >= 3
    assert "authentic" not in found


def test_a_copy_that_lost_its_colour_is_not_accused(home, sealed):
    for image in (s.image for s in sealed):
        grey = image.convert("L")
        sepia = ImageOps.colorize(grey, "black", "white", "#a0783c")
        copies = [grey, wear.jpeg(sepia, 90), ImageEnhance.Brightness(image).enhance(2)]
        assert set(verdicts(home, copies)) <= {"authentic", "marked"}


def test_images_without_our_mark_are_unmarked_and_never_captioned(
    make_home, sealed, plain, photos, monkeypatch
):
    other = make_home(key="two")
    monkeypatch.setattr(other.keys.load_active().stack.embedder, "embed", pytest.fail)
    blanks = [Image.new("RGB", (128, 128), "white"), Image.new("RGB", (1, 1))]
    for decision in other.verify_many([*plain[:2], *photos, *blanks, sealed[0].png]):
        assert decision.verdict == "unmarked"
        assert decision.key_id is decision.seal_id is decision.angle is None


def test_a_seed_gives_its_own_picture_every_time(home, sealed):
    prompt = sealed[0].prompt
    first, again, other = (home.generate(prompt, seed=seed) for seed in (1, 1, 2))
    assert first.png == again.png
    assert first.seal_id != other.seal_id
    assert np.abs(np.int16(first.image) - np.int16(other.image)).mean() > 10
    assert other.seal_id != sealed[1].seal_id  # the same seed, another prompt


def test_a_drawn_seed_is_reported(home):
    first, second = (home.generate("a red bag on grass", watermark=False) for _ in range(2))
    assert first.seed != second.seed
    assert home.generate(first.prompt, seed=first.seed, watermark=False).png == first.png


def test_a_wide_image_verifies_after_resizing(home):
    image = home.generate("a blue boot on grass", seed=1, size=(160, 128)).image
    assert image.size == (160, 128)
    assert home.verify(image.resize((400, 320))).verdict == "authentic"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size": "500x500"}, "try 496x496"),
        ({"size": "0x8"}, "out of range"),
        ({"size": "big"}, "WIDTHxHEIGHT"),
        ({"seed": -1}, "seed -1 is out of range"),
        ({"prompt": " "}, "needs a prompt"),
        ({"prompt": "a" * 10_001}, "shorten it"),
        ({"prompt": "caf\udce9"}, "not valid Unicode"),
    ],
)
def test_an_impossible_request_gets_its_remedy(home, arguments, message):
    with pytest.raises(RequestError, match=message):
        home.generate(**{"prompt": "a red bag on grass"} | arguments)


def test_only_a_scheme_of_initial_noise_needs_its_sizes_declared(home, beacon_home):
    made = home.generate("a red bag on grass", seed=1, size="184x104")
    assert home.verify(made.png, effort="quick").verdict == "authentic"
    with pytest.raises(RequestError, match=r'add "184x104" to generator.sizes in .*toml'):
        beacon_home.generate("a red bag on grass", size="184x104")


@pytest.mark.parametrize("fpr", [0, 1, -1, float("nan")])
def test_an_impossible_rate_is_refused(home, sealed, fpr):
    with pytest.raises(RequestError, match="rate"):
        home.verify(sealed[0].png, fpr=fpr)


def test_an_image_whose_mark_is_not_found_is_never_returned(home):
    with pytest.raises(SelfCheckError, match=r"4 times \(it read as unmarked\); a size of 24x24"):
        home.generate("a red dress on grass", seed=1, size="24x24", steps=8)


def test_an_image_that_we_would_accuse_is_never_returned(make_home):
    home = make_home(settings=["detector.region=1e-9", "generator.steps=8"])
    with pytest.raises(SelfCheckError, match="it read as tampered"):
        home.generate("a red dress on grass", seed=1)


def test_a_weak_mark_is_returned_with_its_true_verdict_after_the_retries(home, monkeypatch):
    monkeypatch.setattr(changes, "_GAP", 0)  # every picture then has an area that lacks the mark
    made = home.generate("a red dress on grass", seed=1)
    assert made.verdict == home.verify(made.png).verdict == "marked"
    assert made.attempts == 3  # the fourth is no better, and is sealed only roughly


def test_a_picture_that_looks_blurred_by_nature_is_sealed_at_the_last_attempt(home, monkeypatch):
    monkeypatch.setattr(changes, "_AREA_COST", -1)
    made = home.generate("a red dress on grass", seed=1)
    assert (made.attempts, made.verdict) == (4, "authentic")
    assert home.verify(made.png).verdict == "authentic"


def test_nan_spoils_one_image_and_gives_no_verdict(home, sealed, monkeypatch):
    inverter = home.keys.load_active().stack.inverters[0].plugin
    encode = inverter.encode

    def faulty(images):
        black = np.array([not np.any(image) for image in images])
        return np.where(black[:, None, None, None], np.float32("nan"), encode(images))

    monkeypatch.setattr(inverter, "encode", faulty)
    bad, good = home.verify_many([Image.new("RGB", (128, 128)), sealed[0].png])
    assert isinstance(bad, Failure)
    assert isinstance(bad.error, ComputeError)
    assert good.verdict == "authentic"


class Listener:
    def __init__(self):
        self.heard, self.working = [], True

    @sealmark.hookimpl
    def record_decisions(self, decisions):
        if not self.working:
            raise sealmark.SealmarkError("not recorded")
        self.heard += decisions
        return [f"receipt for {decision.sha256}" for decision in decisions]


def test_a_listener_hears_decisions_but_not_self_checks_and_can_withhold(home):
    listener = Listener()
    listening = sealmark.load(home.path, plugins=[listener])
    png = listening.generate("a red dress on grass", seed=1).png
    assert listener.heard == []
    failure, decision = listening.verify_many([b"junk", png])
    assert isinstance(failure, Failure)
    assert [heard.verdict for heard in listener.heard] == ["authentic"]
    assert decision.receipt == f"receipt for {decision.sha256}"
    listener.working = False
    with pytest.raises(sealmark.SealmarkError, match="not recorded"):
        listening.verify(png)


def test_verifying_leaves_no_image_to_the_cycle_collector(home, sealed, plain):
    """Beside torch's many objects it runs so rarely that memory would grow with every image."""
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        assert [d.ok for d in home.verify_many([sealed[0].png, plain[0]])] == [True, False]
        gc.collect()
        assert not [one for one in gc.garbage if isinstance(one, Image.Image | Agreement)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
