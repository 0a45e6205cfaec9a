"""Measures the figures in docs/measurements.md, and prints them as its table rows.

python tests/benchmarks/detection.py FOLDER [SECTION]...
"""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import copies
import numpy as np
from corpus import PROMPTS, Corpus, images, photo_crops, photographs
from PIL import Image, ImageEnhance, ImageOps
from scipy import stats

from sealmark.core.batches import batched
from sealmark.core.io.images import Source
from sealmark.core.verdict import Decision, Failure
from sealmark.plugins.lib import wear
from sealmark.plugins.lib.forgery import paste, reuse_noise, unrelated_prompt

COUNT = 200
COSTLY_COUNT = 50
PLAIN_COUNT = 1200
VERDICTS = ("authentic", "marked", "tampered", "forged", "unmarked")

Change = Callable[[Image.Image], Source]
random = np.random.default_rng(2027)


def decide(corpus: Corpus, sources: Iterable[Source], **options: Any) -> list[Decision]:
    decisions = []
    for result in corpus.home.verify_many(sources, **options):
        if isinstance(result, Failure):
            raise result.error
        decisions.append(result)
    return decisions


def row(name: str, decisions: Sequence[Decision], *extra: str) -> None:
    tally = Counter(str(decision.verdict) for decision in decisions)
    print(
        "", name, len(decisions), *(tally[v] for v in VERDICTS), *extra, "", sep=" | ", flush=True
    )


def changed(corpus: Corpus, changes: dict[str, Change], count: int = COUNT) -> None:
    sealed = images(corpus.sealed(count))
    for name, change in changes.items():
        row(name, decide(corpus, map(change, sealed)))


def sealing(corpus: Corpus, count: int = COUNT) -> None:
    lines = corpus.sealed(count)
    made = [line for line in lines if "path" in line]
    seen = corpus.run("verify", *(line["path"] for line in made), "--json")
    attempts = [line.get("attempts", 4) for line in lines]
    cells = (
        f"`{corpus.model}`, `{corpus.scheme}`",
        count,
        len(made),
        sum(line["attempts"] == 1 for line in made),
        f"{np.mean(attempts):.2f}",
        sum(line["verdict"] == "authentic" for line in seen),
    )
    print("", *cells, "", sep=" | ", flush=True)
    assert all("self-check" in line["error"] for line in lines if "error" in line)


def seeds(corpus: Corpus) -> None:
    home = corpus.home
    made = [home.generate(PROMPTS[0], seed=seed) for seed in (*range(8), *range(8))]
    pixels = np.array([np.asarray(one.image) for one in made[:8]], float)
    gaps = np.abs(pixels[:, None] - pixels).mean(axis=(2, 3, 4))[np.triu_indices(8, 1)]
    same = sum(a.png == b.png for a, b in zip(made[:8], made[8:], strict=True))
    print(
        f"8 seeds: {same} repeat byte for byte; the closest two differ by {gaps.min():.0f} levels"
    )


def forgeries(corpus: Corpus) -> None:
    stack, forged = corpus.home.keys.load_active().stack, []
    for batch in batched(line for line in corpus.sealed(COUNT) if "path" in line):
        prompts = [unrelated_prompt(line["prompt"], PROMPTS, random) for line in batch]
        forged += reuse_noise(stack.generator, images(batch), prompts)
    row("Noise reused for another item, colour and ground", decide(corpus, forged))


def honest_wear(corpus: Corpus) -> None:
    changes: dict[str, Change] = {
        f"JPEG {q}": partial(wear.jpeg, quality=q) for q in (90, 75, 50, 25)
    }
    changes |= {
        "Half size": partial(wear.rescale, factor=0.5),
        "Four times the size": partial(wear.rescale, factor=4),
        "Blur 2": partial(wear.blur, radius=2),
        "Noise 0.1": partial(wear.add_noise, sigma=0.1, random=random),
        "Twice as bright": lambda image: ImageEnhance.Brightness(image).enhance(2),
        "Auto-levels": ImageOps.autocontrast,
        "A plain sky, then JPEG 75": lambda image: wear.jpeg(copies.plain_sky(image), 75),
        "A white background": copies.white_background,
    }
    changed(corpus, changes)


def encodings(corpus: Corpus) -> None:
    changed(corpus, {**copies.ORDINARY, **copies.REDUCED})


def pastes(corpus: Corpus) -> None:
    sealed = images(corpus.sealed(COUNT))
    donors = {
        "A photograph": photographs(),
        "An unmarked output": corpus.plain(PLAIN_COUNT),
        "Another sealed image": sealed[1:] + sealed[:1],
    }
    for name, pool in donors.items():
        made = [paste(image, pool[i % len(pool)], random) for i, image in enumerate(sealed)]
        for suffix, change in (
            ("", Image.Image.copy),
            (", then JPEG 75", partial(wear.jpeg, quality=75)),
        ):
            decisions = decide(corpus, (change(image) for image, _ in made))
            masks = (np.asarray(d.mask() or Image.new("L", d.evidence.size)) > 0 for d in decisions)
            pairs = zip(masks, (truth for _, truth in made), strict=True)
            overlap = np.mean([(a & b).sum() / (a | b).sum() for a, b in pairs])  # a miss counts 0
            row(name + suffix, decisions, f"{overlap:.2f}")


