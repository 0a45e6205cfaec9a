import re

import pytest

from sealmark.core.errors import SealmarkError
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.profile import Profile


def test_a_profile_spells_out_every_parameter_and_revision(builder):
    profile = compose(builder, "mini", "seal")
    assert profile.detector == {"name": "match-count", "tau": 2.3, "matches": 12}
    assert profile.hasher == {"name": "simhash", "bits": 7}
    assert (profile.embedder["captions"], profile.inverter[0]["steps"]) == (1, 50)
    assert profile.calibration.centre is None
    assert re.search("@[0-9a-f]{40}$", profile.embedder["encoder"])
    assert re.search("@sha256:[0-9a-f]{64}$", profile.generator["model"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_saved_profile_reads_back(builder, tmp_path, encoding, newline):
    profile, path = compose(builder, "mini"), tmp_path / "profile.toml"
    path.write_text(profile.toml(), encoding, newline=newline)
    assert Profile.read(path) == compose(builder, file=path) == profile


def test_settings_beat_the_file_which_beats_the_preset(builder, tmp_path):
    path = tmp_path / "part.toml"
    path.write_text('model = "mini"\n[generator]\nsteps = 9\nguidance = 2\n')
    generator = compose(builder, file=path, settings=["generator.steps=7"]).generator
    assert (generator["steps"], generator["guidance"], generator["downscale"]) == (7, 2, 4)


@pytest.mark.parametrize(
    ("model", "scheme", "embedder"),
    [
        ("sd21", "seal-inline", "dinov2"),
        ("flux", "seal-inline", "dinov2"),
        ("paper", "seal-inline", "caption"),
        ("cifar10", "seal-beacon", "dinov2"),
    ],
)
def test_each_models_default_scheme_and_embedder(builder, model, scheme, embedder):
    profile = compose(builder, model)
    assert (profile.scheme, profile.embedder["name"]) == (scheme, embedder)
    assert profile.calibration.accept


def test_another_name_drops_the_old_keys_in_any_order(builder):
    profile = compose(builder, "mini", settings=["inverter.steps=5", "inverter.name=ddim"])
    assert profile.inverter == [{"name": "ddim", "steps": 5}]


def test_a_setting_with_no_name_changes_the_last_inverter(builder):
    reader, slow = compose(
        builder, "mini", "seal-beacon", settings=["inverter.timesteps=[300]"]
    ).inverter
    assert (reader["name"], slow["timesteps"]) == ("reader", [300])


def test_a_threshold_set_by_hand_is_not_called_fitted(builder, cli):
    preset, own = (compose(builder, "mini", settings=s) for s in ([], ["calibration.accept=40"]))
    assert (preset.calibration.fitted, own.calibration.fitted) == (True, False)
    assert (own.calibration.region, own.frozen_settings()) == (
        preset.calibration.region,
        preset.frozen_settings(),
    )
    settings = ["embedder.captions=3", "calibration.accept=55", "calibration.reject=75"]
    result = cli(
        "init",
        "--model",
        "mini",
        "--scheme",
        "seal-beacon",
        *(f"--set={setting}" for setting in settings),
    )
    assert "set calibration.region too" in result.err


def test_another_embedder_never_inherits_thresholds(builder, tmp_path):
    path = tmp_path / "edited.toml"
    path.write_text(compose(builder, "mini").toml().replace("captions = 6", "captions = 2"))
    assert compose(builder, file=path).calibration is None
    assert compose(builder, "mini", settings=["embedder.name=dinov2"]).calibration is None
    assert compose(builder, "mini", settings=["hasher.bits=2"]).calibration.centre


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("hasher.bitz=2", "hasher 'simhash' has no option 'bitz'; its options are: bits"),
        ("hasher.bits=many", "hasher.bits = 'many' is a bad value"),
        ("hasher.bits=0", "greater than or equal to 1"),
        ("hasher.bits=7", "even alphabet of at most 8"),
        ("hasher.name=md5", "no hasher is named 'md5'; choose from cross-polytope, simhash,"),
        ("hashr.bits=1", "no table is named 'hashr'"),
        ("bits", "write TABLE.KEY=VALUE"),
        ("detector.name=match-count", "reads only sampler 'patches'"),
        ("sampler.torus=50", "multiple of 4"),
        ("detector.layout_accept=80", "must be under layout_reject"),
        ("generator.guidance=nan", "finite"),
        ('generator.sizes=["500x500"]', "size 500x500 is not a multiple of 8; try 496x496"),
        ("generator.sizes=[]", "declare at least one"),
        ("generator.model=/no/such/folder", "no model folder /no/such/folder"),
        ("calibration.accept=170", "must be under reject"),
        ("calibration.acept=5", "unknown key, calibration.acept"),
    ],
)
def test_a_bad_setting_is_named(builder, setting, message):
    with pytest.raises(SealmarkError, match=re.escape(message)):
        compose(builder, "mini", settings=[setting])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[hasher\n", "is not TOML"),
        (b"", "is empty"),
        (b"version = 4", "upgrade Sealmark"),
        (b"[hashers]\nbits = 1", "unknown key, hashers"),
        (b"hasher = 3", "bad hasher"),
        (b'model = "cifar10"', "leave out --model"),
        ("[hasher]".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_file_is_explained(builder, tmp_path, content, message):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(SealmarkError, match=message):
        compose(builder, "mini", file=tmp_path / "bad.toml")
