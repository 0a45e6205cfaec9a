"""`home.wrap` under the default scheme. Other schemes are in test_wrap_initial_noise.py."""

import copy
import inspect
import logging
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import accelerate
import diffusers
import lora
import numpy as np
import pytest
import tiny
import torch
import ways
from PIL import Image

from sealmark.core.errors import ItemError, RequestError, SelfCheckError
from sealmark.core.sealing import self_check
from sealmark.plugins.lib.pipelines.weights import Weights
from sealmark.plugins.lib.weights import runtime

PROMPT = "a red dress on grass"
PROMPTS = [PROMPT, "a blue bag on gravel", "a yellow sweater on water"]
GROUNDS = "grass", "gravel", "water", "bricks"


@pytest.fixture
def pipeline():
    return tiny.miniature()


@pytest.fixture(scope="module")
def adapter(plain, sealed, tmp_path_factory):
    return lora.train(plain, [one.prompt for one in sealed], tmp_path_factory.mktemp("lora"), 15)


def seeded(*seeds):
    generators = ways.seeded(*seeds)
    generator = generators if len(seeds) > 1 else generators[0]
    return {"generator": generator, "num_inference_steps": 12, "guidance_scale": 5}


def assert_authentic(home, output):
    found = [(d.verdict, d.seal_id) for d in home.verify_many(output.images, effort="quick")]
    assert found == [("authentic", one.seal_id) for one in output.sealed]
    assert len(found) == len({one.seal_id for one in output.sealed}) > 0


def distance(one, other):
    return np.sqrt(np.mean((np.float32(one.reduce(8)) - np.float32(other.reduce(8))) ** 2))


def test_two_added_lines(home, pipeline, monkeypatch, caplog):
    pipe, steps = home.wrap(pipeline), []
    for part in ("pipeline", "vae"):  # the home's own copy is never asked for
        monkeypatch.setattr(Weights, part, property(lambda _: pytest.fail("loaded again")))
    output = pipe(
        PROMPTS[:2],
        104,
        168,
        negative_prompt=["yellow", "white"],
        num_images_per_prompt=2,
        callback_on_step_end=lambda _, step, __, tensors: steps.append(step) or tensors,
        **seeded(0),
    )
    monkeypatch.undo()
    assert type(output).__name__ == "StableDiffusionPipelineOutput"
    assert [image.size for image in output.images] == [(168, 104)] * 4
    assert_authentic(home, output)
    assert pipe.sealed == output.sealed
    assert [one.prompt for one in pipe.sealed] == [PROMPT] * 2 + [PROMPTS[1]] * 2
    assert steps == [*range(12)] * max(one.attempts for one in pipe.sealed)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize("name", ways.SCHEDULERS)
def test_every_scheduler_keeps_the_mark_and_the_callers_generators(home, pipeline, name):
    ways.use(pipeline, name)
    ours, theirs = seeded(4, 5), seeded(4, 5)
    assert_authentic(home, home.wrap(pipeline)(PROMPTS[:2], **ours))
    if "SDE" in name or name == "Euler a":
        pipeline(PROMPTS[:2], output_type="latent", **theirs)
        assert torch.equal(*(side["generator"][1].get_state() for side in (ours, theirs)))


@pytest.mark.parametrize("eta", [0.3, 1.0])
def test_ddim_with_some_fresh_noise(home, pipeline, eta):
    assert_authentic(home, home.wrap(pipeline)(PROMPT, eta=eta, **seeded(1)))


def test_a_seed_keeps_its_picture_under_any_key_and_a_call_repeats(home, make_home, pipeline):
    own, other = (pipeline(PROMPTS, **seeded(*seeds)).images for seeds in ((1, 2, 3), (4, 5, 6)))
    pipes = home.wrap(pipeline), make_home(key="two").wrap(pipeline)
    outputs = [pipe(PROMPTS, **seeded(1, 2, 3)) for pipe in pipes]
    for output in outputs:
        assert sum(map(distance, output.images, own)) < 0.7 * sum(map(distance, other, own))
    again = pipes[0](PROMPTS, **seeded(1, 2, 3) | {"guidance_scale": 5.0})
    assert [one.png for one in again.sealed] == [one.png for one in outputs[0].sealed]
    assert [one.seed for one in again.sealed] == [1, 2, 3]


def test_whatever_changes_a_picture_changes_its_nonce(home, pipeline):
    pipe, latents = home.wrap(pipeline), torch.randn(1, 4, 32, 32, generator=ways.seeded(9)[0])
    changes = {}, {"guidance_scale": 4}, {"negative_prompt": "red"}, {"latents": latents}
    outputs = [pipe(PROMPT, **seeded(1) | change) for change in changes]
    assert len({output.sealed[0].seal_id for output in outputs}) == len(changes)
    assert_authentic(home, outputs[-1])


def test_image_to_image(home, pipeline, plain):
    pipe = home.wrap(ways.as_kind(pipeline, "Image2Image"))
    options = seeded(2) | {"num_inference_steps": 20}
    assert_authentic(home, pipe(PROMPT, plain[0], strength=0.5, **options))


