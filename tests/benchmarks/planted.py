"""The reader on real full-size pictures, with planted marks. Prints Markdown tables.

python tests/benchmarks/planted.py PICTURES FOLDER [SECTION]...

Each picture is read with weights that were fitted without its fold. They are kept in FOLDER, and
take an hour to fit the first time. With `shipped` for FOLDER, the shipped weights are used: that is
for pictures which they have never seen.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from corpus import table
from fit_readers import fit_real
from PIL import ImageEnhance, ImageFilter, ImageOps
from PIL.Image import Image, Resampling
from planting import planted, stack_for, with_weights
from real_pictures import SPACES, RealPicture, real_pictures

from sealmark.core.arrays import unit
from sealmark.core.discovery import load_plugins
from sealmark.core.io.images import read_image
from sealmark.core.keys import Key
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.profiles.stack import Stack, StackBuilder
from sealmark.core.verdict import Effort
from sealmark.core.verifying.decision import Outcome
from sealmark.core.verifying.steps import examine
from sealmark.plugins.lib import wear
from sealmark.plugins.lib.forgery import paste

BUILDER = StackBuilder(load_plugins())
VERDICTS = ("authentic", "marked", "tampered", "forged", "unmarked")
OTHER_KEYS = 20
REGION_MARGIN = 1.5
random = np.random.default_rng(2027)

WEAR: dict[str, Callable[[Image], Image]] = {
    "Clean": lambda image: image,
    "JPEG 25": partial(wear.jpeg, quality=25),
    "Half size, JPEG 70": lambda image: wear.jpeg(wear.rescale(image, 0.5), 70),
    "Grey": lambda image: image.convert("L").convert("RGB"),
}
MORE_WEAR: dict[str, Callable[[Image], Image]] = {
    "JPEG 75": partial(wear.jpeg, quality=75),
    "A quarter of the size": partial(wear.rescale, factor=0.25),
    "Blur 2": partial(wear.blur, radius=2),
    "Noise 0.1": partial(wear.add_noise, sigma=0.1, random=random),
    "Sharpened": lambda image: image.filter(ImageFilter.UnsharpMask(2, 200)),
    "Twice as bright": lambda image: ImageEnhance.Brightness(image).enhance(2),
    "Auto-levels": partial(ImageOps.autocontrast, cutoff=2),
    "64 colours": lambda image: image.quantize(64).convert("RGB"),
}
GEOMETRY: dict[str, Callable[[Image], Image]] = {
    "Mirrored, JPEG 75": lambda image: wear.jpeg(ImageOps.mirror(image), 75),
    "A white border, JPEG 75": lambda image: wear.jpeg(ImageOps.expand(image, 40, "white"), 75),
    "3 px cut from two sides": lambda image: image.crop((3, 3, *image.size)),
    "Rotated 1 degree": lambda image: image.rotate(1, Resampling.BICUBIC),
}


@dataclass(frozen=True)
class Case:
    picture: RealPicture
    image: Image
    key: LoadedKey

    def examine(self, image: Image, effort: Effort = Effort.NORMAL) -> Outcome:
        return examine([self.key], [read_image(image)], effort=effort)[0]


@dataclass(frozen=True)
class Benchmark:
    pictures: Path
    folder: Path

    def stack(self, picture: RealPicture, settings: Sequence[str] = ()) -> Stack:
        stack, held_out = stack_for(BUILDER, picture, settings), self.folder / str(picture.fold)
        if self.folder.name == "shipped":
            return stack
        if not held_out.exists():
            fit_real(self.pictures, held_out, picture.fold)
        return with_weights(stack, held_out / f"{picture.space}.npz")

    def cases(self, *settings: str) -> Iterator[Case]:
        """Each picture, while a fresh key's mark is planted in it."""
        for picture in real_pictures(self.pictures):
            image, key = (
                picture.image(),
                LoadedKey.of(Key(random.bytes(32)), self.stack(picture, settings)),
            )
            with planted(key, image, picture.noise(), int(random.integers(2**32))):
                yield Case(picture, image, key)

    def z(self) -> None:
        """Against the whole initial noise."""
        scores = defaultdict(list)
        for picture in real_pictures(self.pictures):
            image, reader = picture.image(), self.stack(picture).inverters[0]
            copies = (f(image).resize(image.size, Resampling.LANCZOS) for f in WEAR.values())
            estimates = unit(np.stack([reader.estimate_whole(copy) for copy in copies]))
            scores[picture.space].append((estimates * picture.noise()).sum(axis=(1, 2, 3)))
        rows = []
        for space in SPACES:
            clean, *worn = np.median(scores[space], axis=0)
            cells = (f"{z:.0f} ({z / clean:.0%})" for z in worn)
            lowest = f"{np.min(scores[space]):.0f}"
            rows.append([f"`{space}`", len(scores[space]), f"{clean:.0f}", *cells, lowest])
        table(["Latent space", "Pictures", *WEAR, "Lowest of any"], rows)

    def verdicts(self, changes: dict[str, Callable[[Image], Image]]) -> None:
        """At the default effort and rate."""
        tallies: dict[str, Counter[str]] = {name: Counter() for name in changes}
        for case in self.cases():
            for name, change in changes.items():
                tallies[name][case.examine(change(case.image)).decision.verdict] += 1
        _verdict_table(tallies)

    def strangers(self) -> None:
        found = count = 0
        for case in self.cases():
            others = [
                LoadedKey.of(Key(random.bytes(32)), case.key.stack) for _ in range(OTHER_KEYS)
            ]
            for other in others:
                found += (
                    replace(case, key=other).examine(case.image, Effort.QUICK).decision.key_id
                    is not None
                )
                count += 1
        print(f"Found under other keys: {found} of {count}.")

    def region(self) -> None:
        """A threshold that no honest copy comes near. `suspect` starts at 70% of it.

        Most spaces have few pictures, so those with as many channels share their highest score.
        """
        scores, channels = defaultdict(list), {}
        for case in self.cases("calibration.region=1e9"):
            channels[case.picture.space] = len(case.picture.noise())
            for change in (WEAR | MORE_WEAR).values():
                judgement = case.examine(change(case.image), Effort.QUICK).judgement
                if judgement and judgement.region_score is not None:
                    scores[case.picture.space].append(judgement.region_score)
        rows = []
        for space, own in scores.items():
            highest = max(max(scores[s]) for s in scores if channels[s] == channels[space])
            figures = np.median(own), max(own), REGION_MARGIN * highest
            rows.append([f"`{space}`", len(own), *(f"{figure:.0f}" for figure in figures)])
        table(["Latent space", "Honest copies", "Median score", "Highest", "Threshold"], rows)

    def pastes(self) -> None:
        """A square from the picture before, anywhere."""
        tallies: dict[str, Counter[str]] = defaultdict(Counter)
        donor = real_pictures(self.pictures)[-1].image()
        for case in self.cases():
            size = "512 px" if case.picture.space == "sd" else "a megapixel"
            for share in (0.2, 0.3, 0.5):
                image, _ = paste(case.image, donor.resize(case.image.size), random, share)
                name = f"{share:.0%} of the side, at {size}"
                tallies[name][case.examine(image).decision.verdict] += 1
            donor = case.image
        _verdict_table(tallies)


def _verdict_table(tallies: dict[str, Counter[str]]) -> None:
    rows = [[name, own.total(), *(own[v] for v in VERDICTS)] for name, own in tallies.items()]
    table(["Change", "Pictures", *(f"`{verdict}`" for verdict in VERDICTS)], rows)


SECTIONS: dict[str, Callable[[Benchmark], None]] = {
    "z": Benchmark.z,
    "wear": partial(Benchmark.verdicts, changes=WEAR | MORE_WEAR),
    "geometry": partial(Benchmark.verdicts, changes=GEOMETRY),
    "strangers": Benchmark.strangers,
    "region": Benchmark.region,
    "pastes": Benchmark.pastes,
}

if __name__ == "__main__":
    if len(sys.argv) < 3 or not set(sys.argv[3:]) <= SECTIONS.keys():
        raise SystemExit(f"{__doc__}\nSections: {', '.join(SECTIONS)}")
    for section in sys.argv[3:] or SECTIONS:
        print(f"\n## {section}", flush=True)
        SECTIONS[section](Benchmark(Path(sys.argv[1]), Path(sys.argv[2])))
