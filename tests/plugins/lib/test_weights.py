import json
import shutil
from importlib.resources import files

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from sealmark.core.errors import ComputeError, ModelError
from sealmark.core.keys import seed_noise
from sealmark.core.profiles.composing import compose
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