@pytest.mark.parametrize("was_sealed", [False, True])
def test_inpainting_is_not_taken_for_tampering(home, pipeline, plain, sealed, was_sealed):
    """A sealed source keeps its old mark outside the mask. The new one must speak for the whole."""
    pipe, source = (
        home.wrap(ways.as_kind(pipeline, "Inpainting")),
        sealed[0].image if was_sealed else plain[0],
    )
    mask = ways.mask((128, 128), (0, 0, 128, 90))
    output = pipe(PROMPTS[2], source, mask, **seeded(2) | {"num_inference_steps": 20})
    decision = home.verify(output.images[0])
    assert (decision.verdict, decision.seal_id) == (
        output.sealed[0].verdict,
        output.sealed[0].seal_id,
    )
    assert "Only part of it was generated" in " ".join(decision.notes)


def test_a_mask_too_small_for_any_mark_is_named(home, pipeline, plain):
    pipe, mask = (
        home.wrap(ways.as_kind(pipeline, "Inpainting")),
        ways.mask((128, 128), (0, 0, 12, 12)),
    )
    with pytest.raises(SelfCheckError, match="the mask leaves little room"):
        pipe(PROMPT, plain[0], mask, **seeded(2) | {"num_inference_steps": 4})
    assert pipe.sealed == []
    with pytest.raises(RequestError, match="padding_mask_crop"):
        pipe(PROMPT, plain[0], mask, padding_mask_crop=8)


def test_a_small_retouch_reports_the_seal_id_that_a_verifier_will(home, pipeline, sealed):
    pipe, mask = (
        home.wrap(ways.as_kind(pipeline, "Inpainting")),
        ways.mask((128, 128), (56, 56, 72, 72)),
    )
    (one,) = pipe(PROMPT, sealed[0].image, mask, **seeded(2) | {"num_inference_steps": 6}).sealed
    assert one.seal_id == home.verify(one.png).seal_id == sealed[0].seal_id


def test_an_argument_that_the_pipeline_ignores_stops_no_mark(home, pipeline):
    assert home.wrap(pipeline)(PROMPT, denoising_end=0.9, output_type="latent", **seeded(1)).sealed


def test_a_run_without_steps_is_refused(home, pipeline, plain):
    pipe = home.wrap(ways.as_kind(pipeline, "Image2Image"))
    with pytest.raises(RequestError, match="no step"):
        pipe(PROMPT, plain[0], strength=0.05, num_inference_steps=10, output_type="latent")


@pytest.mark.parametrize(("scheduler", "steps"), [("LMS", 20), ("PNDM", 8)])
def test_a_solver_with_a_long_memory_keeps_the_mark(home, pipeline, monkeypatch, scheduler, steps):
    monkeypatch.setattr(self_check, "self_check", ways.passing)
    pipe = home.wrap(ways.use(pipeline, scheduler))
    prompts = [f"a {one} on {ground}" for one in ("black boot", "white bag") for ground in GROUNDS]
    images = pipe(prompts * 2, **seeded(*range(16)) | {"num_inference_steps": steps}).images
    assert max(d.log10_p for d in home.verify_many(images, effort="quick")) < -40


def test_controlnet(home, pipeline):
    control = diffusers.ControlNetModel.from_unet(
        pipeline.unet, conditioning_embedding_out_channels=(4, 4, 4)
    )
    pipe = diffusers.StableDiffusionControlNetPipeline.from_pipe(pipeline, controlnet=control)
    pipe.set_progress_bar_config(disable=True)
    assert_authentic(home, home.wrap(pipe)(PROMPT, Image.new("RGB", (128, 128)), **seeded(3)))


@pytest.mark.parametrize("kind", ["np", "pt", "latent"])
def test_embeddings_output_types_and_a_retry_of_one_row(home, pipeline, monkeypatch, kind):
    check, sizes = self_check.self_check, []

    def fail_the_second_once(key, made):
        sizes.append(len(made))
        return [check(key, made)[0], (self_check.Grade.UNFIT, made[-1])][: len(made)]

    monkeypatch.setattr(self_check, "self_check", fail_the_second_once)
    embeds = pipeline.encode_prompt(PROMPTS[:2], "cpu", 1, False)[0]
    pipe = home.wrap(pipeline)
    images, flags = pipe(prompt_embeds=embeds, output_type=kind, return_dict=False, **seeded(3))
    assert (sizes, flags, [one.attempts for one in pipe.sealed]) == ([2, 1], None, [1, 2])
    if kind == "latent":
        pictures = home.keys.load_active().stack.generator.decode(runtime.to_array(images))
    else:
        rows = images if kind == "np" else images.permute(0, 2, 3, 1).numpy()
        pictures = pipeline.numpy_to_pil(rows)
    assert [d.seal_id for d in home.verify_many(pictures)] == [one.seal_id for one in pipe.sealed]


