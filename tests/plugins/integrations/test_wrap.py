import copy
import inspect
import logging

import accelerate
import diffusers
import lora
import numpy as np
import pytest
import tiny
import torch

from sealmark.core.errors import ItemError, RequestError
from sealmark.core.profiles.stack import StackBuilder
from sealmark.core.sealing import steps as sealing
from sealmark.plugins.lib.pipelines.weights import Weights
from sealmark.plugins.lib.weights import runtime

PROMPT = "a red dress on grass"
QUICK = {"num_inference_steps": 10, "guidance_scale": 5}


@pytest.fixture
def pipeline():
    return tiny.miniature()


@pytest.fixture(scope="module")
def inverting(make_home):
    """A home with no reader, whose self-check runs the denoiser."""
    return make_home(settings=["inverter.name=one-call"])


@pytest.fixture(scope="module")
def adapter(plain, sealed, tmp_path_factory):
    return lora.train(plain, [one.prompt for one in sealed], tmp_path_factory.mktemp("lora"), 15)


def seeded(*seeds):
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    return {"generator": generators if len(seeds) > 1 else generators[0], **QUICK}


def verdicts(home, images):
    return [(d.verdict, d.seal_id) for d in home.verify_many(images)]


def as_sealed(pipe):
    return [("authentic", one.seal_id) for one in pipe.sealed]


def state(pipeline):
    networks = pipeline.unet, pipeline.vae, pipeline.text_encoder
    return (
        [tensor.clone() for network in networks for tensor in network.state_dict().values()],
        [
            (
                len(m._forward_hooks),
                vars(m).get("_disable_adapters"),
                list(vars(m).get("merged_adapters", ())),
            )
            for network in networks
            for m in network.modules()
        ],
        (pipeline.scheduler, dict(pipeline._progress_bar_config), type(pipeline)),
    )


def test_two_added_lines(home, pipeline, monkeypatch, caplog):
    pipe, steps = home.wrap(pipeline), []
    with monkeypatch.context() as patch:
        for part in ("pipeline", "vae"):  # the home's own copy is never asked for
            patch.setattr(Weights, part, property(lambda _: pytest.fail("loaded again")))
        output = pipe(
            [PROMPT, "a blue bag on gravel"],
            128,
            160,
            negative_prompt=["yellow", "white"],
            num_images_per_prompt=2,
            callback_on_step_end=lambda _, step, __, tensors: steps.append(step) or tensors,
            **seeded(0),
        )
    assert type(output).__name__ == "StableDiffusionPipelineOutput"
    assert [image.size for image in output.images] == [(160, 128)] * 4
    assert verdicts(home, output.images) == as_sealed(pipe)
    assert [one.prompt for one in pipe.sealed] == [PROMPT] * 2 + ["a blue bag on gravel"] * 2
    assert steps == [*range(10)] * max(one.attempts for one in pipe.sealed)  # no drafts
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_generators_repeat_and_whatever_changes_a_picture_changes_its_nonce(home, pipeline):
    pipe = home.wrap(pipeline)

    def seal_id(*seeds, **options):
        pipe([PROMPT] * len(seeds), **seeded(*seeds) | options)
        return pipe.sealed[-1].seal_id

    first = seal_id(1)
    assert seal_id(2, 1) == first
    others = [seal_id(1, guidance_scale=4), seal_id(1, callback_on_step_end=lambda *a: a[-1])]
    pipe.scheduler = diffusers.EulerDiscreteScheduler.from_config(pipe.scheduler.config)
    assert len({first, *others, seal_id(1)}) == 4


