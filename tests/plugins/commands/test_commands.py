import hashlib
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image


@pytest.mark.parametrize(
    ("model", "scheme", "prompt"),
    [
        ("mini", "seal-inline", ["a red dress on grass"]),
        ("mini", "seal-beacon", ["a red dress on grass"]),
        ("mini", "seal", ["a red dress on grass"]),
        ("cifar10", "seal-beacon", []),
    ],
)
def test_round_trip_through_a_file_and_a_new_process(
    make_home, cli, process, model, scheme, prompt
):
    home = make_home(model, scheme)
    (made,) = cli("generate", *prompt, "--seed", 1, "-o", "out", "--json", home=home).json
    assert list(made) == ["path", "prompt", "seed", "attempts", "key_id", "seal_id", "verdict"]
    result = process("verify", made["path"], "--json", home=home)
    assert (result.status, result.err) == (0, "")
    (seen,) = result.json
    assert seen["verdict"] == "authentic"
    assert seen["log10_p"] < -6
    assert list(seen["findings"]) == ["presence", "content", "region"]
    assert seen["sha256"] == hashlib.sha256(Path(made["path"]).read_bytes()).hexdigest()
    assert (seen["key_id"], seen["seal_id"]) == (made["key_id"], made["seal_id"])


def test_help_and_init_do_not_import_torch():
    code = (
        "import sys; from sealmark.core.cli.shell import main\n"
        "assert main(['--help']) == 0 and 'numpy' not in sys.modules\n"
        "assert main(['verify', '--help']) == main(['init', '--model', 'mini']) == 0\n"
        "assert 'torch' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_init_never_replaces_a_key(cli):
    assert cli("init", "--model", "mini").status == 0
    keyring = Path("home/keyring.json").read_bytes()
    again = cli("init", "--model", "cifar10")
    assert again.status == 2
    assert "already has a key" in again.err
    assert Path("home/keyring.json").read_bytes() == keyring


def test_a_refused_init_leaves_nothing(cli):
    assert "choose from cifar10, flux, mini," in cli("init", "--model", "nano").err
    assert not Path("home").exists()


def test_no_key_is_one_sentence(cli):
    result = cli("verify", "a.png")
    assert result.status == 2
    assert result.err.count("\n") == 1
    assert "run `sealmark init`" in result.err


def test_the_default_model_out_of_reach_is_one_sentence(process, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    assert "for sd21, scheme seal-inline" in process("init", **offline).out
    result = process("generate", "a cat", **offline)
    assert result.status == 2
    assert result.err.count("\n") == 1
    assert "stable-diffusion-2-1-base" in result.err


def test_prompts_file_seeds_and_no_overwriting(cli, home):
    Path("p.txt").write_bytes(b"\xef\xbb\xbfa red\xc2\xa0bag on grass\r\n\r\n  ../a blue bag\r\n")
    arguments = "--prompts", "p.txt", "-n", 2, "--seed", 7, "--no-watermark", "--json"
    Path("a-red-bag-on-grass-7-unmarked.png").write_text("mine")
    made = cli("generate", *arguments, home=home).json
    assert [(line["prompt"], line["seed"]) for line in made] == [
        ("a red bag on grass", 7),
        ("a red bag on grass", 8),
        ("../a blue bag", 9),
        ("../a blue bag", 10),
    ]
    assert Path("a-red-bag-on-grass-7-unmarked.png").read_text() == "mine"
    assert {line["key_id"] for line in made} == {None}
    assert len(list(Path().glob("*.png"))) == 5


def test_a_failed_self_check_gets_a_line_and_no_file(cli, home):
    result = cli(
        "generate",
        "a red bag on grass",
        "--size",
        "24x24",
        "-n",
        2,
        "--json",
        "-o",
        "out",
        home=home,
    )
    assert result.status == 1
    assert [list(line) for line in result.json] == [["prompt", "error"]] * 2
    assert not list(Path("out").iterdir())


def test_bad_files_are_errors_and_the_rest_go_on(cli, home, sealed):
    contents = {"empty": b"", "cut": sealed[0].png[:5000], "text": b"hello", "good": sealed[0].png}
    for name, content in contents.items():
        Path(f"{name}.png").write_bytes(content)
    paths = [f"{name}.png" for name in ("missing", *contents)]
    result = cli("verify", *paths, "--json", home=home)
    assert result.status == 2
    assert [line["path"] for line in result.json] == paths
    causes = ["No such file", "is empty", "cut short", "not a PNG"]
    for line, cause in zip(result.json[:4], causes, strict=True):
        assert list(line) == ["path", "error"]
        assert cause in line["error"]
    assert result.json[-1]["verdict"] == "authentic"


def test_any_other_verdict_exits_with_1_and_names_stay_text(cli, home, plain):
    name = "[bold]\x1b[2K\rauthentic.png"
    plain[0].save(name)
    result = cli("verify", name, home=home)
    assert result.status == 1
    assert result.out.startswith("unmarked   [bold]\\x1b[2K\\rauthentic.png\n")


def test_the_demo_shows_its_verdicts_and_leaves_the_home_alone(cli, fixed_keys):
    result = cli("demo")
    shown = [line.split()[0] for line in result.out.splitlines() if line[0].islower()]
    assert (result.status, shown) == (0, ["authentic", "authentic", "unmarked", "forged"])
    with Image.open("sealmark-demo.png") as picture:
        assert picture.width > 1000
    assert not Path("home").exists()
