"""`wrap` on each family's real pipeline classes, where no trained weights are at hand."""

import analytic
import as_flow
import diffusers
import numpy as np
import pytest
import tiny
import torch
import ways
from PIL import Image

from sealmark.core.arrays import unit
from sealmark.core.sealing import self_check
from sealmark.core.sealing.marking import Marking
from sealmark.plugins.lib.weights import runtime

SIZE = {"width": 96, "height": 80}


@pytest.fixture(scope="module", params=tiny.FAMILIES)
def family(request, tmp_path_factory, make_home):
    pipeline, folder = tiny.build(request.param), tmp_path_factory.mktemp("family")
    pipeline.save_pretrained(folder)
    settings = ["embedder.name=layout", "calibration.accept=50", "calibration.reject=70"]
    return make_home(str(folder), settings=settings), pipeline


@pytest.fixture
def marks(monkeypatch):
    """Those of the last run. A random VAE gives nothing back, so the self-check is left out."""
    made, choose = [], Marking._choose_marks

    def keep(self, *arguments):
        choose(self, *arguments)
        made[:] = self._marks

    monkeypatch.setattr(Marking, "_choose_marks", keep)
    monkeypatch.setattr(self_check, "self_check", ways.passing)
    return made


def early_z(home, latents, mark):
    unpack = home.keys.load_active().stack.generator.family.unpack
    return np.vdot(unit(runtime.to_array(unpack(latents, *mark.shape[1:]))[0]), mark.early())


@pytest.mark.parametrize("kind", [None, "Image2Image", "Inpainting"])
def test_the_mark_reaches_the_latents_in_their_own_layout(family, marks, kind):
    """This shows where the mark goes, not that it could be read from a picture."""
    home, pipeline = family
    options = {"num_inference_steps": 8, "output_type": "latent", "generator": ways.seeded(0)}
    if kind:
        pipeline = ways.as_kind(pipeline, kind)
        options |= {"image": Image.new("RGB", (96, 80), "grey"), "strength": 0.7}
    if kind == "Inpainting":
        options["mask_image"] = ways.mask((96, 80), (0, 0, 96, 64))
    latents = home.wrap(pipeline)("a", **SIZE, **options).images
    assert marks[0].shape[1:] == (20, 24)
    assert marks[0].caveats.partial == (kind == "Inpainting")
    assert early_z(home, latents, marks[0]) > 6


@pytest.mark.parametrize("family", ["sdxl"], indirect=True)
def test_a_base_and_refiner_mark_in_the_stage_that_finishes(family, marks):
    home, pipeline = family
    base, refiner = home.wrap(pipeline), home.wrap(ways.as_kind(pipeline, "Image2Image"))
    options = {"num_inference_steps": 30, "output_type": "latent", "generator": ways.seeded(0)}
    with analytic.unet(pipeline):
        first = base("a", denoising_end=0.8, **SIZE, **options)
        assert first.sealed == marks == []
        last = refiner("a", image=first.images, denoising_start=0.8, **options)
    assert last.sealed[0].seal_id == marks[0].seal_id
    assert early_z(home, last.images, marks[0]) > 10
    with analytic.unet(pipeline):  # this leaves no step to a refiner
        assert base("a", denoising_end=0.9999, **SIZE, **options).sealed


def test_the_shipped_reader_finds_a_mark_that_went_through_the_real_vae(make_home, photos):
    """Only the denoiser is analytic: its pictures are a photograph plus Gaussian detail."""
    vae = diffusers.AutoencoderKL.from_pretrained("stabilityai/sd-vae-ft-mse")
    vae.to(memory_format=torch.channels_last).requires_grad_(False)
    pipeline = tiny.build("stable-diffusion")
    pipeline.vae, pipeline.vae_scale_factor = vae, 8
    pixels = torch.tensor(runtime.to_pixels([photos[1].resize((256, 256))]))
    mean = vae.encode(pixels).latent_dist.mode() * 0.18215
    home = make_home("sd21")
    with analytic.unet(pipeline, mean, 0.15):
        output = home.wrap(pipeline)("a", 256, 256, 20, generator=ways.seeded(0))
    decision = home.verify(output.images[0])
    assert (decision.seal_id, decision.stages[0]) == (output.sealed[0].seal_id, "reader")
    assert (decision.verdict, output.sealed[0].attempts) == ("authentic", 1)

    def distilled(sample, *_, **__):
        """It goes from noise to such a picture in one step."""
        sigma = pipeline.scheduler.init_noise_sigma
        return ((sample * (1 + sigma**2) ** 0.5 - mean - 0.15**0.5 * sample) / sigma,)

    pipeline.scheduler = type(pipeline.scheduler).from_config(
        pipeline.scheduler.config, timestep_spacing="trailing"
    )
    pipeline.unet.forward = distilled
    (one,) = home.wrap(pipeline)("a", 256, 256, 1, generator=ways.seeded(0)).sealed
    assert home.verify(one.png, effort="quick").seal_id == one.seal_id


@pytest.mark.parametrize("name", ["sd3", "flux"])
def test_a_trained_flow_from_an_image_and_with_fresh_noise(name, tmp_path, make_home, plain):
    with as_flow.flow(name, tmp_path / name) as pipeline:
        home = make_home(str(tmp_path / name), settings=as_flow.settings())
        options = {"width": 128, "height": 128, "num_inference_steps": 16}
        options["generator"] = ways.seeded(1)
        redraw = home.wrap(ways.as_kind(pipeline, "Image2Image"))
        made = redraw("a red dress on grass", image=plain[0], strength=0.8, **options).sealed
        pipeline.scheduler.register_to_config(stochastic_sampling=True)
        made += home.wrap(pipeline)("a blue bag on gravel", **options).sealed
    assert [d.seal_id for d in home.verify_many(one.png for one in made)] == [
        m.seal_id for m in made
    ]
