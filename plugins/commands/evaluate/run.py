"""Runs one variant against every attack."""

from dataclasses import dataclass, field

from PIL.Image import Image

from sealmark.core.attacks import Goal
from sealmark.core.errors import CalibrationError
from sealmark.plugins.commands.evaluate.dataset import Dataset
from sealmark.plugins.commands.evaluate.metrics import median_seconds, summarise
from sealmark.plugins.commands.evaluate.plan import Variant
from sealmark.plugins.commands.evaluate.quality import Quality
from sealmark.plugins.commands.evaluate.series import Record, Series

CLEAN, UNMARKED = "clean", "unmarked"


@dataclass(frozen=True)
class Result:
    record: Record
    """As it stands in results.json."""
    samples: dict[str, tuple[Image, str]] = field(default_factory=dict)
    """By cell, its first image and that image's verdict."""


def run_variant(dataset: Dataset, variant: Variant, quality: Quality | None) -> Result:
    plan = dataset.plan
    record: Record = {"name": variant.name, "series": variant.series, "swept": variant.swept}
    try:
        stack = dataset.stack(variant)
    except CalibrationError as error:
        refusal = {"profile": variant.profile.tables(), "refused": str(error), "cells": {}}
        return Result(record | refusal)
    marked, plain = dataset.marked(stack, plan.count), dataset.unmarked(stack, plan.count)
    clean, unmarked = (dataset.verified(stack, images, plan.count) for images in (marked, plain))
    result = Result(record | {"profile": stack.profile.tables(), "refused": None})
    cells = result.record["cells"] = {}

    def add(name: str, goal: Goal | None, images: Series, records: list[Record]) -> Record:
        if first := next(((i, r) for i, r in enumerate(records) if "verdict" in r), None):
            result.samples[name] = images.image(first[0]), first[1]["verdict"]
        cell = cells[name] = summarise(goal, records, clean, unmarked)
        return cell

    add(UNMARKED, None, plain, unmarked)
    add(CLEAN, "removal", marked, clean)
    for spec in plan.attacks:
        count = plan.costly_count if getattr(spec.attack, "costly", False) else plan.count
        images = dataset.attacked(stack, spec, count)
        cell = add(spec.name, spec.attack.goal, images, dataset.verified(stack, images, count))
        cell |= {
            "attack": spec.table,
            "seconds_to_attack": median_seconds(images.records(count)),
        }
    result.record.update(
        seconds_to_seal=median_seconds(marked.records(plan.count)),
        seconds_to_generate=median_seconds(plain.records(plan.count)),
        quality=quality.measure(stack) if quality else None,
    )
    return result
