"""Images sealed in many ways through `wrap`, on `mini`. Prints Markdown tables.

python tests/benchmarks/compatibility.py FOLDER [SECTION]...

Each cell counts first attempts that are `authentic`, and then those that are found.
"""

import sys
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest import mock

import diffusers
import numpy as np
import torch
from corpus import PROMPTS, table
from PIL import Image
from scipy import ndimage

from sealmark.core.discovery import load_plugins
from sealmark.core.home import Home
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.stack import StackBuilder
from sealmark.core.sealing import self_check
from sealmark.core.sealing.steps import Request, generate_plain, seal_once
from sealmark.plugins.commands.evaluate.quality import FEATURES, diversity, frechet_distance
from sealmark.plugins.embedders.vision import Dinov2
from sealmark.registry.store import Store

sys.path.append(str(Path(__file__).parents[1] / "support"))
import as_flow
import lora
import tiny
import ways

FOLDER = Path(sys.argv[1]).absolute()
ASKED = PROMPTS[::2][:20]
STEPS = 8, 20, 50
SQUARE = {"width": 128, "height": 128}
ODD_SIZES = (104, 128), (128, 104), (168, 120), (184, 184), (112, 208)


@cache
def new_home(
    name: str = "mini", model: str = "mini", scheme: str | None = None, *settings: str
) -> Home:
    builder, store = StackBuilder(load_plugins()), Store(FOLDER / f"home-{name}", load_plugins())
    if not store.exists:
        store.create(builder.assemble(compose(builder, model, scheme, settings=settings)))
    return store.open()


def miniature(scheduler: str = "DDIM", dtype: torch.dtype = torch.float32) -> Any:
    pipeline = ways.use(tiny.miniature(dtype), scheduler)
    for network in (pipeline.unet, pipeline.vae):
        network.to(memory_format=torch.channels_last)
    return pipeline


def run(
    pipe: Any, prompts: Sequence[str] = ASKED, seed: int = 0, **options: Any
) -> list[Image.Image]:
    """With the self-check passing everything, so that these are first attempts."""
    generators = ways.seeded(*range(seed, seed + len(prompts)))
    options = {"num_inference_steps": 20, "guidance_scale": 5, "generator": generators} | options
    with mock.patch.object(self_check, "self_check", ways.passing):
        return pipe(list(prompts), **options).images


def counts(home: Home, images: Sequence[Image.Image]) -> str:
    verdicts = [decision.verdict for decision in home.verify_many(images)]
    accused = sum(verdict in ("forged", "tampered") for verdict in verdicts)
    found = len(verdicts) - verdicts.count("unmarked")
    return f"{verdicts.count('authentic')}, {found}" + f" ({accused} accused)" * bool(accused)


def cell(pipeline: Any, home: Home | None = None, **options: Any) -> str:
    home = home or new_home()
    return counts(home, run(home.wrap(pipeline), **options))


def schedulers() -> None:
    """Fine detail is against the unwrapped pipeline's, with the same seeds, at 20 steps."""
    home, rows = new_home(), []
    ways_to_run = [(name, name, {}) for name in ways.SCHEDULERS]
    ways_to_run += [(f"DDIM, eta {eta}", "DDIM", {"eta": eta}) for eta in (0.3, 1.0)]
    for title, name, options in ways_to_run:
        pipeline = miniature(name)
        made = {n: run(home.wrap(pipeline), num_inference_steps=n, **options) for n in STEPS}
        detail = fine_detail(made[20]) / fine_detail(run(pipeline, **options))
        rows.append([title, *(counts(home, images) for images in made.values()), f"{detail:.2f}"])
    table(["Scheduler", *(f"{n} steps" for n in STEPS), "Fine detail"], rows)


def variations(pipeline: Any, home: Home, **size: int) -> dict[str, str]:
    sources = run(miniature(), seed=500)
    redraw, paint = (ways.as_kind(pipeline, kind) for kind in ("Image2Image", "Inpainting"))
    half = ways.mask((128, 128), (18, 18, 109, 108))
    own = partial(cell, home=home)
    cells = {
        f"Image-to-image at {s}": own(redraw, image=sources, strength=s, **size)
        for s in (0.2, 0.5, 0.8)
    }
    masks, config = [half] * len(ASKED), dict(getattr(pipeline, "transformer", pipeline).config)
    if is_sd3 := isinstance(paint, diffusers.StableDiffusion3InpaintPipeline):
        paint.transformer.register_to_config(in_channels=16)  # it refuses any other number
    cells["Inpainting half"] = own(paint, image=sources, mask_image=masks, strength=1.0, **SQUARE)
    if is_sd3:
        paint.transformer.register_to_config(in_channels=config["in_channels"])
    cells |= {f"{n} steps": own(pipeline, num_inference_steps=n, **size) for n in STEPS}
    usual = pipeline.scheduler
    if "timestep_spacing" in usual.config:  # or one step would start from no noise at all
        pipeline.scheduler = type(usual).from_config(usual.config, timestep_spacing="trailing")
    cells |= {f"{n} steps": own(pipeline, num_inference_steps=n, **size) for n in (4, 3, 2, 1)}
    pipeline.scheduler = usual
    return cells | {f"{w}x{h}": own(pipeline, width=w, height=h) for w, h in ODD_SIZES}


