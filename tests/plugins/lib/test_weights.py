import hashlib
import json
import os
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from sealmark.core.errors import ComputeError, ModelError
from sealmark.core.keys import seed_noise
from sealmark.core.profiles.composing import compose
from sealmark.plugins.lib.weights.quiet import quiet
from sealmark.plugins.lib.weights.source import ModelSource
from sealmark.plugins.models.stable_diffusion.generators import StableDiffusion

WEIGHTS = "unet/diffusion_pytorch_model.safetensors"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(files("sealmark.plugins.mini") / "generator", tmp_path / "my model")


def draw(reference):
    generator = StableDiffusion(str(reference), steps=2, downscale=4)
    return np.asarray(generator.generate(["a red bag on grass"], seed_noise(0, 1, 1, 4, 8, 8))[0])


def test_a_hub_id_is_pinned_to_its_commit():
    pinned = ModelSource("facebook/dinov2-small").pin()
    assert len(pinned.removeprefix("facebook/dinov2-small@")) == 40
    assert ModelSource(pinned).pin() == pinned


def test_a_hub_id_or_folder_of_a_named_model_gets_its_settings(builder, folder):
    for location, name in (("google/ddpm-cifar10-32", "cifar10"), (str(folder), "mini")):
        found, named = compose(builder, location), compose(builder, name)
        assert found.generator["model"].startswith(f"{location}@")
        assert found.picture_digest() == named.picture_digest()
        assert found.calibration == named.calibration


def test_another_pipeline_is_read_from_its_configuration(builder, folder):
    (folder / "notes.txt").write_text("retrained")
    captioner = f"embedder.captioner={files('sealmark.plugins.mini') / 'captioner'}"
    generator = compose(builder, str(folder), "seal", settings=[captioner]).generator
    assert (generator["sizes"], generator["downscale"]) == (["128x128"], 4)


def test_a_changed_folder_is_refused(folder):
    pinned = ModelSource(str(folder)).pin()
    (folder / "unet/config.json").write_text("{}")
    with pytest.raises(ModelError, match="has changed since it was pinned"):
        draw(pinned)


def test_a_pickled_checkpoint_loads_weights_only(folder, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    expected, weights = draw(folder), load_file(folder / WEIGHTS)
    pickled = (folder / WEIGHTS).with_suffix(".bin")
    torch.save(weights | {"payload": Payload()}, pickled)
    assert np.array_equal(draw(folder), expected)  # safetensors come first
    (folder / WEIGHTS).rename(tmp_path / "aside")
    with pytest.raises(ModelError):
        draw(folder)
    assert not (tmp_path / "ran").exists()
    torch.save(weights, pickled)
    assert np.array_equal(draw(folder), expected)


def test_a_models_own_code_is_not_run(folder, tmp_path):
    (folder / "unet/custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    index = json.loads((folder / "model_index.json").read_text()) | {"unet": ["custom", "UNet"]}
    (folder / "model_index.json").write_text(json.dumps(index))
    with pytest.raises(ModelError):
        draw(folder)
    assert not (tmp_path / "ran").exists()


def test_nan_weights_are_an_error_not_a_black_picture(folder):
    weights = load_file(folder / WEIGHTS)
    save_file({name: value * float("nan") for name, value in weights.items()}, folder / "nan")
    (folder / "nan").replace(folder / WEIGHTS)
    with pytest.raises(ComputeError, match="NaN"):
        draw(folder)


def test_loading_and_generating_leave_torchs_generator_alone(folder):
    before = torch.get_rng_state()
    draw(folder)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_folder_is_hashed_once_until_a_file_is_written(folder, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    pinned, before = ModelSource(str(folder)).pin(), (folder / WEIGHTS).stat()
    with monkeypatch.context() as patch:
        patch.setattr(hashlib, "file_digest", lambda *_: pytest.fail("hashed again"))
        assert ModelSource(str(folder)).pin() == pinned
    time.sleep(0.02)  # past the tick of the file system's clock
    (folder / WEIGHTS).write_bytes(bytes(before.st_size))
    os.utime(folder / WEIGHTS, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert ModelSource(str(folder)).pin() != pinned


def test_a_folder_with_only_fp16_files_loads(folder):
    expected = draw(folder)
    for path in list(folder.rglob("*.safetensors")):
        path.rename(path.with_suffix(".fp16.safetensors"))
    assert np.array_equal(draw(folder), expected)


def test_a_turbo_model_takes_few_steps_from_the_noisiest(builder, folder):
    path = folder / "scheduler/scheduler_config.json"
    turbo = {"_class_name": "EulerAncestralDiscreteScheduler", "timestep_spacing": "trailing"}
    path.write_text(
        json.dumps(json.loads(path.read_text()) | turbo | {"prediction_type": "epsilon"})
    )
    profile = compose(builder, str(folder))
    assert (profile.generator["steps"], profile.generator["guidance"]) == (4, 0)
    scheduler = builder.assemble(profile).generator.weights.schedule.scheduler()
    scheduler.set_timesteps(1)
    assert scheduler.timesteps.tolist() == [999]


@pytest.fixture
def refusing_hub():
    """On loopback. It keeps the paths that it is asked for."""
    asked = []

    class Gated(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(401)

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Gated) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_cached_models_never_ask_the_hub_and_a_gated_one_says_what_to_do(
    refusing_hub, process, home, sealed
):
    (url, asked), _ = refusing_hub, Path("a.png").write_bytes(sealed[0].png)
    assert process("verify", "a.png", home=home, HF_ENDPOINT=url).status == 0
    assert not asked
    process("init", "--model", "flux", home="flux")
    refusal = process("generate", "a cat", home="flux", HF_ENDPOINT=url).err
    assert "accept its licence" in refusal
    assert "hf auth login" in refusal
    assert sum("FLUX" in path for path in asked) == 1


def test_a_download_shows_its_bars_also_within_a_quiet_call():
    from huggingface_hub.utils import are_progress_bars_disabled

    theirs = are_progress_bars_disabled()
    with quiet():
        with quiet(downloading=True):
            assert are_progress_bars_disabled() == theirs
        assert are_progress_bars_disabled()
    assert are_progress_bars_disabled() == theirs
