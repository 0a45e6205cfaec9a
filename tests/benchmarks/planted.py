"""Real full-size pictures with planted marks. Prints Markdown tables.

python tests/benchmarks/planted.py PICTURES FOLDER [SECTION]...

Each picture is read with weights that were fitted without its fold, and its codes are hashed from
a stand-in for its preview. Both are kept in FOLDER, and take over an hour to make the first time.
The layout and region tests were tuned on folds 0 and 1, so FOLDS=2,3 gives the held-out figures.
"""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import edits
import numpy as np
import wild
from corpus import table
from edits import random
from fit_readers import fit_real
from PIL.Image import Resampling
from planting import planted, stack_for, with_weights
from previews import kept_stand_in
from real_pictures import SPACES, RealPicture, real_pictures
from tally import Tally

from sealmark.core.arrays import unit
from sealmark.core.discovery import load_plugins
from sealmark.core.keys import Key
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.profiles.stack import Stack, StackBuilder
from sealmark.core.verdict import Effort

BUILDER = StackBuilder(load_plugins())
OTHER_KEYS = 20
READER_WEAR = "JPEG 25", "Half size, JPEG 70", "Grey"


@dataclass(frozen=True)
class Benchmark:
    pictures: Path
    folder: Path

    @cached_property
    def everything(self) -> list[RealPicture]:
        return real_pictures(self.pictures)

    @property
    def chosen(self) -> list[RealPicture]:
        folds = os.environ.get("FOLDS", "0,1,2,3").split(",")
        return [picture for picture in self.everything if str(picture.fold) in folds]

    def stack(self, picture: RealPicture) -> Stack:
        held_out = self.folder / str(picture.fold)
        if not held_out.exists():
            fit_real(self.pictures, held_out, picture.fold)
        return with_weights(stack_for(BUILDER, picture), held_out / f"{picture.space}.npz")

    def cases(self, pictures: Sequence[RealPicture], with_sync: bool = True) -> Iterator[wild.Case]:
        """Each picture, while a fresh key's mark is planted in it."""
        for picture in pictures:
            key = LoadedKey.of(Key(random.bytes(32)), self.stack(picture))
            # Pictures of one seed share their noise, and so would share the mark.
            pool = [other for other in self.everything if other.fold != picture.fold]
            same = next((p.image() for p in pool if p.subject == picture.subject), None)
            unrelated = [other for other in pool if other.subject != picture.subject]
            others = [other.image() for other in random.choice(unrelated, 3, replace=False)]
            preview = kept_stand_in(picture.path, self.folder)
            with planted(key, picture, preview, int(random.integers(2**32)), with_sync):
                yield wild.Case(picture.image(), key, same, others)

    def z(self) -> None:
        """The reader's, against the whole initial noise."""
        scores = defaultdict(list)
        for picture in self.chosen:
            image, reader = picture.image(), self.stack(picture).inverters[0]
            worn = (
                edits.HONEST[name](image).resize(image.size, Resampling.LANCZOS)
                for name in READER_WEAR
            )
            estimates = unit(np.stack([reader.estimate_whole(copy) for copy in (image, *worn)]))
            scores[picture.space].append((estimates * picture.noise()).sum(axis=(1, 2, 3)))
        rows = []
        for space in filter(scores.get, SPACES):
            clean, *worn = np.median(scores[space], axis=0)
            cells = (f"{z:.0f} ({z / clean:.0%})" for z in worn)
            lowest = f"{np.min(scores[space]):.0f}"
            rows.append([f"`{space}`", len(scores[space]), f"{clean:.0f}", *cells, lowest])
        table(["Latent space", "Pictures", "Clean", *READER_WEAR, "Lowest of any"], rows)

    def previews(self) -> None:
        """The angles from each stand-in to its own picture, and to the others."""
        embedder = stack_for(BUILDER, self.chosen[0]).embedder
        own = embedder.embed([picture.image() for picture in self.chosen])
        early = embedder.embed([kept_stand_in(p.path, self.folder) for p in self.chosen])
        angles, subjects = (
            np.degrees(np.arccos((own @ early.T).clip(-1, 1))),
            [p.subject for p in self.chosen],
        )
        decisions = [case.decide(case.image) for case in self.cases(self.chosen)]
        rows = {
            "Meaning, to its own picture": angles.diagonal(),
            "Meaning, to another subject": angles[np.not_equal.outer(subjects, subjects)],
            "Layout, as the verifier reads it": [decision.layout_angle for decision in decisions],
        }
        shares = 0, 5, 50, 95, 100
        table(
            ["Degrees", *(f"{s}%" for s in shares)],
            [[n, *np.percentile(a, shares).round().astype(int)] for n, a in rows.items()],
        )

    def ancestral(self) -> None:
        """Euler a and LCM, in the fresh noise of their steps."""
        pictures, tally = real_pictures(self.pictures, ancestral=True), Tally()
        for picture, case in zip(pictures, self.cases(pictures), strict=True):
            decisions = case.decide(case.image), case.decide(edits.HONEST["JPEG 50"](case.image))
            for name, decision in zip(("Clean", "JPEG 50"), decisions, strict=True):
                tally.add(name, decision)
                if not decision.ok:
                    print(f"{picture.path.stem}, {name}: {decision.verdict}")
        tally.show()

    def without_sync(self) -> None:
        """The key's torus is not the one in the picture, as if that had been subtracted."""
        tally = Tally()
        for case in self.cases(self.chosen, with_sync=False):
            tally.add("Whole, without the sync layer", case.decide(case.image))
        tally.show()

    def strangers(self) -> None:
        found = []
        for case in self.cases(self.chosen):
            for _ in range(OTHER_KEYS):
                other = wild.Case(
                    case.image, LoadedKey.of(Key(random.bytes(32)), case.key.stack), None, ()
                )
                found.append(other.decide(case.image, Effort.QUICK).key_id is not None)
        print(f"Found under other keys: {sum(found)} of {len(found)}.")


OWN = "z", "previews", "ancestral", "without_sync", "strangers"

if __name__ == "__main__":
    if len(sys.argv) < 3 or not set(sys.argv[3:]) <= {*OWN, *wild.SECTIONS}:
        raise SystemExit(f"{__doc__}\nSections: {', '.join([*OWN, *wild.SECTIONS])}")
    benchmark = Benchmark(Path(sys.argv[1]), Path(sys.argv[2]))
    for section in sys.argv[3:] or [*OWN, *wild.SECTIONS]:
        print(f"\n## {section}", flush=True)
        if section in OWN:
            getattr(benchmark, section)()
        else:
            wild.SECTIONS[section](benchmark.cases(benchmark.chosen))