@pytest.mark.parametrize("how", ["model offload", "sequential offload", "bfloat16"])
def test_other_places_and_types_of_weights(home, how):
    pipeline = tiny.miniature(torch.bfloat16 if how == "bfloat16" else torch.float32)
    for network in (pipeline.unet, pipeline.vae):  # ten times faster for bfloat16 on a CPU
        network.to(memory_format=torch.channels_last)
    if how == "model offload":
        pipeline.enable_model_cpu_offload(device="cpu")
    if how == "sequential offload":  # the pipeline's own method needs a GPU
        accelerate.cpu_offload(pipeline.unet, "cpu")
    assert_authentic(home, home.wrap(pipeline)(PROMPT, **seeded(5)))


def test_weights_that_cannot_be_read_are_never_looked_at(home, pipeline, monkeypatch):
    """As quantised ones can't be."""
    for method in ("state_dict", "named_modules"):
        monkeypatch.setattr(pipeline.unet.mid_block, method, pytest.fail, raising=True)
    monkeypatch.setattr(type(pipeline.unet), "dtype", torch.float32)
    monkeypatch.setattr(type(pipeline), "_execution_device", torch.device("cpu"))
    assert_authentic(home, home.wrap(pipeline)(PROMPT, **seeded(5)))


def test_threads_get_their_own_results_and_leave_shared_state_alone(home, pipeline, adapter):
    pipeline.load_lora_weights(adapter)
    pipe, together = home.wrap(pipeline), Barrier(3)

    def state():
        layers = [vars(layer).get("_disable_adapters") for layer in pipeline.unet.modules()]
        levels = [logging.getLogger(name).level for name in ("diffusers", "transformers")]
        return layers, levels, pipeline.scheduler.num_inference_steps

    embeds, before = pipeline.encode_prompt(PROMPTS, "cpu", 1, True), state()

    def serve(row):
        together.wait()
        positive, negative = (side[row : row + 1] for side in embeds)
        output = pipe(prompt_embeds=positive, negative_prompt_embeds=negative, **seeded(row))
        together.wait()
        return output, pipe.sealed

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(serve, range(3)))
    for row, (output, last) in enumerate(results):
        assert_authentic(home, output)
        assert (last, last[0].seed) == (output.sealed, row)
    assert (pipe.sealed, state()) == ([], before)


def test_it_stands_in_for_the_pipeline(home, pipeline):
    pipe = home.wrap(home.wrap(pipeline))
    assert pipe.to("cpu") is pipe
    assert (pipe.unet, pipe.unwrapped) == (pipeline.unet, pipeline)
    assert pipe.from_pipe(pipeline).unwrapped.unet is pipeline.unet
    with pytest.raises(TypeError, match="holds a key"):
        copy.deepcopy(pipe)
    assert inspect.signature(pipe) == inspect.signature(pipeline.__call__)


@pytest.mark.parametrize(
    "derive",
    [
        diffusers.AutoPipelineForText2Image.from_pipe,
        diffusers.StableDiffusionImg2ImgPipeline.from_pipe,
        lambda pipe: diffusers.StableDiffusionPipeline(**pipe.components),
    ],
)
def test_no_unmarking_pipeline_is_built_from_a_wrapped_one(home, pipeline, derive):
    with pytest.raises(RequestError, match=r"pipe\.unwrapped"):
        derive(home.wrap(pipeline))


def test_other_pipelines_are_refused(home, pipeline):
    refusals = {
        "this is a FluxPipeline": tiny.build("flux"),
        "this is a StableDiffusionXLPipeline": tiny.build("sdxl"),
        "works on no latents": diffusers.DDIMPipeline(pipeline.unet, pipeline.scheduler),
        "is no pipeline": print,
    }
    for message, other in refusals.items():
        with pytest.raises(RequestError, match=message):
            home.wrap(other)


@pytest.mark.parametrize("by", ["its argument", "the wrapped pipeline"])
def test_a_callback_can_cancel(home, pipeline, by):
    steps, pipe = [], home.wrap(pipeline)

    def cancel(running, step, _, tensors):
        steps.append((step, pipe.num_timesteps))
        (running if by == "its argument" else pipe)._interrupt = True
        return tensors

    with pytest.raises(ItemError, match="interrupted"):
        pipe(PROMPT, num_inference_steps=6, callback_on_step_end=cancel)
    assert steps == [(0, 6)]


def test_the_callers_autocast_does_not_reach_the_self_check(home, sealed):
    generator = home.keys.load_active().stack.generator
    expected = generator.encode([sealed[0].image])
    with torch.autocast("cpu"):
        assert np.array_equal(generator.encode([sealed[0].image]), expected)


def test_a_blacked_out_image_raises(home, pipeline, monkeypatch):
    monkeypatch.setattr(pipeline, "run_safety_checker", lambda image, *_: (0 * image, [True]))
    with pytest.raises(ItemError, match="blacked out"):
        home.wrap(pipeline)(PROMPT, num_inference_steps=4)
