import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import linalg

import sealmark
from sealmark.core.attacks import Attacked
from sealmark.core.cli import shell
from sealmark.core.discovery import load_plugins
from sealmark.core.keys import Key
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.stack import Stack
from sealmark.plugins.commands.evaluate import dataset as dataset
from sealmark.plugins.commands.evaluate import jobs, plan
from sealmark.plugins.commands.evaluate.fingerprints import source_digest
from sealmark.plugins.commands.evaluate.metrics import roc, summarise
from sealmark.plugins.commands.evaluate.quality import frechet_distance
from sealmark.plugins.lib.statistics import auc

QUICK = ("evaluate", "--model", "mini", "--schemes", "gaussian-shading", "--no-quality", "-n", 2)
QUICK += ("--profile", "few.toml", "-o", "out")


@pytest.fixture(autouse=True)
def few_steps(no_real_home):
    Path("few.toml").write_text("[generator]\nsteps = 4\n[sampler]\nmessage = 'hi'\n")


@pytest.fixture
def generated(monkeypatch):
    """The prompts that reach the model."""
    prompts, generate = [], Stack.generate
    monkeypatch.setattr(Stack, "generate", lambda s, p, *a: prompts.extend(p) or generate(s, p, *a))
    return prompts


def results():
    return {v["name"]: v for v in json.loads(Path("out/results.json").read_text())["variants"]}


def test_a_comparison_with_the_real_model(cli):
    Path("prompts.txt").write_text("a red dress on grass\r\na blue bag on gravel\r\n", "utf-8-sig")
    run = cli(
        *("evaluate", "--model", "mini", "--schemes", "seal-beacon, tree-ring", "-n", 2),
        *("--attacks", "jpeg,cat,reuse", "--prompts", "prompts.txt", "--calibration", 8),
        *("--set", "cat.area=0.3", "--fpr", 0.01, "-o", "out"),
    )
    assert run.status == 0, run.err
    ours, theirs = results()["seal-beacon"], results()["tree-ring"]
    for variant, forgeries in ((ours, 0), (theirs, 2)):
        cells = variant["cells"]
        assert [cells[name]["found"]["count"] for name in ("unmarked", "clean", "jpeg")] == [
            0,
            2,
            2,
        ]
        assert cells["reuse"]["accepted"]["count"] == forgeries
        assert cells["clean"]["found"]["interval"] == pytest.approx([0.158, 1], abs=1e-3)
        assert variant["quality"]["marked"]["distance"] > 0
        assert variant["seconds_to_seal"] > 0
    assert ours["cells"]["cat"]["iou"] > 0.5
    assert (ours["cells"]["reuse"]["test"], ours["cells"]["reuse"]["auc"]) == ("angle", 1)
    assert ours["quality"]["unmarked"] == theirs["quality"]["unmarked"]
    settings = json.loads(Path("out/results.json").read_text())["settings"]
    assert not set(settings["prompts"]) & set(settings["calibration_prompts"])
    assert Path("out/report.html").read_text().count("<img") == 2 + 2 * 5
    assert not Path("home").exists()


