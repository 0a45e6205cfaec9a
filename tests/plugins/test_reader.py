"""The reader, its place before the slower inverters, and the ways in which a key gains one."""

import hashlib
import json
import shutil
from importlib.resources import files
from pathlib import Path

import fit_readers
import numpy as np
import pytest
import torch
from PIL import Image

import sealmark
from sealmark.core.arrays import unit
from sealmark.core.errors import ImageError, ProfileError
from sealmark.core.keys import seed_noise
from sealmark.core.profiles.composing import compose
from sealmark.plugins.lib.calibration.reader import with_shipped_reader
from sealmark.plugins.lib.reader import network
from sealmark.plugins.lib.reader.storage import encode_head, load_weights

GOLDEN = Path(__file__).parents[1] / "golden"
CHANNELS = {"sd15": 4, "sd21": 4, "sdxl": 4, "sd3": 16, "flux": 16, "qwen": 16}


def test_shipped_weights_never_change():
    """Profiles name them, and keys remember what they gave. A better fit gets a new name."""
    shipped = (files("sealmark.plugins.lib.reader") / "weights").iterdir()
    digests = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in shipped}
    assert digests == json.loads((GOLDEN / "readers.json").read_text())


def test_numpy_reads_what_torch_fitted(photos):
    weights, pixels = load_weights("flux-1"), network.to_pixels(photos[0], 20, 28)[None]
    tensors = {name: torch.tensor(values) for name, values in weights.items()}
    theirs = network.estimate(tensors, torch.tensor(pixels), fit_readers.TORCH).numpy()
    ours = network.estimate(weights, pixels, network.NUMPY)
    assert abs(ours - theirs).max() < 1e-3 * theirs.std()


def test_reading_in_bands_changes_nothing(make_home, photos):
    image = photos[1].resize((1024, 800))
    pixels = network.to_pixels(image, 100, 128)[None]
    whole = np.moveaxis(network.estimate(load_weights("sd-1"), pixels, network.NUMPY)[0], -1, 0)
    assert abs(make_home("sd15").estimate_noise(image) - whole).max() < 1e-3 * whole.std()


@pytest.mark.parametrize(("model", "channels"), CHANNELS.items())
def test_an_estimate_has_the_images_own_size(make_home, photos, model, channels):
    estimate = make_home(model).estimate_noise(photos[0].resize((333, 207)))
    assert (estimate.shape, estimate.dtype) == ((channels, 25, 41), np.float32)


@pytest.mark.parametrize("settings", [[], ["inverter.name=one-call"]])
def test_an_estimate_is_of_the_initial_noise(make_home, plain, settings):
    estimate = unit(make_home(settings=settings).estimate_noise(plain[0]))
    own, other = (np.vdot(estimate, seed_noise(seed, 1, 4, 32, 32)) for seed in (11, 12))
    assert own > 25
    assert abs(other) < 4


@pytest.mark.parametrize(("size", "message"), [((3, 90), "under 4"), ((4100, 8), "over 4096")])
def test_what_cannot_be_estimated_at_its_own_size_is_refused(home, size, message):
    with pytest.raises(ImageError, match=message):
        home.estimate_noise(Image.new("RGB", size))


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_picture_is_unmarked(make_home, level):
    blank = Image.new("RGB", (512, 512), (level,) * 3)
    assert make_home("sd15").verify(blank).verdict == "unmarked"


def test_later_inverters_run_only_on_doubt_and_from_their_effort(make_home, sealed, plain):
    Path("part.toml").write_text(
        'model = "mini"\n[[inverter]]\nname = "reader"\nweights = "mini-1"\n'
        '[[inverter]]\nname = "ddim"\nsteps = 2\nfrom_effort = "normal"\n'
    )
    home = make_home(file=Path("part.toml"))
    assert home.verify(sealed[0].png).stages == ("reader", "embedder")
    assert home.verify(plain[0], effort="quick").stages == ("reader",)
    assert home.verify(plain[0]).stages == ("reader", "ddim")


