"""SD, SDXL, SD3 and Flux: tiny real pipelines for layout, and a trained flow for detection."""

from types import SimpleNamespace

import as_flow
import numpy as np
import pytest
import tiny
import torch

from sealmark.core.errors import ModelError, RequestError, SelfCheckError
from sealmark.core.io.sizes import Size
from sealmark.core.keys import Key, seed_noise
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.presets import find_preset
from sealmark.core.roles import Adjustments, View
from sealmark.core.testing.contract import meaning
from sealmark.plugins.lib.ddim import ddim_step
from sealmark.plugins.lib.weights import runtime
from sealmark.plugins.models.flow.schedule import Flow

SCHEMES = ("seal-inline", "seal-beacon", "seal", "tree-ring", "gaussian-shading", "wind")
SMALL = ['generator.sizes=["64x48"]', "generator.steps=3", *as_flow.meaning()]


@pytest.fixture(scope="module", params=tiny.FAMILIES)
def family(request, tmp_path_factory, builder):
    pipeline, folder = tiny.build(request.param), tmp_path_factory.mktemp("family")
    pipeline.save_pretrained(folder)
    profile = compose(builder, str(folder), settings=SMALL)
    assert profile.generator["name"] == request.param
    generator = builder.assemble(profile).generator
    noise = seed_noise(0, 1, 2, *generator.noise_shape(Size(64, 48)))
    return SimpleNamespace(
        name=request.param, pipeline=pipeline, folder=folder, generator=generator, noise=noise
    )


def test_our_noise_makes_the_picture_that_the_pipelines_own_would(family):
    """The pipeline draws from a torch generator; we are given the same draw, channels first."""
    pipeline, generator = family.generator.weights.pipeline, family.generator
    options = {
        "width": 64,
        "height": 48,
        "num_inference_steps": 3,
        "guidance_scale": generator._guidance,
    }
    theirs = pipeline(["a", "b"], generator=torch.Generator().manual_seed(1), **options).images
    noise = torch.randn(family.noise.shape, generator=torch.Generator().manual_seed(1)).numpy()
    assert abs(np.float32(generator.generate(["a", "b"], noise)) - np.float32(theirs)).max() <= 1


def test_encoding_undoes_the_scaling_that_decoding_does(family, monkeypatch):
    vae, seen = family.generator.weights.vae, []
    decode = vae.decode
    monkeypatch.setattr(vae, "decode", lambda encoding: seen.append(encoding) or decode(encoding))
    images = family.generator.decode(family.noise)
    perfect = SimpleNamespace(latent_dist=SimpleNamespace(mode=lambda: seen[0]))
    monkeypatch.setattr(vae, "encode", lambda pixels: perfect)
    assert family.generator.encode(images) == pytest.approx(family.noise, abs=1e-4)


def test_our_denoiser_call_is_the_pipelines_own_for_the_empty_prompt(family):
    generator, pipeline = family.generator, family.generator.weights.pipeline
    network, calls = getattr(pipeline, generator.family.denoiser), []
    options = {"width": 64, "height": 48, "num_inference_steps": 3, "guidance_scale": 1}
    with network.register_forward_hook(
        lambda _, a, k, out: calls.append((a, k, out[0])), with_kwargs=True
    ):
        pipeline("", num_images_per_prompt=2, **options, output_type="latent")
    arguments, keywords, output = calls[1]
    given, time = arguments or (keywords["hidden_states"], keywords["timestep"][0])
    given, output = (runtime.to_array(generator.family.unpack(t, 12, 16)) for t in (given, output))
    time = float(time) / (1000 if family.name == "sd3" else 1)
    assert generator._predict(given, time=time) == pytest.approx(output, abs=1e-4)


