"""The SEAL paper's experiments, on `mini`: paper.py FOLDER [SECTION]...

It prints tables as Markdown and draws its pictures in FOLDER. `embedders` compares the encoder in
FOLDER/encoder too, if `sealmark finetune` has put one there.
"""

import io
import math
import sys
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations, cycle, islice
from pathlib import Path

import numpy as np
from corpus import PROMPTS, table
from lemma import detection_probability
from PIL import Image
from scipy.special import chndtr

from sealmark.core.attacks import Scene, Victim
from sealmark.core.batches import batched
from sealmark.core.discovery import load_plugins
from sealmark.core.keys import Key, seed_noise
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.profiles.stack import StackBuilder
from sealmark.core.roles import Meaning, View
from sealmark.core.testing.collisions import collision_rates
from sealmark.plugins.attacks.paste import Cat
from sealmark.plugins.commands.evaluate.charts import panels, render
from sealmark.plugins.commands.evaluate.series import Item, LocalWorkers, Series
from sealmark.plugins.hashers.simhash import SimHash
from sealmark.plugins.lib.forgery import reuse_noise, unrelated_prompt
from sealmark.plugins.lib.statistics import auc
from sealmark.plugins.schemes.seal.patches import patch_layout

FOLDER = Path(sys.argv[1])
COUNT, SEED, SHAPE, FPR = 88, 900_000, (4, 32, 32), 1e-6
ROOT = Key(bytes(range(32))).derive("paper")
BUILDER = StackBuilder(load_plugins())
ASKED = list(islice(cycle(PROMPTS), COUNT))
OTHERS = [unrelated_prompt(p, PROMPTS, np.random.default_rng(i)) for i, p in enumerate(ASKED)]


@cache
def loaded_key(scheme: str, *settings: str) -> LoadedKey:
    """The paper's experiments are about inversion, so `seal-beacon` goes without its reader."""
    if scheme == "seal-beacon":
        settings = ("inverter.name=one-call", "calibration.region=11.6", *settings)
    return LoadedKey.of(ROOT, BUILDER.assemble(compose(BUILDER, "mini", scheme, settings=settings)))


def kept(
    name: str, make: Callable[[Sequence[int]], list[Image.Image]], count: int = COUNT
) -> list[Image.Image]:
    series = Series(FOLDER / "work", name, COUNT, SEED)
    series.fill(
        count,
        int,
        lambda _, rows: [Item(images={"image": m}) for m in make(rows)],
        LocalWorkers(BUILDER),
    )
    return [series.image(row) for row in range(count)]


def generated(
    name: str, noise: Callable[[int], np.ndarray], count: int = COUNT
) -> list[Image.Image]:
    generate = loaded_key("seal").stack.generate
    return kept(name, lambda rows: generate([ASKED[i] for i in rows], [*map(noise, rows)]), count)


def embed(one: LoadedKey, images: Sequence[Image.Image]) -> np.ndarray:
    return np.concatenate([one.stack.embed(batch) for batch in batched(images)])