@pytest.fixture
def blind_first(make_home):
    """A home whose reader has a random last layer, so that only the next inverter finds a mark."""
    head = encode_head(seed_noise(0, 0, *load_weights("sd-1")["head"].shape))
    Path("part.toml").write_text(
        f'model = "mini"\n[[inverter]]\nname = "reader"\nweights = "sd-1"\nhead = "{head}"\n'
        '[[inverter]]\nname = "one-call"\ntimesteps = [450]\nfrom_effort = "normal"\n'
    )
    return make_home(file=Path("part.toml"))


def test_a_later_inverter_finds_what_the_first_cannot(blind_first, sealed):
    assert blind_first.verify(sealed[0].png, effort="quick").verdict == "unmarked"
    decision = blind_first.verify(sealed[0].png)
    assert (decision.stages[:2], decision.seal_id) == (("reader", "one-call"), sealed[0].seal_id)


def test_only_the_first_inverter_may_call_a_region_foreign(home, blind_first, sealed, photos):
    pasted = sealed[0].image.copy()
    pasted.paste(photos[0].resize((48, 48)), (2, 78))
    assert home.verify(pasted).verdict == "tampered"
    assert blind_first.verify(pasted).verdict == "marked"


def test_sealing_checks_itself_without_the_denoiser(beacon_home, monkeypatch):
    home = beacon_home
    slow = home.keys.load_active().stack.inverters[1].plugin
    monkeypatch.setattr(slow, "encode", lambda images: pytest.fail("the denoiser was asked"))
    assert home.generate("a red dress on grass", seed=1).seal_id


@pytest.mark.parametrize("model", CHANNELS)
def test_at_full_size_only_thorough_needs_the_generator(builder, model):
    assert [table["name"] for table in compose(builder, model).inverter] == ["reader"]
    first, second = compose(builder, model, "seal-beacon").inverter
    assert (first["name"], second["name"], second["from_effort"]) == (
        "reader",
        "one-call",
        "thorough",
    )


@pytest.mark.parametrize("model", ["sd21", "sdxl", "sd3", "flux"])
def test_an_old_full_size_key_gains_what_a_new_one_has(builder, model):
    old = compose(
        builder, model, "seal-beacon", settings=["inverter.name=one-call", "calibration.region=100"]
    )
    assert with_shipped_reader(builder, builder.assemble(old)) == compose(
        builder, model, "seal-beacon"
    )


def test_a_released_key_gains_the_reader_in_one_step(cli):
    shutil.copytree(GOLDEN / "v1-mini", "home")
    image = "home/a-red-dress-on-grass-1.png"
    before = cli("verify", image, "--json").json[0]
    assert "now has the reader mini-1" in cli("keys", "add-reader").out
    assert "already has" in cli("keys", "add-reader").out
    after = cli("verify", image, "--json").json[0]
    assert (before["stages"][0], after["stages"][0]) == ("one-call 1", "reader")
    assert (after["verdict"], after["seal_id"]) == ("authentic", before["seal_id"])


def test_the_baselines_gain_no_reader(cli):
    shutil.copytree(GOLDEN / "v1-baselines", "home")
    assert cli("keys", "add-reader").out.count("is unchanged") == 3


def test_calibrate_fits_a_reader_for_a_model_without_one(make_home, cli, sealed):
    home = make_home(settings=["inverter.name=one-call", "generator.steps=8"])
    result = cli("calibrate", "-n", 16, "--seed", 1, "--keep-centre", home=home)
    assert "so it now comes first" in result.out
    decision = sealmark.load(home.path).verify(sealed[0].png)
    assert (decision.stages[0], decision.seal_id) == ("reader", sealed[0].seal_id)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["inverter.weights=flux-1"], "gives 16 channels and the model's noise has 4"),
        (["inverter.weights=../sd-1"], "no reader is named"),
        (["inverter.head=AAAA"], "head is damaged"),
        (["inverter.from_effort=thorough"], "the first runs at every effort"),
        (["inverter.from_effort=never"], "must be one of quick, normal, thorough"),
    ],
)
def test_a_bad_reader_is_explained(builder, settings, message):
    with pytest.raises(ProfileError, match=message):
        compose(builder, "mini", settings=["inverter.name=reader", *settings])
