"""Real local clusters, in processes of their own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from sealmark.core.io.images import saved

GUARD = Path(__file__).parents[2] / "support/loopback_only"


@pytest.fixture(autouse=True)
def on_loopback(no_real_home, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(GUARD))
    monkeypatch.setenv("BEYOND_LOOPBACK", str(notes := tmp_path / "beyond"))
    monkeypatch.setenv("RAY_worker_niceness", "0")  # or other tests starve the workers
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    yield
    assert not notes.exists(), notes.read_text()


def test_a_killed_worker_loses_nothing_and_logs_nothing_twice(cli, home, sealed, plain):
    shutil.copytree(home.path, "home")
    files = [*(one.png for one in sealed), saved(plain[0], "PNG"), b"no image"]
    Path("images").mkdir()
    for number in range(66):
        Path(f"images/{number:02}.png").write_bytes(files[number % 6] + bytes(number))
    arguments = ["images", "missing.png", "--json", "--effort", "quick"]
    alone = {line["path"]: line for line in cli("verify", *arguments).json}
    cli("audit", "enable")

    command = [
        Path(sys.executable).with_name("sealmark"),
        "verify",
        "--ray",
        *arguments,
        "--workers",
        "2",
    ]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=os.environ
    ) as run:
        first, family = run.stdout.readline(), psutil.Process(run.pid).children(recursive=True)
        workers = [p for p in family if "SealmarkWorker" in "".join(p.cmdline())]
        listening = {
            c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"
        }
        assert len(workers) == 2, run.stderr.read()
        workers[0].kill()
        out, err = first + run.stdout.read(), run.stderr.read()
    assert "A worker died" in err
    assert listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    lines = [json.loads(line) for line in out.splitlines()]
    assert [line["path"] for line in lines] == list(alone)
    for line in lines:
        for name in ("verdict", "findings", "seal_id", "sha256", "error"):
            assert line.get(name) == alone[line["path"]].get(name)
    logged = cli("audit", "list", "--json").out
    assert [logged.count(line["sha256"]) for line in lines if "sha256" in line] == [1] * 55


KILLER = """
import os
from sealmark.plugins.lib.ray.cluster import connected
from sealmark.plugins.lib.ray.tasks import Task

def work(items, secrets, builder):
    return [os._exit(1) if item == 2 else item for item in items]

with connected(None, 1, {"device": "cpu", "dtype": None}) as pool:
    print([list(map(str, done)) for done in pool.map([Task(work, [1, 2, 3]), Task(work, [])])])
"""


def test_an_item_that_kills_its_workers_fails_alone():
    done = subprocess.run([sys.executable, "-c", KILLER], capture_output=True, text=True)
    assert "[['1', '3 workers died on it; check their memory', '3'], []]" in done.stderr


def test_evaluate_gives_the_same_results(cli, process):
    Path("few.toml").write_text("[generator]\nsteps = 8\n")
    options = ["--model", "mini", "--profile", "few.toml", "--schemes", "gaussian-shading", "-n", 2]
    options += [
        "--attacks",
        "cat,average-removal",
        "--set",
        "average-removal.images=2",
        "--no-quality",
    ]
    assert cli("evaluate", *options, "-o", "alone").status == 0
    run = process("evaluate", *options, "--ray", "-o", "spread")
    assert run.status == 0, run.err
    alone, spread = (
        {
            name: cell["verdicts"]
            for name, cell in json.loads(path.read_text())["variants"][0]["cells"].items()
        }
        for path in (Path("alone/results.json"), Path("spread/results.json"))
    )
    assert alone == spread
    assert alone["clean"] == {"marked": 2}


def test_refusals(cli, home):
    assert "no Ray cluster answers" in cli("verify", "a.png", "--ray", "127.0.0.1:1", home=home).err
    assert "add --ray" in cli("verify", "a.png", "--workers", 2).err
    assert "Missing argument" in cli("verify").err
