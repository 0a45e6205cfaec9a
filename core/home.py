"""The Python API: a home's keys, ready to seal and verify."""

import logging
import secrets
import threading
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import replace
from functools import partial
from itertools import repeat
from numbers import Integral
from pathlib import Path
from typing import Any, Protocol

from sealmark.core.arrays import Floats
from sealmark.core.batches import batched, isolating
from sealmark.core.errors import (
    ImageError,
    ItemError,
    KeyringError,
    PluginError,
    RequestError,
    first_line,
)
from sealmark.core.io.images import (
    WORKING_SIDE,
    Attachment,
    Source,
    read_image,
)
from sealmark.core.io.sizes import Size
from sealmark.core.labels import checked_name
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.profiles.stack import StackBuilder
from sealmark.core.roles import Adjustments, InlineSampler
from sealmark.core.sealing.loops import LoopMarking, steps_of
from sealmark.core.sealing.marking import Decode
from sealmark.core.sealing.requests import adjusted, checked_prompt
from sealmark.core.sealing.sealed import Origin, Sealed, SignedFile
from sealmark.core.sealing.self_check import all_released
from sealmark.core.sealing.steps import Request, generate_plain, seal
from sealmark.core.verdict import Decision, Effort, Failure
from sealmark.core.verifying.options import (
    DEFAULT_FPR,
    Labels,
    Options,
)
from sealmark.core.verifying.steps import read_and_decide
from sealmark.core.verifying.threads import in_threads, tapering, thread_count

MAX_SEED = 2**64 - 1
_DRAWN_SEED_BITS = 48  # JSON readers keep this many exactly
_log = logging.getLogger(__name__)


class Keys(Protocol):
    """Where a home's keys come from."""

    def load_active(self) -> LoadedKey:
        """The key that seals. Its first use pins its models, and saves their revisions."""

    def load_all(self) -> Sequence[LoadedKey]:
        """Every key that may have sealed an image, the likeliest first. Any size that a profile
        newly declares is saved in the keyring.
        """

    def lost(self) -> Sequence[str]:
        """The ids of keys that the home once had, and that are neither here nor revoked."""

    def profile_path(self, key_id: str) -> Path: ...