def test_it_resumes_and_reuses_only_what_still_applies(cli, generated, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "examine", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        assert cli(*QUICK, "--attacks", "").status == 130
    assert len(generated) == 4

    def newly_generated(*options):
        generated.clear()
        assert cli(*QUICK, "--attacks", "", *options).status == 0
        return len(generated), results()["gaussian-shading"]["cells"]["clean"]["found"]["count"]

    assert newly_generated() == (0, 2)
    assert newly_generated("--fpr", 1e-90) == (0, 0)
    assert newly_generated("-n", 3) == (2, 3)
    assert newly_generated("--set", "sampler.message=other") == (2, 2)
    assert newly_generated("--seed", 1) == (4, 2)
    next(Path("out/work").rglob("0.json")).write_text('{"ima')
    Path("few.toml").write_text("[generator]\nsteps = 3\n")
    assert newly_generated() == (4, 2)


def test_an_edited_plugin_is_measured_afresh(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    registration = SimpleNamespace(load=lambda: __import__("edited_plugin").Role)
    digests = set()
    for side in (1, 2):
        Path("edited_plugin.py").write_text(f"class Role:\n    side = {side}\n")
        digests.add(source_digest(registration))
    assert len(digests) == 2


def test_a_sweep_of_an_attack_and_of_a_setting(cli):
    assert cli(*QUICK, "--attacks", "noise", "--sweep", "noise.sigma=0,50").status == 0
    cells = results()["gaussian-shading"]["cells"]
    assert [cells[f"noise.sigma={sigma}"]["found"]["count"] for sigma in (0, 50)] == [2, 0]
    assert cli(*QUICK, "--attacks", "", "--sweep", "sampler.message=<b>$\\x$,b").status == 0
    assert results()["gaussian-shading sampler.message=b"]["profile"]["sampler"]["message"] == "b"
    page = Path("out/report.html").read_text()
    assert "The sweep" in page
    assert "message=&lt;b&gt;" in page
    assert "message=<b>" not in page


def test_a_failing_attack_is_counted_and_sees_no_key(cli, monkeypatch):
    seen = []

    class Flaky:
        goal, collects = "removal", 2

        def apply(self, victims, scene):
            assert not any(victim.image in scene.marked for victim in victims)
            seen.extend(
                [*vars(scene).values(), *vars(victims[0]).values(), *vars(scene.marked).values()]
            )
            if any(victim.prompt == seen[4] for victim in victims):
                raise ZeroDivisionError("<oops>")
            return [Attacked(victim.image) for victim in victims]

    class Plugin:
        @sealmark.hookimpl
        def register_attacks(self, register):
            register("flaky", Flaky)

    monkeypatch.setattr(shell, "load_plugins", lambda: load_plugins([Plugin()]))
    run = cli(*QUICK, "--attacks", "flaky")
    cell = results()["gaussian-shading"]["cells"]["flaky"]
    assert (run.status, cell["images"], cell["failed"], cell["found"]["total"]) == (1, 2, 1, 1)
    assert "1 failed: the attack failed (<oops>)" in run.out
    assert "1 of 2 failed" in Path("out/report.html").read_text()
    assert not any(
        isinstance(value, Key | Stack | jobs.LoadedKey | dataset.Dataset) for value in seen
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            ("--schemes", "tree"),
            "choose from gaussian-shading, seal, seal-beacon, seal-inline, tree-ring",
        ),
        (("--attacks", "jpg"), "choose from average-forgery"),
        (("--set", "jpeg.level=3"), "its options are: quality"),
        (("--set", "jpeg.quality=0"), "jpeg.quality = 0"),
        (("--set", "hasher.bots=3"), "its options are: bits"),
        (("--set", "hash.bits=3"), "no table is named 'hash'"),
        (("--attacks", "blur", "--set", "jpeg.quality=3"), "set but not run"),
        (("--sweep", "hasher.bits"), "malformed"),
        (("--sweep", "sampler.bits=64,7"), "sampler.bits = 7"),
        (("--set", "jpeg.quality=3", "--set", "jpeg.quality=4"), "use --sweep"),
        (("--fpr", "2"), "out of range"),
        (("--clip", "x"), "leave out --no-quality"),
    ],
)
def test_bad_input_is_refused_before_any_work(cli, options, message):
    run = cli(*QUICK, *options)
    assert (run.status, Path("out").exists()) == (2, False)
    assert message in run.err


def test_other_files_are_never_replaced(cli):
    Path("out").mkdir()
    Path("out/results.json").write_text("{}")
    assert "is no evaluation's" in cli(*QUICK).err
    assert Path("out/results.json").read_text() == "{}"


def test_variants_and_what_they_inherit(builder):
    base = compose(builder, "mini", settings=["embedder.name=dinov2", "generator.steps=7"])
    settings = ["hasher.name=super-bit", "hasher.name=cross-polytope", "hasher.bits=3"]
    variants = plan.plan_variants(builder, [plan.under_scheme(builder, base, "seal")], settings, [])
    assert [(v.profile.hasher["name"], v.profile.hasher["bits"]) for v in variants] == [
        ("simhash", 7),
        ("super-bit", 7),
        ("cross-polytope", 3),
    ]
    assert {(v.profile.embedder["name"], v.profile.generator["steps"]) for v in variants} == {
        ("dinov2", 7)
    }
    assert plan.under_scheme(builder, compose(builder, "mini"), "seal") == compose(
        builder, "mini", "seal"
    )


def test_auc_is_the_area_under_the_curve():
    higher, lower = [3, 2, 2, -np.inf], [2, 0, -np.inf]
    assert auc(higher, lower) == pytest.approx(8.5 / 12)
    x, y = np.transpose(roc(higher, lower))
    assert np.trapezoid(y, x) == pytest.approx(8.5 / 12, abs=1e-3)


def test_a_paste_that_escapes_the_region_test_is_no_detection():
    def record(verdict, score):
        return {
            "verdict": verdict,
            "accepted": verdict == "authentic",
            "score": 9,
            "region_score": score,
        }

    clean = [record("authentic", 1)]
    for escaped, expected in ((record("authentic", None), 0), (record("unmarked", None), 1)):
        assert summarise("tampering", [escaped], clean, [])["auc"] == expected


def test_the_frechet_distance_matches_its_definition():
    one, other = np.random.default_rng(0).normal(size=(2, 50, 5)) * [[[1]], [[2]]]
    a, b = np.cov(one.T), np.cov(other.T)
    expected = np.sum((one.mean(0) - other.mean(0)) ** 2) + np.trace(
        a + b - 2 * linalg.sqrtm(a @ b)
    )
    assert frechet_distance(one, other) == pytest.approx(expected.real)
