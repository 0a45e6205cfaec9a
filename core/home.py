"""The Python API: a home's keys, ready to seal and verify."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Protocol

from sealmark.core.batches import batched, isolating
from sealmark.core.errors import ImageError, ItemError, PluginError, RequestError
from sealmark.core.images import Picture, Source, read_image, source_path
from sealmark.core.sealing import Request, Sealed, generate_plain, seal
from sealmark.core.signet import Signet
from sealmark.core.sizes import Size
from sealmark.core.stack import Workshop
from sealmark.core.verdict import Decision, Effort, Failure
from sealmark.core.verifying import DEFAULT_FPR, examine

MAX_SEED = 2**64 - 1
MAX_PROMPT_LENGTH = 10_000
MIN_FPR = 1e-100
_DRAWN_SEED_BITS = 48  # JSON readers keep this many exactly


class Keys(Protocol):
    """Where a home's keys come from."""

    def active(self) -> Signet:
        """The key that seals."""

    def all(self) -> Sequence[Signet]:
        """Every key that may have sealed an image, the likeliest first."""

    def profile_path(self, key_id: str) -> Path: ...


class Home:
    """What `sealmark.load` returns."""

    def __init__(self, path: Path, keys: Keys, workshop: Workshop) -> None:
        self.path = path
        self.keys = keys
        self.workshop = workshop

    def __repr__(self) -> str:
        return f"Home({str(self.path)!r})"

    def generate(
        self,
        prompt: str | None = None,
        *,
        seed: int | None = None,
        size: str | tuple[int, int] | None = None,
        watermark: bool = True,
    ) -> Sealed:
        """Make one sealed image. Raises `SelfCheckError` if no attempt verifies."""
        (result,) = self.generate_many([prompt], seed=seed, size=size, watermark=watermark)
        if isinstance(result, ItemError):
            raise result
        return result

    def generate_many(
        self,
        prompts: Iterable[str | None],
        *,
        seed: int | None = None,
        size: str | tuple[int, int] | None = None,
        watermark: bool = True,
    ) -> Iterator[Sealed | ItemError]:
        """Make an image for each prompt, in order; one that fails gives its error instead.

        Image i uses seed `seed + i`. With no seed, one is drawn.
        """
        if isinstance(prompts, str):
            raise RequestError("generate_many takes a list of prompts; use generate for one")
        signet = self.keys.active()
        chosen = self._size(signet, size)
        texts = [_prompt(signet, prompt) for prompt in prompts]
        first = secrets.randbits(_DRAWN_SEED_BITS) if seed is None else seed
        if not isinstance(first, Integral) or not 0 <= int(first) <= MAX_SEED + 1 - len(texts):
            raise RequestError(f"seed {seed!r} is out of range; use an integer from 0 to 2**64 - 1")
        requests = (Request(text, int(first) + i, chosen) for i, text in enumerate(texts))

        def work(batch: Sequence[Request]) -> Sequence[Sealed | ItemError]:
            return seal(signet, batch) if watermark else generate_plain(signet.stack, batch)

        return (result for batch in batched(requests) for result in isolating(work, batch))

    def verify(
        self,
        image: Source,
        *,
        fpr: float = DEFAULT_FPR,
        effort: str = Effort.NORMAL,
        explain: bool = False,
    ) -> Decision:
        """Decide about a path, bytes or a PIL image. Raises if it can't be read or computed.

        With `explain`, the decision's evidence also keeps a preview and a caption.
        """
        (result,) = self.verify_many([image], fpr=fpr, effort=effort, explain=explain)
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
    ) -> Iterator[Decision | Failure]:
        """Decide about each image, in order and in batches; a bad one gives a `Failure`."""
        if isinstance(images, str | bytes | Path):
            raise RequestError("verify_many takes a list of images; use verify for one")
        if not MIN_FPR <= fpr < 1:
            raise RequestError(f"false-positive rate {fpr} is out of range; use one like 1e-6")
        if effort not in list(Effort):
            raise RequestError(f"no effort is named {effort!r}; choose from {', '.join(Effort)}")

        def decide(batch: Sequence[Picture]) -> list[Decision]:
            outcomes = examine(self.keys.all(), batch, fpr, Effort(effort), explain)
            return [outcome.decision for outcome in outcomes]

        return (result for batch in batched(images) for result in self._verify(batch, decide))

    def _verify(
        self, sources: Sequence[Source], decide: Callable[[Sequence[Picture]], list[Decision]]
    ) -> list[Decision | Failure]:
        results: dict[int, Decision | ItemError] = {}
        pictures: dict[int, Picture] = {}
        for index, source in enumerate(sources):
            try:
                pictures[index] = read_image(source)
            except ImageError as error:
                results[index] = error
        results |= zip(pictures, isolating(decide, list(pictures.values())), strict=True)
        decided = {i: result for i, result in results.items() if isinstance(result, Decision)}
        results |= zip(decided, self._announce(list(decided.values())), strict=True)
        return [
            Failure(source_path(sources[index]), result)
            if isinstance(result, ItemError)
            else result
            for index, result in sorted(results.items())
        ]

    def _announce(self, decisions: list[Decision]) -> list[Decision]:
        if not decisions:
            return decisions
        hooks = self.workshop.catalog.hooks
        for receipts in hooks.record_decisions(home=self, decisions=tuple(decisions)):
            if len(receipts) != len(decisions):
                raise PluginError("record_decisions must give one receipt for each decision")
            decisions = [replace(d, receipt=r) for d, r in zip(decisions, receipts, strict=True)]
        return decisions

    def _size(self, signet: Signet, size: str | tuple[int, int] | None) -> Size:
        generator = signet.stack.generator
        if size is None:
            return generator.sizes[0]
        chosen = Size.parse(size if isinstance(size, str) else "x".join(map(str, size)))
        generator.noise_shape(chosen)
        if chosen not in generator.sizes:
            raise RequestError(
                f"size {chosen} is not declared; use {', '.join(map(str, generator.sizes))}, or "
                f'add "{chosen}" to generator.sizes in {self.keys.profile_path(signet.key_id)}'
            )
        return chosen


def _prompt(signet: Signet, prompt: str | None) -> str:
    text, model = (prompt or "").strip(), signet.stack.profile.model
    if len(text) > MAX_PROMPT_LENGTH:
        raise RequestError(f"a prompt is over {MAX_PROMPT_LENGTH:,} characters; shorten it")
    if text != text.encode(errors="replace").decode():
        raise RequestError(f"prompt {text!a} is not valid Unicode; write it in UTF-8")
    if signet.stack.generator.prompted and not text:
        raise RequestError(f"model {model} needs a prompt; give one")
    if text and not signet.stack.generator.prompted:
        raise RequestError(f"model {model} is unconditional; leave out the prompt")
    return text
