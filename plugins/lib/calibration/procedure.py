"""Calibration: fit on half of the prompts, and count errors on the other half."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np
from PIL.Image import Image

from sealmark.core.arrays import Floats
from sealmark.core.batches import batched
from sealmark.core.errors import CalibrationError, RequestError
from sealmark.core.io.images import read_image
from sealmark.core.keys import Key
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.profiles.profile import Calibration, Profile
from sealmark.core.profiles.stack import Stack, StackBuilder
from sealmark.core.roles import Judgement
from sealmark.core.sealing.self_check import Grade, self_check
from sealmark.core.sealing.steps import Request, generate_plain
from sealmark.core.verdict import Verdict
from sealmark.core.verifying.decision import Outcome
from sealmark.core.verifying.steps import examine
from sealmark.plugins.lib.calibration import fitting
from sealmark.plugins.lib.calibration.examples import Examples, make_examples, pasted
from sealmark.plugins.lib.calibration.reader import (
    PICTURES,
    USEFUL_Z,
    FittedReader,
    fit_reader,
    with_reader,
)
from sealmark.plugins.lib.statistics import Rate

MIN_PROMPTS = 4
_ACCUSED = (Verdict.FORGED, Verdict.TAMPERED)


@dataclass(frozen=True)
class Calibrated:
    profile: Profile
    errors: dict[str, Rate]
    """On images that the fit did not see."""
    reader: FittedReader | None
    """One that was fitted now. The profile has it if it is useful."""


def calibrate(
    builder: StackBuilder,
    profile: Profile,
    prompts: Sequence[str],
    count: int,
    seed: int,
    keep_centre: bool = False,
    advance: Callable[[], None] = lambda: None,
    new_reader: bool = False,
) -> Calibrated:
    """Seal `count` images under a throwaway key. `advance` is called twice for each."""
    random = np.random.default_rng(seed)
    root = Key(random.bytes(32))
    profile = builder.assemble(profile).pin_models(strict=True)
    stack = builder.assemble(profile)
    seen, unseen = _requests(stack, prompts, count, random)
    reader = None
    if new_reader:
        reader = fit_reader(_with_noise(stack, seen, random), random)
        if reader.z >= USEFUL_Z:
            profile = with_reader(stack, reader.table)
    profile = profile.calibrated(fit(builder, profile, root, seen, random, keep_centre, advance))
    key = LoadedKey.of(root, builder.assemble(profile))
    examples = make_examples(key, unseen, random, advance)
    return Calibrated(profile, _errors(key, examples, random, advance), reader)


def takes_calibration(builder: StackBuilder, profile: Profile) -> bool:
    return "calibration" in builder.factory("detector", profile.detector).needs


def takes_region(profile: Profile) -> bool:
    """A detector with a region threshold of its own needs none fitted."""
    return "region" not in profile.detector


def fit(
    builder: StackBuilder,
    profile: Profile,
    root: Key,
    seen: Sequence[Request],
    random: np.random.Generator,
    keep_centre: bool = False,
    advance: Callable[[], None] = lambda: None,
) -> Calibration:
    """The centre and thresholds that these requests give, sealed under `root`."""
    stack = builder.assemble(profile)
    centre = profile.calibration.centre if profile.calibration else None
    measures_angles = stack.detector.needs_meaning == "to-judge"
    if measures_angles and not keep_centre:
        centre = _centre(stack, seen)

    # With no thresholds, the detector measures and accuses no one.
    key = LoadedKey.of(root, builder.assemble(profile.calibrated(Calibration(centre=centre))))
    examples = make_examples(key, seen, random, advance)
    clean = _judgements(key, [sealed.image for sealed in examples.sealed])
    forged = _judgements(key, examples.forged)
    honest = [*clean]
    for copies in examples.worn:
        honest += _judgements(key, copies)
        advance()
    accept = reject = None
    if measures_angles:
        accept, reject = fitting.fit_angles(_angles(honest), _angles(forged), stack.layout is None)
    elif len(clean) < len(seen) / 2 or (
        stack.detector.needs_meaning != "never" and len(forged) > len(seen) / 4
    ):
        raise CalibrationError(
            "this embedder can't tell related from unrelated images under this scheme "
            f"({len(clean)} of {len(seen)} sealed images verified, and {len(forged)} forgeries); "
            "choose another embedder or scheme"
        )
    scores = [j.region_score for j in (*honest, *forged) if j.region_score is not None]
    scores = scores if takes_region(profile) else []
    region = fitting.fit_region(scores)
    if scores and region is None:
        raise CalibrationError(
            f"the mark was mapped in only {len(scores)} images, too few to fit a region threshold; "
            "calibrate on more images, or choose another model or scheme"
        )
    thresholds = {"accept": accept, "reject": reject, "region": region}
    return Calibration.model_validate({"fitted": True, "centre": centre, **thresholds})


def _requests(
    stack: Stack, prompts: Sequence[str], count: int, random: np.random.Generator
) -> tuple[list[Request], list[Request]]:
    """Two halves that share no prompt and no seed."""
    distinct = list(dict.fromkeys(prompts))
    if not stack.generator.prompted:
        if distinct:
            raise RequestError(f"model {stack.profile.model} is unconditional; leave out --prompts")
        distinct = ["", ""]
    elif len(distinct) < MIN_PROMPTS:
        raise RequestError(
            f"calibration needs at least {MIN_PROMPTS} different prompts; give them with --prompts"
        )
    random.shuffle(distinct)
    seen, unseen = (
        [
            Request(prompt, int(random.integers(2**48)), stack.generator.sizes[0])
            for prompt in islice(cycle(distinct[half::2]), (count + 1 - half) // 2)
        ]
        for half in (0, 1)
    )
    return seen, unseen


def _with_noise(
    stack: Stack, like: Sequence[Request], random: np.random.Generator
) -> list[tuple[Image, Floats]]:
    """Unmarked pictures for a reader to be fitted on, each with its noise."""
    requests = [replace(r, seed=int(random.integers(2**48))) for r in islice(cycle(like), PICTURES)]
    made = [one.image for batch in batched(requests) for one in generate_plain(stack, batch)]
    return [(image, request.noise(stack)) for image, request in zip(made, requests, strict=True)]


def _centre(stack: Stack, requests: Sequence[Request]) -> str | None:
    batches = ([made.image for made in generate_plain(stack, b)] for b in batched(requests))
    centre = fitting.fit_centre(np.concatenate([stack.embed(images) for images in batches]))
    return None if centre is None else Calibration.encode_centre(centre)


def _outcomes(key: LoadedKey, images: Sequence[Image]) -> list[Outcome]:
    return [o for batch in batched(map(read_image, images)) for o in examine([key], batch)]


def _judgements(key: LoadedKey, images: Sequence[Image]) -> list[Judgement]:
    """Of those images in which the mark is found."""
    return [outcome.judgement for outcome in _outcomes(key, images) if outcome.judgement]


def _angles(judgements: Sequence[Judgement]) -> list[float]:
    return [judgement.angle for judgement in judgements if judgement.angle is not None]


def _errors(
    key: LoadedKey, examples: Examples, random: np.random.Generator, advance: Callable[[], None]
) -> dict[str, Rate]:
    def verdicts(images: Sequence[Image]) -> list[Verdict]:
        return [outcome.decision.verdict for outcome in _outcomes(key, images)]

    grades = [grade for batch in batched(examples.sealed) for grade, _ in self_check(key, batch)]
    released = [row for row, grade in enumerate(grades) if grade == Grade.FIT]
    worn: list[Verdict] = []
    for row, copies in enumerate(examples.worn):
        worn += verdicts(copies) if row in released else []
        advance()
    forged = verdicts([examples.forged[row] for row in released])
    patched = verdicts(pasted([examples.sealed[row].image for row in released], random))
    return {
        "First attempts that fail the self-check": Rate.of(g < Grade.FIT for g in grades),
        "Worn copies not found": Rate.of(v == Verdict.UNMARKED for v in worn),
        "Worn copies accused": Rate.of(v in _ACCUSED for v in worn),
        "Forgeries called authentic": Rate.of(v == Verdict.AUTHENTIC for v in forged),
        "Forgeries left undecided": Rate.of(v == Verdict.MARKED for v in forged),
        "Pastes not called tampered": Rate.of(v != Verdict.TAMPERED for v in patched),
    }
