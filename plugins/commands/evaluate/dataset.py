"""Says which images an evaluation needs. All variants meet the same prompts and seeds."""

import zlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from enum import IntEnum
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from sealmark.core.attacks import Scene, Victim
from sealmark.core.batches import BATCH_SIZE
from sealmark.core.catalog import ROLES
from sealmark.core.errors import CalibrationError, ProfileError
from sealmark.core.profiles.profile import LAYOUT, Calibration, Profile
from sealmark.core.profiles.stack import Stack, StackBuilder
from sealmark.core.sealing.steps import Request
from sealmark.plugins.commands.evaluate import jobs
from sealmark.plugins.commands.evaluate.fingerprints import software, source_digest
from sealmark.plugins.commands.evaluate.plan import AttackSpec, Plan, Variant
from sealmark.plugins.commands.evaluate.series import (
    Job,
    LocalWorkers,
    Record,
    Series,
    StoredImages,
)
from sealmark.plugins.lib.calibration.procedure import MIN_PROMPTS
from sealmark.plugins.lib.forgery import unrelated_prompt
from sealmark.plugins.lib.ray.tasks import Workers

Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]


class Split(IntEnum):
    """Sets of requests. No two share a seed."""

    MAIN = 0
    OTHERS = 1
    """For each of the main set, a prompt that means something else."""
    REFERENCE = 2
    """The main set's prompts again."""
    ONE_PROMPT = 3
    CALIBRATION = 4


class Dataset:
    def __init__(
        self,
        builder: StackBuilder,
        plan: Plan,
        folder: Path,
        progress: Progress,
        workers: Workers | None,
    ) -> None:
        self.builder, self.plan = builder, plan
        self._folder, self._progress = folder, progress
        self._workers = workers or LocalWorkers(builder)
        # Ray's workers size nothing, and halve what doesn't fit.
        first = builder.assemble(plan.variants[0].profile)
        self._batch_size = (lambda: BATCH_SIZE) if workers else first.batch_size
        self._shared = software(), plan.seed, plan.prompts, plan.calibration_prompts
        self._asked = [value for value in builder.hardware.values() if value]

    def series(
        self,
        doing: str,
        settings: Sequence[object],
        count: int,
        row: Callable[[int], object],
        job: Job,
        here: bool = False,
    ) -> Series:
        """At least `count` items for these settings, made now or by an earlier run."""
        series = Series(self._folder, self._shared, *self._asked, *settings)
        with self._progress(doing, count) as advance:
            series.fill(
                count,
                row,
                job,
                LocalWorkers(self.builder) if here else self._workers,
                advance,
                self._batch_size,
            )
        return series

    def stack(self, variant: Variant) -> Stack:
        """The variant's, calibrated. Raises `CalibrationError`."""
        profile = variant.profile
        if variant.is_fitted(self.builder):
            fitted = self._calibration(profile.calibrated(None)).model_dump()
            profile = profile.calibrated(Calibration(**fitted | variant.thresholds))
        try:
            return self.builder.assemble(profile)
        except ProfileError as error:
            raise CalibrationError(f"with the fitted thresholds, {error}") from None

    def request(self, stack: Stack, kind: Split, index: int) -> Request:
        plan = self.plan
        prompts = plan.calibration_prompts if kind == Split.CALIBRATION else plan.prompts
        prompt = prompts[0 if kind == Split.ONE_PROMPT else index % len(prompts)]
        if kind == Split.OTHERS:
            spare = plan.calibration_prompts if len(prompts) < MIN_PROMPTS else ()
            prompt = unrelated_prompt(prompt, [*prompts, *spare], self._random("others", index))
        return Request(prompt, plan.seed + (kind << 32) + index, stack.generator.sizes[0])

    def unmarked(self, stack: Stack, count: int, kind: Split = Split.MAIN) -> Series:
        settings = "unmarked", kind, self._describe(stack.profile, ["generator"])
        row, job = partial(self.request, stack, kind), partial(jobs.generate, stack.profile)
        return self.series("Generating unmarked images", settings, count, row, job)

    def marked(self, stack: Stack, count: int, kind: Split = Split.MAIN) -> Series:
        """First attempts, with no self-check."""
        shaping = self._describe(
            stack.profile, ["generator", "embedder", LAYOUT, "hasher", "sampler"]
        )
        settings = "marked", kind, shaping, stack.profile.picture_digest()
        job = partial(jobs.seal, stack.profile, self.plan.seed)
        return self.series("Sealing", settings, count, partial(self.request, stack, kind), job)

    def attacked(self, stack: Stack, spec: AttackSpec, count: int) -> Series:
        name, collects = spec.table["name"], getattr(spec.attack, "collects", 0)
        collection = range(count, count + collects)  # no victim is in it
        marked = self.marked(stack, collection.stop)
        unmarked = self.unmarked(stack, collection.stop if collects else 0)
        others = self.unmarked(stack, count, Split.OTHERS)
        pairs = [i for i in collection if marked.has(i) and unmarked.has(i)]

        def victim(index: int) -> Victim:
            own, other = (self.request(stack, kind, index) for kind in (Split.MAIN, Split.OTHERS))
            random = self._random(name, index)
            return Victim(
                marked.image(index), own.prompt, other.prompt, others.image(index), random
            )

        # A collection stays on this machine, and so does the attack that reads it.
        scene = Scene(stack.generator, StoredImages(marked, pairs), StoredImages(unmarked, pairs))
        job = partial(jobs.attack, stack.profile, spec.table, scene if collects else None)
        code = source_digest(self.builder.catalog.get("attack", name))
        settings = "attacked", marked.digest, spec.table, code, pairs
        return self.series(f"Attacking: {spec.name}", settings, count, victim, job, collects > 0)

    def verified(self, stack: Stack, images: Series, count: int) -> list[Record]:
        def row(index: int) -> tuple[Image.Image, Image.Image | None]:
            pasted = images.has(index, "foreign")
            return images.image(index), images.image(index, "foreign") if pasted else None

        plan, profile = self.plan, stack.profile
        whole = self._describe(profile, ROLES), profile.tables().get("calibration")
        settings = "verified", images.digest, whole, plan.fpr, plan.effort
        job = partial(jobs.verify, profile, plan.seed, plan.fpr, plan.effort)
        return self.series("Verifying", settings, count, row, job).records(count)

    def _calibration(self, profile: Profile) -> Calibration:
        stack, count = self.builder.assemble(profile), self.plan.calibration_count
        requests = [self.request(stack, Split.CALIBRATION, i) for i in range(count)]
        job = partial(jobs.calibrate, profile, self.plan.seed, self._random("calibration", 0))
        settings = "calibration", self._describe(profile, ROLES), count
        (record,) = self.series("Calibrating", settings, 1, lambda _: requests, job).records(1)
        if "fit" not in record:
            raise CalibrationError(record.get("refused") or record["error"])
        return Calibration.model_validate(record["fit"])

    def _describe(self, profile: Profile, roles: Sequence[str]) -> list[object]:
        tables = [(role, table) for role in roles for table in profile.listed(role)]
        registrations = (self.builder.registration(role, table) for role, table in tables)
        return [tables, *map(source_digest, registrations)]

    def _random(self, purpose: str, index: int) -> np.random.Generator:
        return np.random.default_rng([self.plan.seed, zlib.crc32(purpose.encode()), index])
