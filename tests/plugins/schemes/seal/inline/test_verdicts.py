"""What `seal-inline` says of copies as the internet makes them, on pictures that `mini` sealed."""

import io

import edits
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage

from sealmark import hookimpl
from sealmark.core.io.images import turn_hue
from sealmark.plugins.lib import forgery, wear
from sealmark.plugins.schemes.seal.inline import layers


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def repeatable_edits():
    edits.random.bit_generator.state = np.random.default_rng(0).bit_generator.state


def overlap(decision, truth):
    mask = np.asarray(decision.mask()) > 0
    return (mask & truth).sum() / (mask | truth).sum()


def test_a_mark_copied_to_another_picture_of_its_prompt_is_not_vouched_for(home, sealed, plain):
    copies = [forgery.copy_mark(one.image, other) for one, other in zip(sealed, plain, strict=True)]
    verdicts = [decision.verdict for decision in home.verify_many(copies)]
    assert set(verdicts) <= {"forged", "marked"}
    assert verdicts.count("forged") >= 2


@pytest.mark.parametrize("name", edits.TAMPERING)
def test_a_changed_quarter_is_caught_and_located(home, sealed, photos, name):
    for one in sealed[:3]:
        image, truth = edits.TAMPERING[name](one.image, photos[0])
        decision = home.verify(image)
        assert (decision.verdict, decision.coverage) == ("tampered", 1)
        assert overlap(decision, truth) > 0.5


def test_a_banner_at_the_edge_is_no_border(home, sealed):
    image = sealed[0].image.copy()
    image.paste("black", (0, 0, 128, 43))
    for copy in (image, ImageOps.expand(image, 4, "black")):
        assert home.verify(copy).verdict == "tampered"


@pytest.mark.parametrize(("side", "colour"), [(128, "black"), (132, "white"), (1080, "white")])
def test_a_crop_that_was_padded_back_to_a_square_is_no_banner(home, sealed, side, colour):
    for one in sealed[:2]:
        padded = ImageOps.pad(one.image.crop((13, 0, 115, 128)), (side, side), color=colour)
        decision = home.verify(padded)
        assert decision.verdict in ("authentic", "marked")
        assert decision.geometry.startswith("cropped to")


@pytest.mark.parametrize("colour", ["white", "black"])
def test_a_round_avatar_is_not_accused(home, sealed, colour):
    ImageDraw.Draw(circle := Image.new("L", (128, 128))).ellipse((0, 0, 127, 127), 255)
    avatars = (
        Image.composite(one.image, Image.new("RGB", (128, 128), colour), circle) for one in sealed
    )
    assert {decision.verdict for decision in home.verify_many(avatars)} <= {"marked", "authentic"}


@pytest.mark.parametrize(
    "size", [(600, 1), (1, 4000), (1920, 2), (9000, 3), (3, 3), (17, 130), (41, 40)]
)
@pytest.mark.parametrize("model", ["mini", "sd15"])
def test_an_image_of_any_shape_gets_a_verdict(make_home, photos, model, size):
    assert make_home(model).verify(photos[0].resize(size)).verdict == "unmarked"


def test_separate_changes_are_separate_regions(home, photos):
    image = home.generate("a red dress on grass", seed=1, size="192x192").image
    image.paste(photos[0].resize((64, 64)), (4, 4))
    image.paste("navy", (120, 120, 192, 192))
    mask = np.asarray(home.verify(image).mask()) > 0
    assert mask[36, 36] & mask[156, 156] & ~mask[36, 156]
    assert ndimage.label(mask)[1] == 2


def test_a_paste_that_was_given_the_marks_detail_is_not_vouched_for(home, sealed, photos):
    image, box = sealed[1].image.copy(), (0, 0, 128, 64)
    image.paste(forgery.copy_mark(image, photos[1]).crop(box), box)
    assert home.verify(image).verdict in ("marked", "tampered", "forged")


@pytest.mark.parametrize("name", edits.HONEST)
def test_an_honest_edit_is_not_accused(home, sealed, name):
    for decision in home.verify_many(edits.HONEST[name](one.image) for one in sealed[:2]):
        lost_with_its_colours = decision.verdict == "unmarked" and "150" in name
        assert decision.verdict in ("authentic", "marked") or lost_with_its_colours


def test_a_recoloured_object_is_not_vouched_for(home, sealed):
    assert home.verify(turn_hue(sealed[1].image, 120)).verdict == "marked"


@pytest.mark.parametrize(
    ("change", "geometry"),
    [
        (lambda image: image.crop((13, 0, 115, 128)), "cropped to 8"),
        (lambda image: image.crop((0, 0, 112, 104)), "cropped to 7"),
        (
            lambda image: wear.jpeg(wear.rescale(image.crop((9, 14, 126, 121)), 0.7), 80),
            "cropped to 7",
        ),
        (lambda image: image.crop((21, 5, 128, 128)).resize((128, 128)), "cropped to 8"),
        (lambda image: ImageOps.mirror(image.crop((5, 18, 120, 128))), "mirrored, cropped to 7"),
        (
            lambda image: image.crop((5, 18, 120, 128)).rotate(90, expand=True),
            "rotated 90 degrees anti",
        ),
        (lambda image: image.rotate(2, Image.BICUBIC), "rotated 2 degrees anticlockwise"),
    ],
)
def test_a_crop_is_found_and_says_that_it_is_one(home, sealed, change, geometry):
    decision = home.verify(change(sealed[1].image))
    assert decision.verdict in ("authentic", "marked")
    assert (decision.seal_id, decision.geometry[: len(geometry)]) == (sealed[1].seal_id, geometry)