def test_wrap_runs_it_and_returns_nothing_that_does_not_verify(family, make_home):
    pipe, seen = (
        make_home(str(family.folder), "gaussian-shading", [*SMALL, "inverter.steps=2"]).wrap(
            family.pipeline
        ),
        [],
    )
    network = getattr(family.pipeline, family.generator.family.denoiser)
    with (
        network.register_forward_pre_hook(
            lambda _, a, k: seen.append(a[0] if a else k["hidden_states"]), with_kwargs=True
        ),
        pytest.raises(SelfCheckError),  # a random VAE gives back nothing
    ):
        pipe("a", width=64, height=48, num_inference_steps=3)
    loaded_key = pipe._home.keys.load_active()
    given = runtime.to_array(family.generator.family.unpack(seen[1], 12, 16))[0]
    assert np.array_equal(
        np.sign(given), loaded_key.stack.sampler.signs(loaded_key.sampler_key, given.shape)
    )
    assert given.std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("model", ["sdxl", "sd3", "flux"])
def test_every_scheme_fits_each_named_models_noise(builder, model, scheme):
    preset = find_preset(builder.catalog, model)
    assert len(preset.generator["sizes"]) == 7
    offline = [f"generator.model={tiny.MINI}", *as_flow.meaning()[:3], "hasher.bits=1"]
    few = ["sampler.noises=20"] * (scheme == "wind")
    stack = builder.assemble(compose(builder, model, scheme, settings=[*offline, *few]))
    shape = stack.generator.noise_shape(stack.generator.sizes[1])
    assert shape == (4 if model == "sdxl" else 16, 112, 144)
    key, own = Key(bytes(32)), seed_noise(0, 1, *shape)
    noise = stack.sampler.sample(key, own, bytes(32), meaning(stack, 0)).noise
    view = View(noise + 0.75 * seed_noise(1, 1, *shape), None, np.ones(shape[1:], bool))
    assert stack.detector.find(key, view, meaning(stack, 0), 1e-6).found


def test_a_ddim_step_on_a_flow_is_its_euler_step():
    flow, (latents, velocity) = Flow({"shift": 3.0}), seed_noise(0, 1, 2, 9)
    model = SimpleNamespace(
        signal_levels=lambda: flow.levels,
        denoise=lambda x, timestep: flow.split(flow.ask(x, timestep)[0], velocity, timestep),
    )
    (before, high), (after, low) = (
        flow.ask(latents, 499),
        flow.ask(ddim_step(model, latents, 499, 99), 99),
    )
    assert (high, low) == pytest.approx((0.75, 0.25))
    assert after == pytest.approx(before + (low - high) * velocity, abs=1e-5)


@pytest.mark.parametrize("name", ["sd3", "flux"])
def test_a_round_trip_through_pixels_with_a_trained_flow(name, tmp_path, make_home, plain):
    with as_flow.flow(name, tmp_path / name) as pipeline:
        home = make_home(str(tmp_path / name), settings=as_flow.settings())
        own = home.generate("a red dress on grass", seed=1, size="160x128").image
        options = {"width": 128, "height": 128, "num_inference_steps": 12}
        (wrapped,) = home.wrap(pipeline)(
            "a blue bag on water", generator=torch.manual_seed(1), **options
        ).images
        verdicts = [d.verdict for d in home.verify_many([own, wrapped, plain[0]], effort="quick")]
        assert verdicts == ["authentic", "authentic", "unmarked"]
        assert home.keys.load_active().stack.embedder.describe([own])[0].endswith("on grass")


def test_a_negative_prompt_that_would_do_nothing_is_refused(family):
    wanted = Adjustments(guidance=5 if family.name == "flux" else 1, negative_prompt="red")
    with pytest.raises(RequestError, match="negative prompt"):
        family.generator.adjusted(wanted)


def test_a_model_of_another_family_is_refused(builder):
    settings = [f"generator.model={tiny.MINI}", "generator.downscale=4", *as_flow.meaning()[:3]]
    generator = builder.assemble(compose(builder, "sdxl", settings=settings)).generator
    with pytest.raises(ModelError, match="is a StableDiffusionPipeline, not a StableDiffusionXL"):
        generator.generate(["a"], seed_noise(0, 1, 1, 4, 8, 8))
