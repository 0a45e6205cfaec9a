"""Without the extras. `make wheel-check` repeats the main path in a really bare environment."""

import json
import shutil
from pathlib import Path

import pytest

from sealmark.core.io.images import saved
from sealmark.plugins.lib.forgery import copy_mark

WITHOUT_EXTRAS = str(Path(__file__).parent / "support/without_extras")


@pytest.fixture
def light(process):
    def run(*arguments, **options):
        options |= {"SEALMARK_EXPORT_PASSPHRASE": "correct horse"}
        return process(*arguments, PYTHONPATH=WITHOUT_EXTRAS, **options)

    return run


@pytest.fixture
def marked(home, sealed):
    shutil.copytree(home.path, "home")
    Path("a.png").write_bytes(sealed[0].png)
    return sealed[0]


def test_a_full_size_key_is_made_moved_and_used(light, photos):
    photos[1].save("a.jpg")
    for command in (
        ["init", "--model", "flux", "--audit"],
        ["keys", "rotate", "--model", "sd15"],
        ["keys", "export", "keys"],
    ):
        assert light(*command).status == 0, command
    assert light("keys", "import", "keys", home="second").status == 0
    result = light("verify", "a.jpg", "--json", "--report", "report.html", home="second")
    (line,) = result.json
    assert (result.status, line["verdict"], len(line["notes"])) == (1, "unmarked", 1)
    assert line["notes"][0].startswith("Try the original file")


def test_thorough_says_what_it_left_out(light, photos):
    photos[1].save("a.jpg")
    light(
        "init", "--model", "sd15", "--scheme", "seal-beacon", "--set", 'generator.sizes=["128x128"]'
    )
    (line,) = light("verify", "a.jpg", "--json", "--effort", "thorough").json
    assert (line["verdict"], line["stages"]) == ("unmarked", ["reader"])
    assert "one-call is left out" in line["notes"][0]


def test_the_layout_accuses_a_copied_mark_with_no_model(marked, light, plain):
    copy_mark(marked.image, plain[1]).save("b.png")
    assert light("verify", "b.png", "--json").json[0]["verdict"] == "forged"


def test_a_found_mark_is_only_marked_and_is_logged_so(marked, light, cli):
    assert light("audit", "enable").status == 0
    result = light("verify", "a.png", "--json")
    (line,) = result.json
    assert (result.status, line["verdict"], line["seal_id"]) == (1, "marked", marked.seal_id)
    assert "the extra `models`" in line["notes"][0]
    assert cli("verify", "a.png", "--json").json[0]["verdict"] == "authentic"

    assert light("audit", "export", "log.jsonl").status == light("audit", "verify").status == 0
    *_, bare, full = map(json.loads, Path("log.jsonl").read_text().splitlines())
    assert (bare["entry"]["stages"], bare["entry"]["skipped"]) == (["reader"], ["embedder"])
    assert (full["entry"]["stages"], full["entry"]["skipped"]) == (["reader", "embedder"], [])
    assert cli("audit", "replay", bare["index"], "a.png").status == 0
    refused = light("audit", "replay", full["index"], "a.png")
    assert (refused.status, "the extra `models`" in refused.err) == (2, True)


@pytest.mark.parametrize(
    "command",
    [
        ["generate", "a red dress on grass"],
        ["calibrate"],
        ["demo"],
        ["evaluate"],
        ["init", "--model", "someone/some-model"],
    ],
    ids=lambda command: command[0],
)
def test_what_needs_the_models_says_so(marked, light, command):
    result = light(*command, home="other" if command[0] == "init" else "home")
    assert (result.status, "the extra `models`" in result.err) == (2, True), result.err


def test_a_key_without_a_reader_gets_an_error_until_it_has_one(light):
    shutil.copytree(Path(__file__).parent / "golden/v1-mini", "home")
    command = "verify", "home/a-red-dress-on-grass-1.png", "--json"
    result = light(*command)
    assert (result.status, "the extra `models`" in result.err) == (2, True)
    assert light("keys", "add-reader").status == 0
    assert light(*command).json[0]["verdict"] == "marked"


def test_a_key_that_cannot_be_searched_fails_only_images_that_no_other_key_claims(
    marked, light, cli, plain
):
    cli("keys", "rotate", "--stage", "--scheme", "tree-ring")
    plain[0].save("b.png")
    found, failure = light("verify", "a.png", "b.png", "--json").json
    assert (found["verdict"], "can't be searched" in failure["error"]) == ("marked", True)


def test_heic_names_its_extra_and_spoils_no_other_file(marked, light):
    Path("files").mkdir()
    Path("files/no-extension").write_bytes(saved(marked.image, "HEIF"))
    shutil.copy("a.png", "files")
    found, failure = light("verify", "files", "--json").json
    assert (found["verdict"], "the extra `heic`" in failure["error"]) == ("marked", True)
