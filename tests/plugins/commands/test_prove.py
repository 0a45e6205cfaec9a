from pathlib import Path

import tiny

PROGRAM = """
import accelerate
import torch
from diffusers import EulerAncestralDiscreteScheduler, StableDiffusionPipeline

pipe = StableDiffusionPipeline.from_pretrained({!r}, dtype=torch.float32)
pipe.scheduler = EulerAncestralDiscreteScheduler.from_config(pipe.scheduler.config)
accelerate.cpu_offload(pipe.vae, "cpu")
pipe.unet.register_forward_hook(lambda *_: open("called", "w").close())
"""


def test_it_reports_on_the_operators_own_pipeline(cli, home):
    Path("mine.py").write_text(PROGRAM.format(str(tiny.MINI)))
    # These steps make a generator of its own, which no other test shares.
    result = cli("prove", "--pipeline", "mine.py", "-n", 2, "--steps", 17, home=home)
    for line in (
        "As generated: 2 of 2",
        "Without a mark: 2 of 2",
        "JPEG at quality 50: 2 of 2",
        "times as long",
    ):
        assert line in result.out, result.err
    assert Path("called").exists()
    assert Path("proof/proof.html").read_text().count("data:image/png") == 4


def test_what_it_refuses(cli, home):
    Path("empty.py").write_text("")
    assert "sets no `pipe`" in cli("prove", "--pipeline", "empty.py", home=home).err
    Path("proof/proof.html").write_text("mine")
    assert "choose another folder" in cli("prove").err
