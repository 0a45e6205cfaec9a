"""Images sealed in many ways, verified by a home that has only the base model.

compatibility.py FOLDER [SECTION]...
"""

import sys
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import diffusers
import numpy as np
import torch
from corpus import PROMPTS, table

from sealmark.core.batches import batched
from sealmark.core.discovery import load_plugins
from sealmark.core.errors import SelfCheckError
from sealmark.core.io.images import read_image
from sealmark.core.keys import Key
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.profiles.stack import StackBuilder
from sealmark.core.sealing.self_check import self_check
from sealmark.core.sealing.steps import Request, seal_once
from sealmark.core.verifying.steps import examine
from sealmark.registry.store import Store

sys.path.append(str(Path(__file__).parents[1] / "support"))
import as_flow
import lora
import tiny

FOLDER = Path(sys.argv[1]).absolute()
CATALOG = load_plugins()
ASKED = PROMPTS[::4]
HEAD = ["Sealed", "Images", "Attempts", "`authentic`"]


def new_store(name: str, model: str, *settings: str) -> Store:
    builder, store = StackBuilder(CATALOG), Store(FOLDER / f"home-{name}", CATALOG)
    if not store.exists:
        store.create(builder.assemble(compose(builder, model, settings=settings)))
    return store


def wrapped(
    name: str, store: Store, pipeline: Any, prompts: list[str] = ASKED, **options: Any
) -> list[object]:
    pipe, made = store.open().wrap(pipeline), []
    options = {
        "num_inference_steps": 20,
        "guidance_scale": 5,
        "width": 128,
        "height": 128,
    } | options
    for seed, prompt in enumerate(prompts):
        try:
            pipe(prompt, generator=torch.Generator().manual_seed(seed), **options)
        except SelfCheckError:
            continue
        made += pipe.sealed
    good = sum(decision.ok for decision in store.open().verify_many([one.png for one in made]))
    return [name, len(prompts), sum(one.attempts for one in made), good]


def ways() -> None:
    store, rows = new_store("mini", "mini"), []
    lessons = [
        "a red coat on grass",
        "a white bag on water",
        "a blue boot on bricks",
        "a yellow dress on gravel",
    ]
    plain = [one.image for one in store.open().generate_many(lessons, seed=1, watermark=False)]
    adapter = lora.train(plain, lessons, FOLDER / "lora", 60)

    def scheduler(name: str) -> Callable[[Any], None]:
        kind = getattr(diffusers, f"{name}Scheduler")
        return lambda p: setattr(p, "scheduler", kind.from_config(p.scheduler.config))

    changes = {
        "DDIM": scheduler("DDIM"),
        "Euler": scheduler("EulerDiscrete"),
        "DPM-Solver++": scheduler("DPMSolverMultistep"),
        "UniPC": scheduler("UniPCMultistep"),
        "With a trained LoRA": lambda p: p.load_lora_weights(adapter),
        "With it fused": lambda p: (p.load_lora_weights(adapter), p.fuse_lora()),
    }
    for name, change in changes.items():
        change(pipeline := tiny.miniature())
        rows.append(wrapped(name, store, pipeline))
    rows.append(wrapped("At 160x128", store, tiny.miniature(), width=160))
    pipeline = tiny.miniature(torch.bfloat16)
    for network in (pipeline.unet, pipeline.vae):
        network.to(memory_format=torch.channels_last)
    rows.append(wrapped("In bfloat16", store, pipeline, ASKED[::2]))
    table(HEAD, rows)


def flows() -> None:
    rows = []
    for family in ("sd3", "flux"):
        with as_flow.flow(family, FOLDER / family) as pipeline:
            store = new_store(family, str(FOLDER / family), *as_flow.settings())
            rows.append(wrapped(f"As a flow, in `{type(pipeline).__name__}`", store, pipeline))
    table(HEAD, rows)


def drafts() -> None:
    """First attempts at 50 steps."""
    builder, key, rows = StackBuilder(CATALOG), Key.random(), []
    for steps in (50, 12):
        settings = ["generator.steps=50", f"generator.draft_steps={steps}"]
        loaded_key = LoadedKey.of(
            key, builder.assemble(compose(builder, "mini", settings=settings))
        )
        size, faults, angles = loaded_key.stack.generator.sizes[0], [], []
        for batch in batched(enumerate(islice(cycle(PROMPTS), 88))):
            made = seal_once(loaded_key, [Request(prompt, seed, size) for seed, prompt in batch])
            faults += filter(None, self_check(loaded_key, made))
            angles += [
                o.decision.angle for o in examine([loaded_key], [read_image(m.png) for m in made])
            ]
        spread = f"{np.mean(angles):.1f} ± {np.std(angles) / len(angles) ** 0.5:.1f}"
        rows.append([steps, len(angles), len(faults), spread, f"{max(angles):.0f}"])
    table(["Draft steps", "Images", "Fail the self-check", "Mean angle", "Largest"], rows)


if __name__ == "__main__":
    for section in sys.argv[2:] or ("ways", "flows", "drafts"):
        {"ways": ways, "flows": flows, "drafts": drafts}[section]()
