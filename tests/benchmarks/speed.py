"""The schemes' speed, as ratios from one run: speed.py FOLDER [SECTION]...

It prints tables as Markdown. Models are loaded before anything is timed.
"""

import cProfile
import pstats
import sys
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import full_size
import numpy as np
import torch
from corpus import PROMPTS, photo_crops, seconds, table
from PIL.Image import Image

from sealmark.core.batches import batched
from sealmark.core.discovery import load_plugins
from sealmark.core.io.images import read_image
from sealmark.core.keys import Key, seed_noise
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.profiles.stack import StackBuilder
from sealmark.core.sealing.sealed import Origin, Sealed
from sealmark.core.sealing.steps import Request, generate_plain, seal
from sealmark.core.verdict import Effort
from sealmark.core.verifying.steps import examine
from sealmark.plugins.lib.weights.runtime import pick_device

FOLDER = Path(sys.argv[1]).absolute()
BUILDER = StackBuilder(load_plugins())


@cache
def load_key(model: str, scheme: str | None = None, *settings: str) -> LoadedKey:
    profile = compose(BUILDER, model, scheme, settings=settings)
    return LoadedKey.of(Key.random(), BUILDER.assemble(profile))


def requests(one: LoadedKey, count: int) -> list[Request]:
    generator = one.stack.generator
    prompts = PROMPTS[:: len(PROMPTS) // count] if generator.prompted else [""] * count
    return [
        Request(prompt, 600_000 + i, generator.sizes[0]) for i, prompt in enumerate(prompts[:count])
    ]


@cache
def sealed(model: str, count: int = 8) -> list[Sealed]:
    return [
        s
        for s in seal(load_key(model), requests(load_key(model), count), Origin())
        if isinstance(s, Sealed)
    ]


def verify(
    keys: Sequence[LoadedKey], images: Sequence[bytes | Image], effort: str = "normal"
) -> list[bool]:
    outcomes = examine(keys, [read_image(image) for image in images], effort=Effort(effort))
    return [outcome.decision.ok for outcome in outcomes]


def floor(one: LoadedKey, images: Sequence[Image]) -> None:
    """The bare model calls: the first inverter's first stage, and one embedding."""
    inverter = one.stack.inverters[0].plugin
    inverter.estimate(inverter.encode(images), 0)
    one.stack.embedder.embed(images)


def verifying_row(name: str, ours: float, bare: float, theirs: float) -> list[str]:
    times = (f"{value:.3g} s" for value in (ours, bare, theirs))
    return [name, *times, f"{ours / bare:.2f}", f"{theirs / ours:.1f}"]


VERIFYING = ["Model", "Default scheme", "Floor", "`seal`", "Over the floor", "Times faster"]
SEALING = ["Model", "Plain", "Sealed", "Ratio"]


def verifying() -> None:
    """`seal` is timed at `quick`: that is all that it does for an image that it finds."""
    rows = []
    for model, repeats in (("mini", 5), ("cifar10", 1)):
        ours, made = load_key(model), sealed(model)
        files, images = [one.png for one in made], [one.image for one in made]
        verify([load_key(model, "seal", "inverter.steps=1")], files, "quick")
        assert all(verify([ours], files))
        fast = seconds(partial(verify, [ours], files), partial(floor, ours, images), repeats=5)
        slow = seconds(partial(verify, [load_key(model, "seal")], files, "quick"), repeats=repeats)
        rows.append(verifying_row(f"`{model}`", *(value / len(made) for value in (*fast, *slow))))
    table(VERIFYING, rows)


def unmarked() -> None:
    ours, images = load_key("cifar10"), photo_crops(4, 32, np.random.default_rng(0))
    twenty = [LoadedKey.of(Key.random(), ours.stack) for _ in range(20)]
    verify(twenty, images[:1], "quick")
    one, many = seconds(partial(verify, twenty[:1], images), partial(verify, twenty, images))
    (theirs,) = seconds(partial(verify, [load_key("cifar10", "seal")], images[:1]), repeats=1)
    cells = f"{one / 4:.2f} s", f"{theirs:.1f} s", f"{many / 4:.2f} s", f"{many / one:.2f}"
    table(["Model", "One key", "`seal`", "Twenty keys", "Twenty over one"], [["`cifar10`", *cells]])


def sealing() -> None:
    """At 20 steps, over all the prompts, so that retries weigh what they usually do."""
    one, made = load_key("mini"), []
    asked = requests(one, len(PROMPTS))
    seal(one, asked[:1], Origin())

    def both(batch: Sequence[Request]) -> list[float]:
        plain = partial(generate_plain, one.stack, batch)
        return seconds(plain, lambda: made.extend(seal(one, batch, Origin())), repeats=1)

    plain, ours = np.sum([both(batch) for batch in batched(asked)], axis=0) / len(asked)
    table(SEALING, [["`mini`", f"{plain:.2f} s", f"{ours:.2f} s", f"{ours / plain:.2f}"]])
    plain, ours = np.sum([both([request]) for request in asked[::2]], axis=0) / len(asked[::2])
    table(
        SEALING,
        [["`mini`, one at a time", f"{plain:.2f} s", f"{ours:.2f} s", f"{ours / plain:.2f}"]],
    )
    print(f"{len(made)} images took {sum(getattr(m, 'attempts', 4) for m in made)} attempts.")


def full() -> None:
    key, clock, made = full_size.load_key(BUILDER, FOLDER), full_size.Clock(), []
    asked = requests(key, 1)
    key.stack.embed(photo_crops(1, 512, np.random.default_rng(0)))  # loads the models
    key.stack.generator.weights.pipeline  # noqa: B018
    with clock.replaying() if pick_device(None).type == "cpu" else torch.no_grad():
        works = (
            partial(generate_plain, key.stack, asked),
            lambda: made.extend(seal(key, asked, Origin())),
        )
        plain, ours = seconds(*works, repeats=1, clock=clock)
    assert (made[0].attempts, made[0].verdict) == (1, "authentic")
    table(SEALING, [["SD 2.1's size", f"{plain:.0f} s", f"{ours:.0f} s", f"{ours / plain:.2f}"]])


def noise() -> None:
    """For a vector of 768 values, and a new nonce each time."""
    vector, rows, tokens = np.full(768, 768**-0.5, np.float32), [], iter(range(10**6))
    shapes = (4, 32, 32), (4, 64, 64), (4, 128, 128), (16, 128, 128)
    for scheme in ("seal-beacon", "seal"):
        one = load_key("mini", scheme, "embedder.captions=2", "calibration.region=1")

        def build(shape: tuple[int, ...], one: LoadedKey = one) -> None:
            own, token = seed_noise(0, 1, *shape), b"%d" % next(tokens)
            one.stack.sampler.draft_noise(one.sampler_key, own, token)
            one.stack.sampler.sample(one.sampler_key, own, token, partial(one.symbols, vector))

        times = (seconds(partial(build, shape), repeats=9)[0] for shape in shapes)
        rows.append([f"`{scheme}`", *(f"{1000 * value:.0f} ms" for value in times)])
    table(["Scheme", *("x".join(map(str, shape)) for shape in shapes)], rows)


def profile() -> None:
    """Where verifying clean images on `mini` spends its time."""
    files, profiler = [one.png for one in sealed("mini")], cProfile.Profile()
    for _ in range(5):
        profiler.runcall(verify, [load_key("mini")], files)
    profiler.dump_stats(FOLDER / "verify.prof")
    total = (stats := pstats.Stats(profiler)).total_tt
    spent = {(Path(path).name, name): row[3] for (path, _, name), row in stats.stats.items()}
    steps = {
        "Reading the file": ("images.py", "read_image"),
        "The reader": ("inverters.py", "encode"),
        "Finding the mark": ("detector.py", "find"),
        "Captioning and embedding": ("stack.py", "embed"),
        "Judging content and region": ("detector.py", "judge"),
    }
    table(["Step", "Share"], [[name, f"{spent[step] / total:.0%}"] for name, step in steps.items()])


SECTIONS = {f.__name__: f for f in (noise, verifying, profile, unmarked, sealing, full)}

if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    print(f"On {pick_device(None)}, with {torch.get_num_threads()} threads.")
    for section in sys.argv[2:] or SECTIONS:
        print(f"\n## {section}", flush=True)
        SECTIONS[section]()