@pytest.mark.parametrize("kind", ["np", "pt", "latent"])
def test_embeddings_output_types_and_a_retry_of_one_row(home, pipeline, monkeypatch, kind):
    check, sizes = sealing.self_check, []

    def fail_the_second_once(key, made):
        sizes.append(len(made))
        return [check(key, made)[0], "was told to"][: len(made)]

    monkeypatch.setattr(sealing, "self_check", fail_the_second_once)
    embeds = pipeline.encode_prompt([PROMPT, "a blue bag on gravel"], "cpu", 1, False)[0]
    pipe = home.wrap(pipeline)
    images, flags = pipe(prompt_embeds=embeds, output_type=kind, return_dict=False, **seeded(3))
    assert (sizes, flags, [one.attempts for one in pipe.sealed]) == ([2, 1], None, [1, 2])
    if kind == "latent":
        pictures = home.keys.load_active().stack.generator.decode(runtime.to_array(images))
    else:
        rows = images if kind == "np" else images.permute(0, 2, 3, 1).numpy()
        pictures = pipeline.numpy_to_pil(rows)
    assert verdicts(home, pictures) == as_sealed(pipe)
    assert home.keys.load_active().stack.embedder.describe(pictures[1:])[0].endswith("gravel")


@pytest.mark.parametrize("name", ["EulerDiscrete", "DPMSolverMultistep", "UniPCMultistep"])
def test_other_schedulers(home, pipeline, name):
    pipeline.scheduler = getattr(diffusers, f"{name}Scheduler").from_config(
        pipeline.scheduler.config
    )
    pipe = home.wrap(pipeline)
    assert verdicts(home, pipe(PROMPT, **seeded(4)).images) == as_sealed(pipe)


@pytest.mark.parametrize("offload", ["model", "sequential"])
def test_cpu_offload(inverting, pipeline, offload, caplog):
    home = inverting
    if offload == "model":
        pipeline.enable_model_cpu_offload(device="cpu")
    else:  # the pipeline's own method needs a GPU; this is what it does to each network
        accelerate.cpu_offload(pipeline.unet, "cpu")
    pipe = home.wrap(pipeline)
    assert verdicts(home, pipe(PROMPT, **seeded(5)).images) == as_sealed(pipe)
    assert "not the key's model" not in caplog.text


def test_bfloat16(inverting, caplog):
    home = inverting
    pipe = home.wrap(tiny.miniature(torch.bfloat16))
    for network in (pipe.unet, pipe.vae):  # ten times faster on a CPU
        network.to(memory_format=torch.channels_last)
    assert verdicts(
        home, pipe(PROMPT, **seeded(6) | {"num_inference_steps": 5}).images
    ) == as_sealed(pipe)
    assert "not the key's model" not in caplog.text


@pytest.mark.parametrize("how", ["loaded", "fused", "fused and unloaded"])
def test_with_a_lora_the_self_check_sees_the_base_model(inverting, pipeline, adapter, how, caplog):
    home = inverting
    pipe = home.wrap(pipeline)
    pipe.load_lora_weights(adapter)
    assert any("to_q.lora_B" in name for name in pipe.unet.state_dict())
    if "fused" in how:
        pipe.fuse_lora(lora_scale=0.8)
    if "unloaded" in how:
        pipe.unload_lora_weights()
    tensors, *rest = state(pipeline)
    assert verdicts(home, pipe(PROMPT, **seeded(7)).images) == as_sealed(pipe)
    assert all(map(torch.equal, tensors, state(pipeline)[0]))
    assert rest == [*state(pipeline)[1:]]
    assert ("not the key's model" in caplog.text) == ("unloaded" in how)

    latents, base = np.ones((1, 4, 32, 32), np.float32), home.keys.load_active().stack.generator
    expected = base._predict(latents, time=300)
    assert pipe._shared._last[1]._predict(latents, time=300) == pytest.approx(expected, abs=1e-3)
    with torch.no_grad():
        adapted = pipeline.unet(torch.tensor(latents), 300, base.weights.empty_prompt[0]).sample
    assert abs(adapted.numpy() - expected).mean() > 0.01


def test_it_stands_in_for_the_pipeline(home, pipeline):
    pipe = home.wrap(home.wrap(pipeline))
    assert pipe.to("cpu") is pipe
    assert pipe.unet is pipeline.unet
    assert diffusers.AutoPipelineForImage2Image.from_pipe(pipe).unet is pipeline.unet
    assert inspect.signature(pipe) == inspect.signature(pipeline.__call__)


