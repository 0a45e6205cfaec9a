"""What is measured alike on sealed miniatures and on real pictures with planted marks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import edits
from edits import random
from PIL import ImageOps
from PIL.Image import Image, Resampling
from tally import Tally

from sealmark.core.io.images import read_image
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.verdict import Decision, Effort
from sealmark.core.verifying.steps import examine
from sealmark.plugins.lib import forgery, wear

MEGAPIXEL = 900_000
GHOSTS = 0.1, 0.2, 0.3, 0.5, 0.7


@dataclass(frozen=True)
class Case:
    image: Image
    key: LoadedKey
    same_subject: Image | None
    others: Sequence[Image]
    """Unrelated pictures. Like the one of the same subject, they have no mark."""

    def decide(self, image: Image, effort: Effort = Effort.NORMAL) -> Decision:
        return examine([self.key], [read_image(image)], effort=effort)[0].decision


def honest(cases: Iterable[Case]) -> None:
    clean, tally = Tally(), Tally()
    for case in cases:
        clean.add("Clean", case.decide(case.image))
        for name, change in edits.HONEST.items():
            tally.add(name, case.decide(change(case.image)))
    clean.show()
    tally.show(total="All")


def geometry(cases: Iterable[Case]) -> None:
    tally = Tally()
    for case in cases:
        for name, change in _framings(case).items():
            tally.add(name, case.decide(change(case.image)))
    tally.show()


def _framings(case: Case) -> dict[str, Callable[[Image], Image]]:
    def cropped(image: Image) -> Image:
        return edits.cropped(image, 0.65 if max(image.size) <= wear.SMALL_SIDE else 0.5)

    def turned(image: Image) -> Image:
        return ImageOps.mirror(cropped(image)).rotate(90 * int(random.integers(4)), expand=True)

    return {
        "Cropped, rescaled, JPEG 80": cropped,
        "That, mirrored and quarter-turned": turned,
        "That crop, stretched to the first shape": lambda image: cropped(image).resize(image.size),
        "A screenshot, JPEG 85": lambda image: wear.jpeg(wear.screenshot(image, random), 85),
        "A sheet of 4 or 6, JPEG 85": lambda image: edits.in_a_sheet(image, case.others),
    }


def rotations(cases: Iterable[Case]) -> None:
    tally = Tally()
    for case in cases:
        turned = case.image.rotate(
            random.uniform(0, 360), Resampling.BICUBIC, bool(random.integers(2))
        )
        tally.add("Any rotation, at `thorough`", case.decide(turned, Effort.THOROUGH))
    tally.show()


def tampering(cases: Iterable[Case]) -> None:
    tally = Tally()
    for case in cases:
        image, other = case.image, case.others[0]
        for name, change in edits.TAMPERING.items():
            changed, truth = change(image, other)
            tally.add(name, case.decide(changed), truth)
            tally.add(f"{name}, then JPEG 75", case.decide(wear.jpeg(changed, 75)), truth)
        changed, truth = forgery.paste(image, other.resize(image.size), random, 0.2)
        size = "a megapixel" if image.width * image.height >= MEGAPIXEL else "a smaller size"
        tally.add(f"A paste of 20% of the side, at {size}", case.decide(changed), truth)
    tally.show()


def copies(cases: Iterable[Case]) -> None:
    tally = Tally()
    for case in cases:
        covers = {"an unrelated picture": case.others[0], "the same subject": case.same_subject}
        for name, cover in covers.items():
            if cover:
                tally.add(f"Copied to {name}", case.decide(forgery.copy_mark(case.image, cover)))
        for share in GHOSTS:
            ghosted = forgery.copy_mark(case.image, case.same_subject or case.others[0], share)
            tally.add(f"With a ghost of {share:.0%}", case.decide(ghosted))
    tally.show()


SECTIONS = {f.__name__: f for f in (honest, geometry, rotations, tampering, copies)}
