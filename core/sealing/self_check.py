"""Verifies each new image before anyone gets it, and has those that fall short made again."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from enum import IntEnum

from sealmark.core.errors import ItemError, SelfCheckError
from sealmark.core.io.images import read_image
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.sealing.sealed import Sealed
from sealmark.core.verdict import Verdict
from sealmark.core.verifying.decision import Outcome
from sealmark.core.verifying.options import DEFAULT_FPR
from sealmark.core.verifying.steps import examine

MAX_ATTEMPTS = 4
SELF_CHECK_FPR = DEFAULT_FPR / 100
"""Stricter than a verifier's, which has to spread its rate over more keys and more tries."""


class Grade(IntEnum):
    UNFIT = 0
    """Its mark is not found, or it would be accused."""
    LIMITED = 1
    """It is weak, and was sealed in a way that another attempt would not improve on."""
    WEAK = 2
    NARROW = 3
    """It has the best verdict, with too little to spare."""
    FIT = 4


Attempt = Callable[[Sequence[int], int], Sequence[Sealed]]
"""Makes the images with these indices, at an attempt that counts from 1."""


def self_check(key: LoadedKey, made: Sequence[Sealed]) -> list[tuple[Grade, Sealed]]:
    """Each image gets the verdict and the seal id that a verifier will report.

    Only the first inverter is used, since that may be all that a verifier has.
    """
    key = replace(key, stack=replace(key.stack, inverters=key.stack.inverters[:1]))
    outcomes = examine([key], [read_image(sealed.png) for sealed in made], SELF_CHECK_FPR)
    return [
        (
            _grade(one, o),
            replace(one, verdict=o.decision.verdict, seal_id=o.decision.seal_id or one.seal_id),
        )
        for one, o in zip(made, outcomes, strict=True)
    ]


def with_retries(
    key: LoadedKey, count: int, make: Attempt, attempts: int = MAX_ATTEMPTS, hint: str = ""
) -> list[Sealed | SelfCheckError]:
    """The best attempt at each image. `hint` names what may keep a mark from being found."""
    best: dict[int, tuple[Grade, Sealed]] = {}
    pending = list(range(count))
    for attempt in range(1, attempts + 1):
        for index, checked in zip(pending, self_check(key, make(pending, attempt)), strict=True):
            if index not in best or checked[0] >= best[index][0]:
                best[index] = checked
        pending = [index for index in pending if best[index][0] not in (Grade.LIMITED, Grade.FIT)]
        if not pending:
            break
    return [
        sealed if grade > Grade.UNFIT else _failure(key, sealed, hint)
        for grade, sealed in best.values()
    ]


def all_released(results: Iterable[Sealed | ItemError]) -> list[Sealed]:
    """The images; or the first failure, raised."""
    released = []
    for result in results:
        if isinstance(result, ItemError):
            raise result
        released.append(result)
    return released


def _grade(sealed: Sealed, outcome: Outcome) -> Grade:
    decision, judgement = outcome.decision, outcome.judgement
    if decision.verdict not in (Verdict.AUTHENTIC, Verdict.MARKED) or judgement is None:
        return Grade.UNFIT
    if decision.seal_id != sealed.seal_id:  # as when an older mark outweighs the new one
        return Grade.WEAK
    if judgement.limited:
        return Grade.FIT if decision.ok else Grade.LIMITED
    if not decision.ok:
        return Grade.WEAK
    return Grade.NARROW if judgement.narrow or decision.geometry else Grade.FIT


def _failure(key: LoadedKey, sealed: Sealed, hint: str) -> SelfCheckError:
    size, usual = sealed.image.size, key.stack.generator.sizes[0]
    if 2 * size[0] * size[1] <= usual.width * usual.height:
        cause = f"a size of {size[0]}x{size[1]} has little room for the mark, so try {usual}"
    elif sealed.verdict == Verdict.UNMARKED:
        cause = hint or "it may be too plain to carry the mark, so try another seed or prompt"
    else:
        cause = hint or "it changed too much after its mark went in, so try more steps"
    times = "once" if sealed.attempts == 1 else f"{sealed.attempts} times"
    return SelfCheckError(
        f"the image failed its self-check {times} (it read as {sealed.verdict}); {cause}"
    )
