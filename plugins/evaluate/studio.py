"""Says which images an evaluation needs. All variants meet the same prompts and seeds."""

import zlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from enum import IntEnum
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import ValidationError

from sealmark.core.attacks import Scene, Victim
from sealmark.core.catalog import ROLES
from sealmark.core.errors import CalibrationError
from sealmark.core.profile import Calibration, Profile, describe_fault
from sealmark.core.sealing import Request
from sealmark.core.stack import Stack, Workshop
from sealmark.plugins.attacks.forgery import unrelated_prompt
from sealmark.plugins.calibrate.procedure import MIN_PROMPTS
from sealmark.plugins.evaluate import jobs
from sealmark.plugins.evaluate.fingerprints import software, source_digest
from sealmark.plugins.evaluate.plan import Assault, Plan, Variant
from sealmark.plugins.evaluate.series import Album, Here, Job, Record, Series
from sealmark.plugins.ray.options import Workers

Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]


class Set(IntEnum):
    """Sets of requests. No two share a seed."""

    MAIN = 0
    OTHERS = 1
    """For each of the main set, a prompt that means something else."""
    REFERENCE = 2
    """The main set's prompts again."""
    ONE_PROMPT = 3
    CALIBRATION = 4


class Studio:
    def __init__(
        self,
        workshop: Workshop,
        plan: Plan,
        folder: Path,
        progress: Progress,
        workers: Workers | None,
    ) -> None:
        self.workshop, self.plan = workshop, plan
        self._folder, self._progress = folder, progress
        self._workers = workers or Here(workshop)
        self._shared = software(), plan.seed, plan.prompts, plan.calibration_prompts
        self._asked = [value for value in workshop.hardware.values() if value]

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
            series.fill(count, row, job, Here(self.workshop) if here else self._workers, advance)
        return series

    def stack(self, variant: Variant) -> Stack:
        """The variant's, calibrated. Raises `CalibrationError`."""
        profile = variant.profile
        if variant.is_fitted(self.workshop):
            fitted = self._calibration(profile.calibrated(None)).model_dump()
            try:
                profile = profile.calibrated(Calibration(**fitted | variant.thresholds))
            except ValidationError as error:
                raise CalibrationError(
                    f"with the fitted ones, it has {describe_fault(error)}"
                ) from None
        return self.workshop.assemble(profile)

    def request(self, stack: Stack, kind: Set, index: int) -> Request:
        plan = self.plan
        prompts = plan.calibration_prompts if kind == Set.CALIBRATION else plan.prompts
        prompt = prompts[0 if kind == Set.ONE_PROMPT else index % len(prompts)]
        if kind == Set.OTHERS:
            spare = plan.calibration_prompts if len(prompts) < MIN_PROMPTS else ()
            prompt = unrelated_prompt(prompt, [*prompts, *spare], self._random("others", index))
        return Request(prompt, plan.seed + (kind << 32) + index, stack.generator.sizes[0])

    def unmarked(self, stack: Stack, count: int, kind: Set = Set.MAIN) -> Series:
        settings = "unmarked", kind, self._describe(stack.profile, ["generator"])
        row, job = partial(self.request, stack, kind), partial(jobs.generate, stack.profile)
        return self.series("Generating unmarked images", settings, count, row, job)

    def marked(self, stack: Stack, count: int, kind: Set = Set.MAIN) -> Series:
        """First attempts, with no self-check."""
        shaping = self._describe(stack.profile, ["generator", "embedder", "hasher", "sampler"])
        settings = "marked", kind, shaping, stack.profile.picture_digest()
        job = partial(jobs.seal, stack.profile, self.plan.seed)
        return self.series("Sealing", settings, count, partial(self.request, stack, kind), job)

    def attacked(self, stack: Stack, assault: Assault, count: int) -> Series:
        name, collects = assault.table["name"], getattr(assault.attack, "collects", 0)
        collection = range(count, count + collects)  # no victim is in it
        marked = self.marked(stack, collection.stop)
        unmarked = self.unmarked(stack, collection.stop if collects else 0)
        others = self.unmarked(stack, count, Set.OTHERS)
        pairs = [i for i in collection if marked.has(i) and unmarked.has(i)]

        def victim(index: int) -> Victim:
            own, other = (self.request(stack, kind, index) for kind in (Set.MAIN, Set.OTHERS))
            random = self._random(name, index)
            return Victim(
                marked.image(index), own.prompt, other.prompt, others.image(index), random
            )

        # A collection stays on this machine, and so does the attack that reads it.
        scene = Scene(stack.generator, Album(marked, pairs), Album(unmarked, pairs))
        job = partial(jobs.attack, stack.profile, assault.table, scene if collects else None)
        code = source_digest(self.workshop.catalog.get("attack", name))
        settings = "attacked", marked.digest, assault.table, code, pairs
        return self.series(f"Attacking: {assault.name}", settings, count, victim, job, collects > 0)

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
        stack, count = self.workshop.assemble(profile), self.plan.calibration_count
        requests = [self.request(stack, Set.CALIBRATION, i) for i in range(count)]
        job = partial(jobs.calibrate, profile, self.plan.seed, self._random("calibration", 0))
        settings = "calibration", self._describe(profile, ROLES), count
        (record,) = self.series("Calibrating", settings, 1, lambda _: requests, job).records(1)
        if "fit" not in record:
            raise CalibrationError(record.get("refused") or record["error"])
        return Calibration.model_validate(record["fit"])

    def _describe(self, profile: Profile, roles: Sequence[str]) -> list[object]:
        tables = [(role, table) for role in roles for table in profile.listed(role)]
        offers = (self.workshop.catalog.get(role, table["name"]) for role, table in tables)
        return [tables, *map(source_digest, offers)]

    def _random(self, purpose: str, index: int) -> np.random.Generator:
        return np.random.default_rng([self.plan.seed, zlib.crc32(purpose.encode()), index])
