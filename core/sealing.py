"""Sealing: draft, hash, sample, generate, and check the result before anyone gets it."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from PIL.Image import Image

from sealmark.core.arrays import Floats, Integers, checked
from sealmark.core.errors import PluginError, SelfCheckError
from sealmark.core.images import read_image, saved
from sealmark.core.keys import encode_labels, seed_noise
from sealmark.core.signet import EMBEDDER, Signet
from sealmark.core.sizes import Size
from sealmark.core.stack import Stack
from sealmark.core.verifying import DEFAULT_FPR, examine

MAX_ATTEMPTS = 4
SELF_CHECK_FPR = DEFAULT_FPR / 100
"""Stricter than a verifier's, which has to spread its rate over more keys and more tries."""


@dataclass(frozen=True)
class Request:
    prompt: str
    """Empty for an unconditional model."""
    seed: int
    size: Size
    variation: bytes = b""
    """Stands for all else that can change the picture, beside the profile."""

    def noise(self, stack: Stack, attempt: int = 1) -> Floats:
        return seed_noise(self.seed, attempt, *stack.generator.noise_shape(self.size))


@dataclass(frozen=True)
class Sealed:
    """A generated image. Without a watermark, `key_id` and `seal_id` are None."""

    image: Image = field(repr=False)
    png: bytes = field(repr=False)
    """The very bytes that passed the self-check."""
    prompt: str | None
    seed: int
    attempts: int = 1
    key_id: str | None = None
    seal_id: str | None = None


Painter = Callable[[Sequence[Request], Sequence[Floats], bool], list[Image]]
"""Makes each request's image from its noise; or, if told so, its draft."""


def generate_plain(stack: Stack, requests: Sequence[Request]) -> list[Sealed]:
    """Unmarked images, for requests of one size."""
    images = stack.generate([r.prompt for r in requests], [r.noise(stack) for r in requests])
    return [
        Sealed(image, saved(image, "PNG"), request.prompt or None, request.seed)
        for image, request in zip(images, requests, strict=True)
    ]


def seal(
    signet: Signet, requests: Sequence[Request], paint: Painter | None = None
) -> list[Sealed | SelfCheckError]:
    """Sealed images, for requests of one size. Those that fall short are made again."""
    results: dict[int, Sealed | SelfCheckError] = {}
    pending = list(range(len(requests)))
    for attempt in range(1, MAX_ATTEMPTS + 1):
        made = seal_once(signet, [requests[i] for i in pending], attempt, paint)
        for index, sealed, fault in zip(pending, made, self_check(signet, made), strict=True):
            results[index] = (
                sealed
                if fault is None
                else SelfCheckError(
                    f"the image failed its self-check {attempt} times (the last attempt {fault}); "
                    "try another seed or prompt"
                )
            )
        if not (pending := [i for i in pending if isinstance(results[i], SelfCheckError)]):
            break
    return [results[index] for index in range(len(requests))]


def self_check(signet: Signet, made: Sequence[Sealed]) -> list[str | None]:
    """For each image, how its encoded bytes fall short; None if it is fit to release.

    Only the first inverter is used, since that may be all that a verifier has.
    """
    signet = replace(signet, stack=replace(signet.stack, inverters=signet.stack.inverters[:1]))
    outcomes = examine([signet], [read_image(sealed.png) for sealed in made], SELF_CHECK_FPR)
    faults: list[str | None] = []
    for sealed, outcome in zip(made, outcomes, strict=True):
        decision, judgement = outcome.decision, outcome.judgement
        if not decision.ok or judgement is None:
            faults.append(f"read as {decision.verdict}")
        elif judgement.narrow or decision.seal_id != sealed.seal_id or decision.geometry:
            faults.append(f"was too narrowly {decision.verdict}")
        else:
            faults.append(None)
    return faults


def seal_once(
    signet: Signet, requests: Sequence[Request], attempt: int = 1, paint: Painter | None = None
) -> list[Sealed]:
    """One attempt, with no self-check: for measuring a scheme, not for releasing images."""
    stack, key = signet.stack, signet.sampler_key
    paint = paint or partial(_paint, stack)
    plain = [request.noise(stack, attempt) for request in requests]
    tokens = [_token(stack, request, attempt) for request in requests]
    drafts = [stack.sampler.draft_noise(key, *pair) for pair in zip(plain, tokens, strict=True)]
    vectors: Sequence[Floats | None] = [None] * len(requests)
    if any(draft is not None for draft in drafts):
        signet.check(EMBEDDER)
        noise = [checked(draft, plain[0].shape, "sampler") for draft in drafts]
        vectors = list(stack.embed(paint(requests, noise, True)))
    samples = [
        stack.sampler.sample(key, own, token, partial(_meaning, signet, vector))
        for own, token, vector in zip(plain, tokens, vectors, strict=True)
    ]
    images = paint(requests, [checked(s.noise, plain[0].shape, "sampler") for s in samples], False)
    return [
        Sealed(
            image,
            saved(image, "PNG"),
            r.prompt or None,
            r.seed,
            attempt,
            signet.key_id,
            sample.seal_id,
        )
        for image, r, sample in zip(images, requests, samples, strict=True)
    ]


def _paint(
    stack: Stack, requests: Sequence[Request], noise: Sequence[Floats], draft: bool
) -> list[Image]:
    return stack.generate([request.prompt for request in requests], noise, draft)


def _token(stack: Stack, request: Request, attempt: int) -> bytes:
    """A digest of all that can change the picture, so that no two pictures share a nonce."""
    labels = stack.profile.picture_digest(), request.prompt, request.seed, *request.size, attempt
    return hashlib.sha256(encode_labels(*labels) + request.variation).digest()


def _meaning(signet: Signet, vector: Floats | None, context: bytes, patches: int) -> Integers:
    if vector is None:
        raise PluginError("the sampler used meaning but gave no draft noise; repair that plugin")
    return signet.symbols(vector, context, patches)