def geometry(corpus: Corpus) -> None:
    def bordered(image: Image.Image) -> Image.Image:
        colour = str(random.choice(["white", "black", "grey", "navy"]))
        left, top, right, bottom = map(int, random.integers(2, 33, 4))
        return ImageOps.expand(image, (left, top, right, bottom), colour)

    changes: dict[str, Change] = {
        "Mirrored": ImageOps.mirror,
        "One to three quarter turns": lambda image: image.rotate(90 * int(random.integers(1, 4))),
        "A border of 2 to 32 px a side": bordered,
        "Letterboxed to 400x225, JPEG 85": lambda i: wear.jpeg(ImageOps.pad(i, (400, 225)), 85),
    }
    changed(corpus, changes)


def thorough(corpus: Corpus) -> None:
    def timed(sources: Sequence[Source], effort: str) -> tuple[list[Decision], float]:
        start = time.process_time()
        return decide(corpus, sources, effort=effort), (time.process_time() - start) / len(sources)

    def rotated(image: Image.Image) -> Image.Image:
        grow = bool(random.integers(2))
        return image.rotate(random.uniform(0, 360), Image.Resampling.BILINEAR, expand=grow)

    sealed = images(corpus.sealed(COUNT))[:COSTLY_COUNT]
    decide(corpus, sealed[:1])  # loads the models
    cropped = partial(wear.crop_and_rescale, area=0.75, random=random)
    for name, change in (("Any rotation", rotated), ("Cropped to 75%, rescaled", cropped)):
        _, normal = timed(corpus.plain(PLAIN_COUNT)[:16], "normal")
        decisions, cost = timed([change(image) for image in sealed], "thorough")
        row(name, decisions, f"{cost / normal:.0f}x ({cost:.1f} s against {normal:.2f} s)")


def unmarked(corpus: Corpus, efforts: Sequence[tuple[str, int]]) -> None:
    pool = corpus.plain(PLAIN_COUNT) + photo_crops(800, 128, random)
    order = random.permutation(len(pool))
    for effort, count in efforts:
        # One pass serves both rates: the looser one only makes the nonce search go further.
        decisions = decide(corpus, [pool[i] for i in order[:count]], effort=effort, fpr=0.01)
        found = [sum(d.log10_p <= np.log10(rate) for d in decisions) for rate in (1e-6, 0.01)]
        assert found[1] == sum(decision.verdict != "unmarked" for decision in decisions)
        limit = int(stats.binom.ppf(0.999, count, 0.01))
        print("", f"`{effort}`", count, *found, limit, "", sep=" | ", flush=True)


def strangers(corpus: Corpus) -> None:
    other = Corpus(corpus.folder.with_name("other-key"))
    blanks = [Image.new("RGB", (128, 128), (level,) * 3) for level in range(0, 256, 51)]
    row("Whole photographs and blank images", decide(corpus, [*photographs(), *blanks]))
    row("Sealed, under another key", decide(other, images(corpus.sealed(COUNT))[:COSTLY_COUNT]))


def cifar10(corpus: Corpus) -> None:
    small = Corpus(corpus.folder.with_name("cifar10"), "cifar10")
    sealing(small, 30)
    changed(small, {"`cifar10`: JPEG 90": partial(wear.jpeg, quality=90)}, 30)
    pool = small.plain(8) + photo_crops(8, 32, random)
    row("`cifar10`: unmarked outputs and photographs", decide(small, pool))


def paper_scheme(corpus: Corpus) -> None:
    paper = Corpus(corpus.folder.with_name("seal"), scheme="seal")
    sealing(paper, len(PROMPTS))
    photos, sealed = photographs(), images(paper.sealed(len(PROMPTS)))
    made = [paste(image, photos[i % len(photos)], random)[0] for i, image in enumerate(sealed)]
    row("`seal`, `quick`: a photograph", decide(paper, made, effort="quick"))
    row(
        "`seal`, `quick`: JPEG 90",
        decide(paper, [wear.jpeg(i, 90) for i in sealed], effort="quick"),
    )


SECTIONS: dict[str, Callable[[Corpus], None]] = {
    "sealing": sealing,
    "seeds": seeds,
    "cifar10": cifar10,
    "seal": paper_scheme,
    "forgeries": forgeries,
    "wear": honest_wear,
    "encodings": encodings,
    "pastes": pastes,
    "geometry": geometry,
    "thorough": thorough,
    "strangers": strangers,
    "unmarked": partial(unmarked, efforts=[("quick", 2000), ("normal", 300)]),
    "unmarked-thorough": partial(unmarked, efforts=[("thorough", COSTLY_COUNT)]),
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= SECTIONS.keys():
        raise SystemExit(f"{__doc__}\nSections: {', '.join(SECTIONS)}")
    for section in sys.argv[2:] or SECTIONS:
        print(f"# {section}", flush=True)
        SECTIONS[section](Corpus(Path(sys.argv[1]).absolute() / "mini"))
