import numpy as np
import pytest

import sealmark
from sealmark.core.errors import CalibrationError
from sealmark.core.keys import Key
from sealmark.plugins.commands.keys import calibrate as command
from sealmark.plugins.lib.calibration import fitting
from sealmark.plugins.lib.calibration.procedure import _requests, calibrate
from sealmark.plugins.lib.statistics import Rate
from sealmark.plugins.mini.preset import PROMPTS

FAST = ["generator.steps=8"]


def test_intervals_are_clopper_pearson():
    assert Rate(0, 100).interval() == pytest.approx((0, 0.0362), abs=1e-4)
    assert Rate(5, 20).interval() == pytest.approx((0.0866, 0.4910), abs=1e-4)
    assert str(Rate(0, 0)) == "0 of 0 (0.0% to 100.0%)"


def test_overlapping_angles_widen_the_undecided_band():
    random = np.random.default_rng(0)
    accept, reject = fitting.fit_angles(random.normal(42, 14, 4000), random.normal(86, 10, 4000))
    assert (accept, reject) == pytest.approx((56, 84), abs=1.5)


def test_the_region_threshold_extends_the_tail():
    scores = np.random.default_rng(0).exponential(size=4000)
    assert fitting.fit_region(scores) == pytest.approx(np.log(1000), rel=0.08)


def test_only_images_that_all_resemble_each_other_get_a_centre():
    spread = np.eye(8, dtype=np.float32)
    alike = (spread + 1) / np.linalg.norm(spread[0] + 1)
    assert fitting.fit_centre(spread) is None
    assert np.allclose(fitting.fit_centre(alike), alike.mean(axis=0))


def test_the_test_half_shares_no_prompt_or_seed_with_the_fit(home):
    halves = _requests(home.keys.load_active().stack, PROMPTS[:9], 41, np.random.default_rng(0))
    assert sum(map(len, halves)) == 41
    for field in ("prompt", "seed"):
        seen, unseen = ({getattr(request, field) for request in half} for half in halves)
        assert not seen & unseen


def test_a_new_centre_starts_a_new_key_and_old_images_verify(make_home, cli, fixed_keys):
    home = make_home(settings=FAST)
    old = home.generate("a red dress on grass", seed=1)
    result = cli("calibrate", "-n", 16, "--seed", 1, home=home)
    assert result.status == 0
    assert "Forgeries called authentic                0 of" in result.out
    home = sealmark.load(home.path)
    new = home.generate("a red dress on grass", seed=1)
    assert new.key_id != old.key_id
    for made, decision in zip((old, new), home.verify_many([old.png, new.png]), strict=True):
        assert (decision.verdict, decision.key_id) == ("authentic", made.key_id)


def test_init_calibrates_an_embedder_that_has_no_thresholds(cli, monkeypatch):
    monkeypatch.setattr(
        "sealmark.plugins.commands.keys.new_key.SHORT_COUNT", command.SHORT_COUNT // 2
    )
    monkeypatch.setattr("secrets.randbits", lambda bits: 1)
    result = cli("init", "--model", "mini", "--set", "embedder.captions=3", "--set", *FAST)
    assert result.status == 0
    assert "calibrated first" in result.err
    assert sealmark.load().keys.load_active().stack.profile.calibration.fitted


class Scrambler:
    """An embedder for which any change at all makes an unrelated image."""

    def embed(self, images):
        return np.stack([Key(bytes(32)).derive(image.tobytes()).gaussians(64) for image in images])

    @sealmark.hookimpl
    def register_embedders(self, register):
        register("scrambler", Scrambler)


def test_an_embedder_that_cannot_tell_is_refused_with_its_figures(make_home):
    home = make_home(settings=["embedder.name=scrambler", *FAST], plugins=[Scrambler()])
    with pytest.raises(CalibrationError, match=r"can't tell related.*moved [89]\d \+- \d+ degrees"):
        calibrate(home.builder, home.keys.load_active().stack.profile, PROMPTS, 12, seed=1)
