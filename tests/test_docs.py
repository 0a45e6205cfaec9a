"""The examples in the docs run, and their links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest
import tiny
import torch

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


@pytest.mark.parametrize("page", ["README.md", "docs/usage.md"])
def test_python_examples(page, home, monkeypatch):
    monkeypatch.setenv("SEALMARK_HOME", str(home.path))
    (example,) = blocks(page, "python")
    names = {}
    exec(example, names)
    assert names["home"].verify(names["sealed"].image).ok


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/profiles.md", "docs/audit.md", "docs/credentials.md", "docs/records.md"],
)
def test_shell_examples(page, cli, fixed_keys):
    for recipe in blocks(page, "bash"):
        subprocess.run(["bash", "-euc", recipe], check=True, capture_output=True)
    lines = "".join(blocks(page, "sh")).splitlines()
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("sealmark ")]
    assert commands
    for command in commands:
        redirected = command[-2] == ">"
        result = cli(*command[1 : -2 if redirected else None])
        if redirected:
            Path(command[-1]).write_text(result.out)
        assert result.status == 0, (command, result.err)


def test_the_recovery_steps(monkeypatch):
    """In a real shell, since they lose files on purpose."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    script = "".join(blocks("docs/recovery.md", "sh"))
    done = subprocess.run(["bash", "-euxc", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "went on after a loss" in done.stdout


def test_the_tutorials_plugins_make_a_round_trip(make_home):
    """`make wheel-check` follows the whole tutorial, with pip."""
    plugin = ModuleType("palette")
    exec(blocks("docs/tutorial.md", "python")[0], vars(plugin))
    thresholds = ["calibration.accept=50", "calibration.reject=70"]
    settings = ["embedder.name=palette", "hasher.name=winner", *thresholds]
    home = make_home(settings=settings, plugins=[plugin])
    assert home.keys.load_active().stack.profile.hasher == {"name": "winner", "directions": 4}
    assert home.verify(home.generate("a red dress on grass", seed=1).png).verdict == "authentic"


def test_the_two_added_lines(home, monkeypatch):
    monkeypatch.setenv("SEALMARK_HOME", str(home.path))
    names = {"MODEL": str(tiny.MINI)}
    exec(blocks("docs/pipelines.md", "python")[0], names)
    assert home.verify(names["image"]).seal_id == names["output"].sealed[0].seal_id


def test_a_sampling_loop_of_ones_own(home, monkeypatch):
    monkeypatch.setenv("SEALMARK_HOME", str(home.path))
    pipeline = tiny.miniature()
    context = pipeline.encode_prompt("a red dress on grass", "cpu", 1, False)[0]
    shares = pipeline.scheduler.alphas_cumprod
    levels = ((1 - shares) / shares).sqrt()

    def denoise(x, sigma):
        scale, timestep = (1 + sigma**2) ** -0.5, (levels - sigma).abs().argmin()
        return scale**2 * x - sigma * scale * pipeline.unet(scale * x, timestep, context).sample

    generator = home.keys.load_active().stack.generator
    names = {"denoise": denoise, "decode": lambda latents: generator.decode(latents.numpy())}
    names["sigmas"] = [*levels.flip(0)[::50].tolist(), 0]
    with torch.no_grad():
        exec(blocks("docs/pipelines.md", "python")[-1], names)
    decision = home.verify(names["sealed"].png)
    assert (decision.verdict, decision.seal_id) == ("authentic", names["sealed"].seal_id)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