def kinds() -> None:
    columns = {"Stable Diffusion": variations(miniature(), new_home())}
    for family in ("sd3", "flux"):
        with as_flow.flow(family, FOLDER / family) as pipeline:
            home = new_home(family, str(FOLDER / family), None, *as_flow.settings())
            columns[family] = own = variations(pipeline, home, **SQUARE)
            config = pipeline.scheduler.config
            others = {
                "Stochastic flow": diffusers.FlowMatchEulerDiscreteScheduler.from_config(
                    config, stochastic_sampling=True
                )
            }
            others["Flow LCM"] = diffusers.FlowMatchLCMScheduler.from_config(config)
            if family == "sd3":  # Flux gives its own sigmas, which Heun does not take
                others["Flow Heun"] = diffusers.FlowMatchHeunDiscreteScheduler.from_config(config)
            for name, pipeline.scheduler in others.items():
                own[name] = cell(pipeline, home, **SQUARE)
    names = dict.fromkeys(name for own in columns.values() for name in own)
    table(["", *columns], [[n, *(own.get(n, "") for own in columns.values())] for n in names])


def changed_weights() -> None:
    lessons = ["a red coat on grass", "a white bag on water", "a blue boot on bricks"]
    adapted = miniature()
    adapted.load_lora_weights(lora.train(run(miniature(), lessons), lessons, FOLDER / "lora", 60))
    rows = [["A trained LoRA", cell(adapted)], ["bfloat16", cell(miniature(dtype=torch.bfloat16))]]
    table(["Weights", "20 steps"], rows)


def fine_detail(images: Sequence[Image.Image]) -> float:
    greys = np.float32([image.convert("L") for image in images])
    return float(np.std(greys - ndimage.gaussian_filter(greys, (0, 1.5, 1.5)), axis=(1, 2)).mean())


def composition() -> None:
    """At an eighth of the size: from wrapped to unwrapped, over from one seed to another."""

    def distance(one: Sequence[Image.Image], other: Sequence[Image.Image]) -> float:
        a, b = (np.float32([image.reduce(8) for image in side]) for side in (one, other))
        return float(np.sqrt(np.mean((a - b) ** 2, axis=(1, 2, 3))).mean())

    rows = []
    for name in ("DDIM", "DPM++ 2M", "Euler a"):
        pipeline = miniature(name)
        plain, other = run(pipeline, PROMPTS), run(pipeline, PROMPTS, seed=100)
        wrapped = (run(new_home(key).wrap(pipeline), PROMPTS) for key in ("mini", "second"))
        rows.append(
            [name, *(f"{distance(w, plain) / distance(other, plain):.2f}" for w in wrapped)]
        )
    table(["Scheduler", "One key", "Another"], rows)


def quality() -> None:
    """`evaluate`'s measures, from a second set of unmarked pictures with other seeds."""
    embedder, rows, sheet = Dinov2(FEATURES), [], Image.new("RGB", (1280, 896))

    def report(model: str, sets: dict[str, tuple[list, list]], reference: list) -> None:
        far = embedder.embed(reference)
        for name, (images, alike) in sets.items():
            distance = frechet_distance(embedder.embed(images), far)
            spread = diversity(embedder.embed(alike))
            rows.append(
                [
                    f"`{model}`",
                    name,
                    f"{distance:.3f}",
                    f"{spread:.1f}",
                    f"{fine_detail(images):.2f}",
                ]
            )
            for column, image in enumerate(images[:10]):
                sheet.paste(image.resize((128, 128)), (128 * column, 128 * (len(rows) - 1)))

    prompts, euler = PROMPTS * 3, miniature("Euler")
    pipes = {
        "Euler": euler,
        "Euler a": miniature("Euler a"),
        "Euler, sealed": new_home().wrap(euler),
    }
    sets = {name: (run(pipe, prompts), run(pipe, prompts[:1] * 32)) for name, pipe in pipes.items()}
    report("mini", sets, run(euler, prompts, seed=1000))

    settings = "sampler.words=2", "inverter.timesteps=[10,40]"
    settings += "calibration.accept=50", "calibration.reject=93"
    homes = {
        f"DDIM, sealed, detail {d}": new_home(
            f"cifar10-{d}", "cifar10", "seal-inline", f"sampler.detail={d}", *settings
        )
        for d in (0.3, 0.01)
    }
    key = next(iter(homes.values())).keys.load_active()
    asked = [Request("", seed, key.stack.generator.sizes[0]) for seed in range(96)]
    plain, reference = (
        [one.image for one in generate_plain(key.stack, r)] for r in (asked[:48], asked[48:])
    )
    ddim = key.stack.generator._parts[1]
    with mock.patch.object(ddim, "step", partial(ddim.step, eta=1.0)):
        ancestral = [one.image for one in generate_plain(key.stack, asked[:48])]
    made = {"DDIM": plain, "DDIM, eta 1": ancestral}
    for name, home in homes.items():
        made[name] = [one.image for one in seal_once(home.keys.load_active(), asked[:48])]
        print(f"`cifar10`, {name}, of 24: {counts(home, made[name][:24])}")
    report("cifar10", {name: (images, images) for name, images in made.items()}, reference)
    table(["Model", "Sampler", "Distance", "Diversity", "Fine detail"], rows)
    sheet.save(FOLDER / "quality.png")


SECTIONS = {f.__name__: f for f in (schedulers, kinds, changed_weights, composition, quality)}

if __name__ == "__main__":
    for section in sys.argv[2:] or SECTIONS:
        print(f"\n## {section}", flush=True)
        SECTIONS[section]()
