"""Devices, precision and memory. Those marked `gpu` are skipped without one."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import sealmark
from sealmark.core.errors import ModelError
from sealmark.core.io.sizes import Size
from sealmark.core.keys import Key, seed_noise
from sealmark.core.sealing.sealed import Origin
from sealmark.core.sealing.steps import Request, seal
from sealmark.plugins.lib.weights import memory, runtime
from sealmark.plugins.schemes.seal import screening
from sealmark.plugins.schemes.seal.tapes import Tape

PROMPT = "a red dress on grass"
GPU = runtime.pick_device(None).type
needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(GPU == "cpu", reason="needs a GPU")]


@pytest.mark.parametrize(
    ("device", "dtype"),
    [
        ("cpu", "bfloat16"),
        ("cpu", "float16"),
        *(pytest.param(GPU, dtype, marks=needs_gpu) for dtype in (None, "float32", "bfloat16")),
    ],
)
def test_an_image_verifies_whatever_it_was_sealed_in(home, sealed, device, dtype):
    other, cpu = (
        sealmark.load(home.path, device=device, dtype=dtype),
        sealmark.load(home.path, device="cpu"),
    )
    made = other.generate(PROMPT, seed=1, steps=4)
    assert cpu.verify(made.png).seal_id == made.seal_id
    assert [
        reader.verify(image.png).verdict for reader, image in ((cpu, made), (other, sealed[0]))
    ] == ["authentic"] * 2
    weights = other.keys.load_active().stack.generator.weights
    assert weights.vae.dtype == torch.float32
    assert dtype is None or weights.pipeline.unet.dtype == getattr(torch, dtype)


@pytest.mark.parametrize("device", ["cpu", pytest.param(GPU, marks=needs_gpu)])
@pytest.mark.parametrize(("size", "offsets"), [(48, 1024), (500, 1024), (48, 2)])
def test_every_way_of_scoring_a_tape_gives_the_dot_products(device, size, offsets):
    tape, units = Tape(Key(bytes(32)), size, offsets), seed_noise(0, 1, 3, size)
    expected = units @ np.transpose([tape.beacon(word) for word in range(offsets)])
    assert tape.scores(units) == pytest.approx(expected, abs=1e-3)
    assert screening.on_device(device, tape, units) == pytest.approx(expected.max(axis=1), abs=1e-3)


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes"),
        RuntimeError("Invalid buffer size: 18.00 GB"),
        MemoryError(),
    ],
)
def test_a_batch_is_halved_until_it_fits_and_stays_so(home, sealed, monkeypatch, error):
    generator, sizes, room = home.keys.load_active().stack.generator, [], [1]
    images, vae = [one.image for one in sealed], generator.weights.vae
    expected, encode = generator.encode(images), vae.encode

    def cramped(pixels):
        sizes.append(len(pixels))
        if len(pixels) > room[0]:
            raise error
        return encode(pixels)

    monkeypatch.setattr(vae, "encode", cramped)
    monkeypatch.setattr(generator, "limits", memory.Limits())
    assert generator.encode(images) == pytest.approx(expected, abs=1e-4)
    generator.encode(images[:2])
    assert sizes == [4, 2, 1, 1, 1, 1, 1, 1]
    room[0] = 0
    with pytest.raises(ModelError, match="out of memory on a single image"):
        generator.encode(images)


@pytest.mark.parametrize(
    ("gigabytes", "side", "batch"), [(80, 512, 32), (24, 1024, 3), (4, 1024, 1)]
)
def test_batches_are_sized_to_the_memory_beside_the_weights(monkeypatch, gigabytes, side, batch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (0, gigabytes * 10**9))
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 3 * 10**9)
    assert memory.Limits().batch_size(SimpleNamespace(type="cuda"), Size(side, side)) == batch


def test_generates_own_settings(cli, home):
    def made(*options):
        run = cli("generate", PROMPT, "--seed", 1, "--json", "--steps", 6, *options, home=home)
        assert run.status == 0, run.err
        return run.json[0]

    lines = [made(), made("--guidance", 3), made("--negative-prompt", "blue", "--device", "cpu")]
    assert len({line["seal_id"] for line in lines}) == 3
    assert cli("verify", *(line["path"] for line in lines), "--dtype", "float32").status == 0
    plain = [
        home.generate(PROMPT, seed=1, steps=2, watermark=False, **o).png
        for o in ({}, {"guidance": 3}, {"negative_prompt": "red"})
    ]
    assert len(set(plain)) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--steps", 0), "use from 1 to 999"),
        (("--guidance", "nan"), "out of range"),
        (("--guidance", 1, "--negative-prompt", "blue"), "does nothing"),
        (("--dtype", "int8"), "bfloat16"),
        (("--device", "tpu"), "device 'tpu' is not available"),
    ],
)
def test_refusals(cli, home, options, message):
    run = cli("generate", PROMPT, *options, home=home)
    assert run.status == 2
    assert message in run.err


def test_a_draft_is_short_only_where_that_halves_its_cost(home):
    generator = home.keys.load_active().stack.generator
    assert [generator.steps_for_draft(steps) for steps in (4, 20, 24, 50)] == [4, 20, 12, 12]


def test_off_cuda_the_vae_gets_batches_by_their_pixels(home, monkeypatch):
    generator, sizes = home.keys.load_active().stack.generator, []
    monkeypatch.setattr(
        generator, "_decoded", lambda latents: sizes.append(len(latents)) or latents[:, :3]
    )
    for cells in (32, 128, 256):
        generator.decode(np.zeros((8, 4, cells, cells), np.float32))
    assert sizes == [8, *[2] * 4, *[1] * 8]


@pytest.mark.parametrize(("gigabytes", "how"), [(80, None), (32, "models"), (24, "layers")])
def test_networks_of_fluxs_size_take_turns_where_they_must(monkeypatch, gigabytes, how):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (gigabytes * 2**30, 0))
    assert (
        memory.offloading(SimpleNamespace(type="cuda"), [24 * 10**9, 10 * 10**9], Size(1024, 1024))
        == how
    )


def test_an_offloaded_model_seals_and_one_that_only_denoises_drops_its_text_encoder(
    home, monkeypatch
):
    key = home.keys.load_active()
    usual, noise = key.stack.generator, seed_noise(0, 1, 1, 4, 32, 32)
    monkeypatch.setattr(memory, "offloading", lambda *_: "models")
    options = {name: value for name, value in key.stack.profile.generator.items() if name != "name"}
    generator = type(usual)(**options)
    assert generator.denoise(noise, 300)[1] == pytest.approx(usual.denoise(noise, 300)[1], abs=1e-4)
    assert generator.weights.for_denoising()[0].text_encoder is None
    offloaded = replace(key, stack=replace(key.stack, generator=generator))
    (made,) = seal(offloaded, [Request(PROMPT, 1, Size(128, 128))], Origin())
    assert hasattr(generator.weights.pipeline.unet, "_hf_hook")
    assert home.verify(made.png).verdict == "authentic"
