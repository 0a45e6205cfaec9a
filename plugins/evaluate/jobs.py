"""The model work of an evaluation. Each job takes its settings, a workshop, and rows."""

import copy
import hashlib
from collections.abc import Sequence

import numpy as np
from PIL import Image

from sealmark.core.attacks import Attacked, Scene, Victim
from sealmark.core.effort import Effort
from sealmark.core.errors import CalibrationError, ItemError, first_line
from sealmark.core.factories import Factory
from sealmark.core.images import read_image
from sealmark.core.keys import Key, encode_labels
from sealmark.core.profile import Profile, Tables
from sealmark.core.sealing import Request, generate_plain, seal_once
from sealmark.core.signet import Signet
from sealmark.core.stack import Workshop
from sealmark.core.verifying import Outcome, examine
from sealmark.plugins.calibrate.procedure import fit
from sealmark.plugins.evaluate.series import Item, Record


def generate(profile: Profile, workshop: Workshop, requests: Sequence[Request]) -> list[Item]:
    made = generate_plain(workshop.assemble(profile), requests)
    return [Item(images={"image": one.image}) for one in made]


def seal(
    profile: Profile, seed: int, workshop: Workshop, requests: Sequence[Request]
) -> list[Item]:
    made = seal_once(Signet.of(_key("evaluation", seed), workshop.assemble(profile)), requests)
    return [Item(images={"image": one.image}) for one in made]


def attack(
    profile: Profile,
    table: Tables,
    scene: Scene | None,
    workshop: Workshop,
    victims: Sequence[Victim],
) -> list[Item]:
    scene = scene or Scene(workshop.assemble(profile).generator)
    attacker = Factory(workshop.catalog.get("attack", table["name"])).build(table, {})
    try:
        # On copies, since a batch that fails is tried again one by one.
        results = attacker.apply(copy.deepcopy(victims), scene)
        return [_kept(result) for _, result in zip(victims, results, strict=True)]
    except Exception as error:  # whatever an attack raises is counted against it
        raise ItemError(f"the attack failed ({first_line(error)})") from error


def verify(
    profile: Profile,
    seed: int,
    fpr: float,
    effort: Effort,
    workshop: Workshop,
    rows: Sequence[tuple[Image.Image, Image.Image | None]],
) -> list[Item]:
    """Each row is an image, and the true mask of what was pasted on it."""
    signet = Signet.of(_key("evaluation", seed), workshop.assemble(profile))
    outcomes = examine([signet], [read_image(image) for image, _ in rows], fpr, effort)
    return [Item(_measured(o, truth)) for o, (_, truth) in zip(outcomes, rows, strict=True)]


def calibrate(
    profile: Profile,
    seed: int,
    random: np.random.Generator,
    workshop: Workshop,
    rows: Sequence[Sequence[Request]],
) -> list[Item]:
    try:
        calibration = fit(workshop, profile, _key("calibration", seed), rows[0], random)
    except CalibrationError as error:
        return [Item({"refused": str(error)})]
    return [Item({"fit": calibration.model_dump()})]


def _key(purpose: str, seed: int) -> Key:
    """A throwaway: anyone who knows the seed can derive it, which is what lets a run resume."""
    return Key(hashlib.sha256(encode_labels(purpose, seed)).digest())


def _kept(result: Attacked) -> Item:
    images = {"image": read_image(result.image).image}
    if result.foreign is not None:
        if result.foreign.shape != result.image.size[::-1]:
            raise ValueError("its mask is not of its image's size")
        images["foreign"] = Image.fromarray(result.foreign.astype(bool))
    return Item(images=images)


def _measured(outcome: Outcome, truth: Image.Image | None) -> Record:
    decision, judgement = outcome.decision, outcome.judgement
    record: Record = {
        "verdict": str(decision.verdict),
        "accepted": decision.ok,
        "score": float(outcome.score),
        "log10_p": float(decision.log10_p),
        "angle": decision.angle,
        "region_score": judgement.region_score if judgement else None,
    }
    if truth is not None:
        true, mask = np.asarray(truth), decision.mask()
        guess = np.asarray(mask) > 127 if mask else np.zeros_like(true)
        record["iou"] = float((true & guess).sum() / max(1, (true | guess).sum()))
    return record