class Home:
    """What `sealmark.load` returns."""

    def __init__(self, path: Path, keys: Keys, builder: StackBuilder) -> None:
        self.path = path
        self.keys = keys
        self.builder = builder
        self._recording = threading.Lock()

    def __repr__(self) -> str:
        return f"Home({str(self.path)!r})"

    def generate(
        self,
        prompt: str | None = None,
        *,
        seed: int | None = None,
        size: str | tuple[int, int] | None = None,
        watermark: bool = True,
        steps: int | None = None,
        guidance: float | None = None,
        negative_prompt: str | None = None,
        owner: str | None = None,
    ) -> Sealed:
        """Make one sealed image. Raises `SelfCheckError` if no attempt may be released."""
        results = self.generate_many(
            [prompt],
            seed=seed,
            size=size,
            watermark=watermark,
            steps=steps,
            guidance=guidance,
            negative_prompt=negative_prompt,
            owner=owner,
        )
        (sealed,) = all_released(results)
        return sealed

    def generate_many(
        self,
        prompts: Iterable[str | None],
        *,
        seed: int | None = None,
        size: str | tuple[int, int] | None = None,
        watermark: bool = True,
        steps: int | None = None,
        guidance: float | None = None,
        negative_prompt: str | None = None,
        owner: str | None = None,
    ) -> Iterator[Sealed | ItemError]:
        """Make an image for each prompt, in order; one that fails gives its error instead.

        Image i uses seed `seed + i`. With no seed, one is drawn. `steps` and `guidance` take the
        place of the profile's. `owner` is kept beside each image's record in the audit log.
        """
        if isinstance(prompts, str):
            raise RequestError("generate_many takes a list of prompts; use generate for one")
        if owner is not None and not watermark:
            raise RequestError("an image with no watermark has no record; leave out the owner")
        key, origin = self.keys.load_active(), self.origin(owner)
        chosen = self.declared_size(key, size)
        generator, variation = adjusted(key.stack, Adjustments(steps, guidance, negative_prompt))
        texts = [checked_prompt(key.stack, prompt) for prompt in prompts]
        first = secrets.randbits(_DRAWN_SEED_BITS) if seed is None else seed
        if not isinstance(first, Integral) or not 0 <= int(first) <= MAX_SEED + 1 - len(texts):
            raise RequestError(f"seed {seed!r} is out of range; use an integer from 0 to 2**64 - 1")
        requests = (
            Request(text, int(first) + i, chosen, variation) for i, text in enumerate(texts)
        )

        def work(batch: Sequence[Request]) -> Sequence[Sealed | ItemError]:
            if not watermark:
                plain = generate_plain(replace(key.stack, generator=generator), batch)
                return [self._finish(one) for one in plain]
            if (current := self.keys.load_active()).key_id != key.key_id and (
                current.stack.profile.generator != key.stack.profile.generator
            ):
                raise KeyringError("the active key changed its model during the run; start again")
            # A key that was revoked meanwhile seals no more.
            current = replace(current, stack=replace(current.stack, generator=generator))
            made = seal(current, batch, origin)
            fit = [one for one in made if isinstance(one, Sealed)]
            released = iter(isolating(lambda some: self.release(current, some, origin), fit))
            return [next(released) if isinstance(one, Sealed) else one for one in made]

        batches = batched(requests, partial(key.stack.batch_size, chosen))
        return (result for batch in batches for result in isolating(work, batch))

    def wrap(self, pipeline: Any) -> Any:
        """A stand-in for a diffusers pipeline that seals all that it makes. Call it as before.

        What can't be marked raises, with the reason.
        """
        wrapped = self.builder.catalog.hooks.wrap_pipeline(home=self, pipeline=pipeline)
        if wrapped is None:
            raise RequestError(f"a {type(pipeline).__name__} is no pipeline that a plugin can wrap")
        return wrapped

    def start_marking(
        self,
        sigmas: Sequence[float],
        decode: Decode,
        *,
        flow: bool = False,
        fresh: Sequence[float] | None = None,
        partial: bool = False,
        attempt: int = 1,
        altered: bool = False,
        owner: str | None = None,
    ) -> LoopMarking:
        """Begin to mark one batch in a sampling loop of your own.

        Args:
            sigmas: The noise level before each step, and after the last. A sample is the clean
                latents plus sigma times unit noise.
            decode: Turns a batch of clean latents into PIL images.
            flow: Whether the clean latents in a sample are scaled by 1 - sigma.
            fresh: For an ancestral sampler, the strength of the noise that each step adds.
            partial: Whether part of the picture is kept as it was, as in inpainting.
            attempt: Count it up to get another mark after a failed self-check.
            altered: Whether the loop starts from another image. `partial` implies it.
            owner: Kept beside each image's record in the audit log.
        """
        key, steps = self.keys.load_active(), steps_of(sigmas, flow, fresh)
        origin = self.origin(owner, altered or partial)
        return LoopMarking(key, steps, decode, attempt, partial, origin, self.release)

    def verify(
        self,
        image: Source,
        *,
        fpr: float = DEFAULT_FPR,
        effort: str = Effort.NORMAL,
        explain: bool = False,
        actor: str | None = None,
        case: str | None = None,
    ) -> Decision:
        """Decide about a path, bytes or a PIL image. Raises if it can't be read or computed.

        With `explain`, the decision's evidence also keeps a preview and a caption. `actor` and
        `case` go into the audit log.
        """
        (result,) = self.verify_many(
            [image], fpr=fpr, effort=effort, explain=explain, actor=actor, case=case
        )
        if isinstance(result, Failure):
            raise result.error
        return result

    def verify_many(
        self,
        images: Iterable[Source],
        *,
        fpr: float = DEFAULT_FPR,
        effort: str = Effort.NORMAL,
        explain: bool = False,
        actor: str | None = None,
        case: str | None = None,
        threads: int | None = None,
    ) -> Iterator[Decision | Failure]:
        """Decide about each image, in order and in batches; a bad one gives a `Failure`.

        By default there is a thread for each core, up to eight.
        """
        if isinstance(images, str | bytes | Path):
            raise RequestError("verify_many takes a list of images; use verify for one")
        options, labels = Options(fpr, effort, explain), repeat(Labels(actor, case))
        is_single = isinstance(images, Sized) and len(images) == 1
        count = thread_count(self.keys.load_all(), 1 if is_single else threads)

        def work(batch: Sequence[Source]) -> tuple[Sequence[LoadedKey], list[Decision | Failure]]:
            keys = self.keys.load_all()  # anew for each batch, so that a revocation takes hold
            return keys, read_and_decide(keys, batch, options, self.inspect)

        decided = in_threads(work, tapering(images, self.batch_size, count), count)
        return (one for keys, results in decided for one in self.record(results, labels, keys))

    def estimate_noise(self, image: Source) -> Floats:
        """What the active key's first inverter takes the image's initial noise to have been.

        The array is (channels, rows, columns), with a cell for every few pixels of the image as it
        is: nothing is resized or searched. No secret goes into it, and it is not logged.
        """
        picture = read_image(image)
        if picture.image.size != picture.size:
            raise ImageError(
                f"the image is over {WORKING_SIDE} pixels on a side; give a part of it"
            )
        # Asking for the active key by name would get it ready to seal, which may need the hub.
        keys = self.keys.load_all()
        key = next((one for one in keys if one.state == "active"), keys[0])
        return key.stack.inverters[0].estimate_whole(picture.image)

    # The steps of sealing and verifying, for plugins that run them in another way.

    def batch_size(self) -> int:
        """For verifying."""
        return min(key.stack.verifying_batch_size() for key in self.keys.load_all())

    def inspect(self, data: bytes) -> tuple[Attachment, ...]:
        """What plugins read in a file. That decides nothing, so its failure costs no verdict."""
        try:
            return tuple(self.builder.catalog.hooks.inspect_file(folder=self.path, data=data))
        except Exception as error:
            _log.warning("Files' metadata goes unreported: %s.", first_line(error))
            return ()

    def record(
        self,
        results: Sequence[Decision | Failure],
        labels: Iterable[Labels],
        loaded_keys: Sequence[LoadedKey],
    ) -> list[Decision | Failure]:
        """Give the decisions their labels and seal records, for listeners to log or withhold.

        No caller may see one sooner.
        """
        if lost := self.keys.lost():
            results = [_unless_guessed(result, lost[0]) for result in results]
        decisions = [
            replace(result, actor=own.actor, case=own.case)
            for result, own in zip(results, labels, strict=False)
            if isinstance(result, Decision)
        ]
        if not decisions:
            return list(results)
        with self._recording:
            recorded = iter(self._recorded(decisions, loaded_keys))
        return [next(recorded) if isinstance(r, Decision) else r for r in results]

    def _recorded(
        self, decisions: list[Decision], loaded_keys: Sequence[LoadedKey]
    ) -> list[Decision]:
        hooks = self.builder.catalog.hooks
        if records := hooks.find_records(home=self, decisions=tuple(decisions)):
            decisions = [replace(d, record=r) for d, r in zip(decisions, records, strict=True)]
        for receipts in hooks.record_decisions(
            home=self, decisions=tuple(decisions), signets=loaded_keys
        ):
            if len(receipts) != len(decisions):
                raise PluginError("record_decisions must give one receipt for each decision")
            decisions = [replace(d, receipt=r) for d, r in zip(decisions, receipts, strict=True)]
        return decisions

    def origin(self, owner: str | None, altered: bool = False) -> Origin:
        """Refuses, before any long work, an owner whom no listener would keep."""
        if owner is None:
            return Origin(None, altered)
        if not self.builder.catalog.hooks.keeps_records(folder=self.path):
            raise RequestError("an owner is kept beside the audit log; run `sealmark audit enable`")
        return Origin(checked_name(owner, "owner"), altered)

    def release(self, key: LoadedKey, sealed: Sequence[Sealed], origin: Origin) -> list[Sealed]:
        """Finish the files and have them recorded. No caller may see an image sooner."""
        owned = (replace(one, owner=origin.owner, altered=origin.altered) for one in sealed)
        finished = [self._finish(one) for one in owned]
        self.builder.catalog.hooks.record_seals(home=self, sealed=tuple(finished), key=key)
        return finished

    def _finish(self, sealed: Sealed) -> Sealed:
        """With whatever a plugin adds to its file. The pixels stay those that were checked."""
        file = self.builder.catalog.hooks.finish_file(folder=self.path, sealed=sealed)
        if file is None:
            return sealed
        png, manifest = file if isinstance(file, SignedFile) else (file, None)
        if read_image(png).image.tobytes() != sealed.image.tobytes():
            raise PluginError("finish_file changed the pixels; repair that plugin")
        return replace(sealed, png=png, manifest=manifest)

    def declared_size(self, key: LoadedKey, size: str | tuple[int, int] | None) -> Size:
        """Refuses a size that a verifier would not try."""
        generator = key.stack.generator
        if size is None:
            return generator.sizes[0]
        chosen = Size.parse(size if isinstance(size, str) else "x".join(map(str, size)))
        generator.noise_shape(chosen)
        if chosen not in generator.sizes and not isinstance(key.stack.sampler, InlineSampler):
            raise RequestError(
                f"size {chosen} is not declared; use {', '.join(map(str, generator.sizes))}, or "
                f'add "{chosen}" to generator.sizes in {self.keys.profile_path(key.key_id)}'
            )
        return chosen


def _unless_guessed(result: Decision | Failure, lost_key: str) -> Decision | Failure:
    if isinstance(result, Failure) or result.key_id:
        return result
    error = ItemError(
        "no mark was found, but the keyring has lost a key; restore a newer backup, or give the "
        f"key up with `sealmark keys revoke {lost_key}`"
    )
    return Failure(result.path, error)