def test_a_crop_that_was_then_framed_is_not_tampered(home, sealed):
    decision = home.verify(ImageOps.expand(sealed[1].image.crop((0, 24, 128, 128)), 30, "white"))
    assert decision.verdict in ("authentic", "marked")
    assert decision.geometry == "cropped to 81% of its area, given a border"


def test_any_rotation_needs_thorough_and_unmarked_says_so(home, sealed):
    image = sealed[1].image.rotate(75, Image.BICUBIC)
    assert "'thorough'" in home.verify(image).notes[-1]
    decision = home.verify(image, effort="thorough")
    assert (decision.seal_id, decision.geometry) == (
        sealed[1].seal_id,
        "rotated 75 degrees anticlockwise",
    )


def test_an_undeclared_size_is_found_after_resizing(home):
    made = home.generate("a blue bag on gravel", seed=1, size="200x120")
    decision = home.verify(wear.jpeg(wear.rescale(made.image, 1.37), 85))
    assert (decision.verdict, decision.geometry) == ("authentic", None)


def test_a_screenshot_and_a_sheet_are_found_but_not_vouched_for(home, sealed, plain, random):
    for one in sealed[:3]:
        for image in (wear.screenshot(one.image, random), edits.in_a_sheet(one.image, plain)):
            decision = home.verify(image)
            assert (decision.verdict, decision.seal_id) == ("marked", one.seal_id)
            assert decision.geometry == "placed in a larger image"


@pytest.mark.parametrize("scheme", ["seal-inline", "seal-beacon"])
def test_a_verdict_covers_only_what_was_examined(request, photos, scheme):
    prefix = "beacon_" * (scheme == "seal-beacon")
    home, (one, *_) = map(request.getfixturevalue, (f"{prefix}home", f"{prefix}sealed"))
    wide = photos[0].resize((512, 128))
    wide.paste(one.image)
    line = home.verify(wide).as_json()
    assert (line["verdict"], line["box"]) == ("marked", [0, 0, 128, 128])
    assert line["coverage"] == pytest.approx(0.25, abs=0.01)

    framed = ImageOps.expand(one.image, 32, "white")
    decision = home.verify(framed)
    assert (decision.verdict, round(decision.coverage, 2)) == ("authentic", 0.44)
    faint = Image.blend(photos[0].resize(framed.size), Image.new("RGB", framed.size, "white"), 0.9)
    faint.paste(one.image, (32, 32))
    assert home.verify(faint).verdict != "authentic"
    framed.paste("black", (40, 10, 70, 14))
    assert home.verify(framed).verdict == ("unmarked" if prefix else "marked")

    for kind, second, verdict in (
        ("GIF", photos[0].resize((128, 128)), "marked"),
        ("PNG", photos[0].resize((128, 128)), "marked"),
        ("TIFF", photos[0], "marked"),
        ("TIFF", one.image, "authentic"),
    ):
        one.image.save(file := io.BytesIO(), kind, save_all=True, append_images=[second])
        assert home.verify(file.getvalue()).verdict == verdict


def test_with_the_sync_layer_gone_a_whole_picture_is_still_found(home, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(layers.Layers, "sync", lambda self: np.zeros(self.shape, np.float32))
        made = home.generate("a blue bag on gravel", seed=1)
    for copy in (made.image, wear.rescale(made.image, 2), ImageOps.mirror(made.image)):
        assert home.verify(copy).seal_id == made.seal_id
    assert home.verify(made.image.crop((13, 9, 120, 128))).verdict == "unmarked"


def test_any_embedder_can_give_the_layout(make_home):
    class Thumbnail:
        def embed(self, images):
            rows = np.float32([np.ravel(image.convert("L").resize((3, 3))) for image in images])
            return rows - rows.mean(axis=1, keepdims=True) + 1

    class Plugin:
        @hookimpl
        def register_embedders(self, register):
            register("thumbnail", Thumbnail)

    home = make_home(settings=["layout.name=thumbnail"], plugins=[Plugin()])
    assert home.generate("a blue bag on gravel", seed=1).verdict == "authentic"


def test_a_generator_whose_steps_are_out_of_reach_gets_the_mark_in_its_noise(home, monkeypatch):
    monkeypatch.setattr("sealmark.core.sealing.steps.Stepwise", type(None))
    made = home.generate("a blue bag on gravel", seed=1)
    assert (made.verdict, home.verify(made.png).seal_id) == ("authentic", made.seal_id)
