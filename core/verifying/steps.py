"""Verifying: read each picture, search for the mark, then decide."""

import math
from collections.abc import Callable, Iterable, Sequence

from sealmark.core.batches import isolating
from sealmark.core.errors import ImageError, ItemError
from sealmark.core.io.images import MAX_PIXELS, Attachment, Picture, Source, read_image, source_path
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.verdict import Decision, Effort, Failure
from sealmark.core.verifying.decision import Outcome, conclude
from sealmark.core.verifying.options import DEFAULT_FPR, Options
from sealmark.core.verifying.search import search

Inspect = Callable[[bytes], Iterable[Attachment]]
_MOST_PIXELS_HELD = 4_000_000


def read_or_fail(
    source: Source, inspect: Inspect = lambda data: (), max_pixels: int = MAX_PIXELS
) -> Picture | Failure:
    try:
        return read_image(source, inspect, max_pixels)
    except ImageError as error:
        return Failure(source_path(source), error)


def read_and_decide(
    keys: Sequence[LoadedKey],
    sources: Sequence[Source],
    options: Options,
    inspect: Inspect = lambda data: (),
) -> list[Decision | Failure]:
    """Large pictures go in smaller batches, whose memory is used again by the next."""
    results: list[Decision | Failure] = []
    held: list[Picture | Failure] = []
    for source in sources:
        held.append(read_or_fail(source, inspect))
        if (
            sum(math.prod(one.image.size) for one in held if isinstance(one, Picture))
            >= _MOST_PIXELS_HELD
        ):
            results += decide(keys, held, options)
            held = []
    return results + decide(keys, held, options)


def decide(
    keys: Sequence[LoadedKey], read: Sequence[Picture | Failure], options: Options
) -> list[Decision | Failure]:
    """Examine a batch, in which a picture that can't be read or computed fails alone."""

    def work(batch: Sequence[Picture]) -> list[Decision]:
        outcomes = examine(keys, batch, options.fpr, Effort(options.effort), options.explain)
        return [outcome.decision for outcome in outcomes]

    decisions = iter(isolating(work, [one for one in read if isinstance(one, Picture)]))
    results = (one if isinstance(one, Failure) else next(decisions) for one in read)
    return [
        Failure(one.path, result) if isinstance(result, ItemError) else result
        for one, result in zip(read, results, strict=True)
    ]


def examine(
    keys: Sequence[LoadedKey],
    pictures: Sequence[Picture],
    fpr: float = DEFAULT_FPR,
    effort: Effort = Effort.QUICK,
    explain: bool = False,
) -> list[Outcome]:
    """The search locates each picture, estimates its noise, detects the mark and checks content.
    The verdict follows from what it found. Nothing is recorded.
    """
    options = Options(fpr, effort, explain)
    results = search(keys, [picture.image for picture in pictures], fpr, effort)
    return [
        conclude(picture, result, keys, options)
        for picture, result in zip(pictures, results, strict=True)
    ]