def degrees(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.degrees(np.arccos((one * other).sum(axis=-1).clip(-1, 1)))


def own_noise(row: int) -> np.ndarray:
    return seed_noise(SEED + row, 1, *SHAPE)


@cache
def drafts(scheme: str) -> list[Image.Image]:
    one = loaded_key(scheme)
    draft_noise = one.stack.sampler.draft_noise
    return generated(
        f"{scheme} drafts", lambda i: draft_noise(one.sampler_key, own_noise(i), bytes([i]))
    )


def meaning(one: LoadedKey, centred: np.ndarray) -> Meaning:
    hasher = one.stack.hasher
    return lambda context, patches: hasher.hash(one.hasher_key.derive(context), centred, patches)


@cache
def sealed(scheme: str) -> tuple[np.ndarray, np.ndarray, list[Image.Image]]:
    """The drafts' meanings, the noise that they give, and the images."""
    one = loaded_key(scheme)
    vectors = one.stack.centred(embed(one, drafts(scheme)))
    noise = np.stack(
        [
            one.stack.sampler.sample(
                one.sampler_key, own_noise(i), bytes([i]), meaning(one, v)
            ).noise
            for i, v in enumerate(vectors)
        ]
    )
    return vectors, noise, generated(f"{scheme} images", noise.__getitem__)


def invert(one: LoadedKey, images: Sequence[Image.Image]) -> list[View]:
    views = []
    for batch in batched(images):
        inverter = one.stack.inverters[0]
        encoded = inverter.encode(batch)
        rows = zip(inverter.estimate(encoded, 0), batch, encoded, strict=True)
        views += [View(e, image, np.ones(SHAPE[1:], bool), latents) for e, image, latents in rows]
    return views


@cache
def views(scheme: str) -> list[View]:
    return invert(loaded_key(scheme), sealed(scheme)[2])


def turned(vector: np.ndarray, angle: float, row: int) -> np.ndarray:
    other = np.random.default_rng(row).normal(size=len(vector))
    other -= (other @ vector) * vector
    radians = math.radians(angle)
    return np.float32(
        math.cos(radians) * vector + math.sin(radians) * other / np.linalg.norm(other)
    )


def lemma() -> None:
    """Real images, verified against a meaning that is turned by a known angle."""
    angles, hasher = list(range(0, 91, 5)), SimHash(7)
    keys = [ROOT.derive("lemma", trial) for trial in range(1000)]
    counts = 1024 * np.array([collision_rates(hasher, key, 8, angles, 1024) for key in keys])
    curves = {
        "Lemma 3.2": [detection_probability(hasher, angle, 1024, 55) for angle in angles],
        "Our hasher, perfect inversion": (counts >= 79).mean(axis=0),
    }
    for scheme in ("seal", "seal-beacon"):
        one, passed = loaded_key(scheme), np.zeros(len(angles))
        for row, (vector, view) in enumerate(zip(sealed(scheme)[0], views(scheme), strict=True)):
            for place, angle in enumerate(angles):
                told = one.sampler_key, view, meaning(one, turned(vector, angle, row))
                if (detection := one.stack.detector.find(*told, FPR)).found:
                    passed[place] += one.stack.detector.judge(*told, detection).content == "pass"
        curves[f"{scheme} on mini"] = passed / COUNT
    with panels(1, height=3) as (figure, (axes,)):
        for (name, curve), style in zip(curves.items(), ("k-", "C2o", "C1s-", "C0^-"), strict=True):
            axes.plot(angles, curve, style, label=name, markersize=4)
        axes.set(xlabel="Degrees between the sealed and the present meaning", ylabel="Accepted")
        (FOLDER / "lemma.png").write_bytes(render(figure))
    shown = [angles.index(angle) for angle in (0, 30, 45, 50, 55, 60, 65)]
    table(
        ["Degrees", *(angles[i] for i in shown)],
        [[name, *(f"{curve[i]:.3f}" for i in shown)] for name, curve in curves.items()],
    )


def patches() -> None:
    """AUC of the match count, honest against reprompted, for each number of patches and bits.

    Sealed noise is standard normal whatever these are, so one set of images serves for all: where
    the verifier's symbol is the draft's it gets the sealed patch, and elsewhere an unrelated one.
    """
    one = loaded_key("seal")
    vectors, noise, images = sealed("seal")
    forged = kept(
        "forged",
        lambda rows: reuse_noise(
            one.stack.generator, [images[i] for i in rows], [OTHERS[i] for i in rows]
        ),
    )
    sides = [(embed(one, images), views("seal")), (embed(one, forged), invert(one, forged))]
    order, rows = patch_layout(SHAPE).ravel(), []
    rarity = chndtr(2.3**2, 16, 16)  # of a match by chance, at the paper's tau

    def count(row: int, now: np.ndarray, view: View, number: int, bits: int) -> int:
        key = ROOT.derive("patches", row)
        same = np.equal(*(SimHash(bits).hash(key, v, number) for v in (vectors[row], now)))
        right, seen = (a.ravel()[order].reshape(number, -1) for a in (noise[row], view.estimate))
        expected = np.where(same[:, None], right, key.gaussians(*right.shape))
        seen = seen / np.sqrt(np.mean(seen**2))
        distances = ((seen - expected) ** 2).sum(axis=1)
        return int((chndtr(distances, seen.shape[1], seen.shape[1]) < rarity).sum())

    bits = (1, 3, 5, 7, 9, 11)
    for number in (16, 64, 256, 1024):
        counts = [
            [
                [count(i, v, w, number, b) for i, (v, w) in enumerate(zip(*s, strict=True))]
                for s in sides
            ]
            for b in bits
        ]
        rows.append([number, *(f"{auc(*pair):.3f} ({np.mean(pair[0]):.0f})" for pair in counts)])
    table(["Patches", *(f"{b} bit{'s' * (b > 1)}" for b in bits)], rows)


def embedders() -> None:
    """A draft and its sealed image are related. A draft and another prompt's image are not."""
    single = "embedder.captions=1"
    choices = {
        "DINOv2 small": loaded_key("seal", "embedder.name=dinov2"),
        "ViT base": loaded_key(
            "seal", "embedder.name=vision", "embedder.model=google/vit-base-patch16-224"
        ),
        "One caption": loaded_key("seal"),
        "Six captions, centred": loaded_key("seal-beacon"),
    }
    if (tuned := FOLDER / "encoder").is_dir():
        choices["One caption, fine-tuned"] = loaded_key("seal", single, f"embedder.encoder={tuned}")
    unrelated, rows = np.not_equal.outer(ASKED, ASKED), []
    with panels(len(choices), 5, 2) as (figure, grid):
        for axes, (name, one) in zip(grid, choices.items(), strict=True):
            first, second = (
                one.stack.centred(embed(one, s)) for s in (drafts("seal"), sealed("seal")[2])
            )
            angles = degrees(first[:, None], second)
            sides = {"related": angles.diagonal(), "unrelated": angles[unrelated]}
            for label, side in sides.items():
                axes.hist(side, range(0, 141, 5), density=True, alpha=0.6, label=label)
            axes.set(title=name, xlabel="Degrees", yticks=[])
            spreads = (f"{side.mean():.0f} ± {side.std():.0f}" for side in sides.values())
            rows.append([name, *spreads, f"{auc(sides['unrelated'], sides['related']):.3f}"])
        (FOLDER / "embedders.png").write_bytes(render(figure))
    table(["Embedder", "Related", "Unrelated", "AUC"], rows)


def sheet(name: str, rows: dict[str, list[Image.Image]], across: int = 8) -> None:
    with panels(len(rows), 1, 0.95) as (figure, grid):
        figure.set_figwidth(9)
        for axes, (label, images) in zip(grid, rows.items(), strict=True):
            axes.imshow(np.hstack(images[:across]))
            axes.set(xticks=[], yticks=[], frame_on=False)
            axes.set_ylabel(label, rotation=0, ha="right", va="center")
        Image.open(io.BytesIO(render(figure))).convert("RGB").save(FOLDER / name, quality=88)


def draft() -> None:
    pictures, rows = {}, []
    for scheme in ("seal", "seal-beacon"):
        one, (vectors, _, images) = loaded_key(scheme), sealed(scheme)
        pictures |= {f"{scheme}:\ndraft": drafts(scheme)[::11], f"{scheme}:\nfinal": images[::11]}
        moved = degrees(vectors, one.stack.centred(embed(one, images)))
        change = abs(np.float32(drafts(scheme)) - np.float32(images)).mean()
        rows.append([f"`{scheme}`", *(f"{v:.0f}" for v in (change, moved.mean(), moved.max()))])
    sheet("drafts.jpg", pictures)
    table(["Scheme", "Levels a pixel", "Mean degrees", "Most degrees"], rows)


def insertion() -> None:
    areas, rows = (0.1, 0.2, 0.3, 0.4), []
    for scheme, number in (("seal", 256), ("seal-beacon", 1024)):
        one, images, cells = loaded_key(scheme), sealed(scheme)[2], []
        before = one.stack.centred(embed(one, images))
        for area in areas:
            victims = [Victim(m, "", "", m, np.random.default_rng(i)) for i, m in enumerate(images)]
            pasted = [a.image for a in Cat(area).apply(victims, Scene(one.stack.generator))]
            after = one.stack.centred(embed(one, pasted))
            symbols = [[meaning(one, v)(b"", number) for v in side] for side in (before, after)]
            cells.append(
                f"{degrees(before, after).mean():.0f}°, {np.not_equal(*symbols).mean():.0%}"
            )
        rows.append([f"`{scheme}`", *cells])
    table(["Scheme", *(f"{area:.0%} of the area" for area in areas)], rows)


def repeats() -> None:
    """Patches drawn from a few codewords, as they would be if their place were left out."""
    one, count, layout = loaded_key("seal-beacon"), len(PROMPTS), patch_layout(SHAPE)
    pictures, rows = {}, []
    for distinct in (256, 16, 4, 1):

        def noise(row: int, distinct: int = distinct) -> np.ndarray:
            values = own_noise(row)
            picks = np.random.default_rng(row).permutation(len(layout)) % distinct
            values.flat[layout] = values.ravel()[layout][picks]
            return values

        images = (
            drafts("seal")[:count]
            if distinct == 256
            else generated(f"repeat {distinct}", noise, count)
        )
        captions = [c for batch in batched(images) for c in one.stack.embedder.describe(batch)]
        right = sum(c.replace(" - ", "-") == p for c, p in zip(captions, ASKED, strict=False))
        pictures[f"{distinct} distinct"] = images[::6]
        rows.append([distinct, f"{right} of {count}"])
    sheet("repeats.jpg", pictures)
    table(["Distinct patches of 256", "Captioned as prompted"], rows)


def sharing() -> None:
    """Correlation between the sealed noise of two images under one key."""
    pairs = list(combinations(range(COUNT), 2))
    apart = np.array([np.not_equal(ASKED[i].split(), ASKED[j].split()).sum() for i, j in pairs])
    rows = []
    for scheme in ("seal", "seal-beacon"):
        shared = np.corrcoef(sealed(scheme)[1].reshape(COUNT, -1))[tuple(np.transpose(pairs))]
        cells = (
            f"{shared[apart == n].mean():.3f} ({shared[apart == n].max():.2f})" for n in range(4)
        )
        rows.append([f"`{scheme}`", *cells])
    table(["Words that differ", *(f"{n} ({(apart == n).sum()} pairs)" for n in range(4))], rows)


SECTIONS = {f.__name__: f for f in (lemma, patches, embedders, draft, insertion, repeats, sharing)}

if __name__ == "__main__":
    for section in sys.argv[2:] or SECTIONS:
        print(f"\n## {section}", flush=True)
        SECTIONS[section]()