@pytest.mark.parametrize(
    ("scheduler", "options", "message"),
    [
        ("DDIM", {"latents": torch.zeros(1, 4, 32, 32)}, "`latents` would replace"),
        ("DDIM", {"image": np.zeros((128, 128, 3))}, "image-to-image"),
        ("DDIM", {"width": 192, "height": 128}, 'add "192x128" to generator.sizes'),
        ("DDIM", {"generator": [torch.Generator()] * 2}, "2 generators for 1 images"),
        ("DDIM", {"denoising_end": 0.8}, "unfinished"),
        ("DDIM", {"eta": 0.5}, "DDIMScheduler adds fresh noise"),
        ("DDPM", {}, "adds fresh noise"),
        ("EulerAncestralDiscrete", {}, "adds fresh noise"),
        ("LCM", {}, "adds fresh noise"),
        ("DPMSolverMultistep", {}, "adds fresh noise"),
    ],
)
def test_what_cannot_be_marked_raises(home, pipeline, scheduler, options, message):
    kind, config = getattr(diffusers, f"{scheduler}Scheduler"), pipeline.scheduler.config
    pipeline.scheduler = kind.from_config(config, algorithm_type="sde-dpmsolver++")
    with pytest.raises(RequestError, match=message):
        home.wrap(pipeline)(PROMPT, **QUICK | options)


def test_other_pipelines_are_refused(home, pipeline):
    refusals = {
        "starts from an image": diffusers.StableDiffusionImg2ImgPipeline(**pipeline.components),
        "this is a FluxPipeline": tiny.build("flux"),
        "takes no initial noise": diffusers.DDIMPipeline(pipeline.unet, pipeline.scheduler),
        "is no pipeline": print,
    }
    for message, other in refusals.items():
        with pytest.raises(RequestError, match=message):
            home.wrap(other)


def test_a_callback_can_cancel(home, pipeline):
    steps = []

    def cancel(running, step, _, tensors):
        running._interrupt = not steps.append(step)
        return tensors

    with pytest.raises(ItemError, match="interrupted"):
        home.wrap(pipeline)(PROMPT, num_inference_steps=3, callback_on_step_end=cancel)
    assert steps == [0]


def test_the_callers_autocast_does_not_reach_the_self_check(home, sealed):
    generator = home.keys.load_active().stack.generator
    expected = generator.encode([sealed[0].image])
    with torch.autocast("cpu"):
        assert np.array_equal(generator.encode([sealed[0].image]), expected)


@pytest.mark.parametrize("which", ["home", "inverting"])
def test_a_changed_text_encoder_matters_only_without_a_reader(which, request, pipeline, caplog):
    home = request.getfixturevalue(which)
    next(pipeline.text_encoder.parameters()).data *= 1.1
    pipe = home.wrap(pipeline)
    assert verdicts(home, pipe(PROMPT, **seeded(8)).images) == as_sealed(pipe)
    assert ("not the key's model" in caplog.text) == (which == "inverting")


def test_a_blacked_out_image_raises(home, pipeline, monkeypatch):
    monkeypatch.setattr(pipeline, "run_safety_checker", lambda image, *_: (0 * image, [True]))
    with pytest.raises(ItemError, match="blacked out"):
        home.wrap(pipeline)(PROMPT, num_inference_steps=2)


def test_a_borrowed_generator_is_not_kept(home):
    builder, own = StackBuilder(home.builder.catalog), home.keys.load_active().stack
    borrowed = copy.copy(own.generator)
    stack = builder.assemble(own.profile, borrowed)
    assert (stack.generator, stack.embedder) == (borrowed, own.embedder)
    assert stack.inverters[1].plugin is not own.inverters[1].plugin
    assert builder.assemble(own.profile).inverters[1].plugin is own.inverters[1].plugin
