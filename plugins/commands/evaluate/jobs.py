"""The model work of an evaluation. Each job takes its settings, a builder, and rows."""

import copy
import hashlib
from collections.abc import Sequence

import numpy as np
from PIL import Image

from sealmark.core.attacks import Attacked, Scene, Victim
from sealmark.core.errors import CalibrationError, ItemError, first_line
from sealmark.core.io.images import read_image
from sealmark.core.keys import Key, encode_labels
from sealmark.core.profiles.factories import Factory
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.profiles.profile import Profile, Tables
from sealmark.core.profiles.stack import StackBuilder
from sealmark.core.sealing.steps import Request, generate_plain, seal_once
from sealmark.core.verdict import Effort
from sealmark.core.verifying.decision import Outcome
from sealmark.core.verifying.steps import examine
from sealmark.plugins.commands.evaluate.series import Item, Record
from sealmark.plugins.lib.calibration.procedure import fit


def generate(profile: Profile, builder: StackBuilder, requests: Sequence[Request]) -> list[Item]:
    made = generate_plain(builder.assemble(profile), requests)
    return [Item(images={"image": one.image}) for one in made]


def seal(
    profile: Profile, seed: int, builder: StackBuilder, requests: Sequence[Request]
) -> list[Item]:
    made = seal_once(LoadedKey.of(_key("evaluation", seed), builder.assemble(profile)), requests)
    return [Item(images={"image": one.image}) for one in made]


def attack(
    profile: Profile,
    table: Tables,
    scene: Scene | None,
    builder: StackBuilder,
    victims: Sequence[Victim],
) -> list[Item]:
    scene = scene or Scene(builder.assemble(profile).generator)
    attacker = Factory(builder.catalog.get("attack", table["name"])).build(table, {})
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
    builder: StackBuilder,
    rows: Sequence[tuple[Image.Image, Image.Image | None]],
) -> list[Item]:
    """Each row is an image, and the true mask of what was pasted on it."""
    key = LoadedKey.of(_key("evaluation", seed), builder.assemble(profile))
    outcomes = examine([key], [read_image(image) for image, _ in rows], fpr, effort)
    return [Item(_measured(o, truth)) for o, (_, truth) in zip(outcomes, rows, strict=True)]


def calibrate(
    profile: Profile,
    seed: int,
    random: np.random.Generator,
    builder: StackBuilder,
    rows: Sequence[Sequence[Request]],
) -> list[Item]:
    try:
        calibration = fit(builder, profile, _key("calibration", seed), rows[0], random)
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
        "layout_angle": decision.layout_angle,
        "region_score": judgement.region_score if judgement else None,
    }
    if truth is not None:
        true, mask = np.asarray(truth), decision.mask()
        guess = np.asarray(mask) > 127 if mask else np.zeros_like(true)
        record["iou"] = float((true & guess).sum() / max(1, (true | guess).sum()))
    return record
