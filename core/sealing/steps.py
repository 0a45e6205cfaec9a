"""Sealing: draft, hash, sample, generate, and check the result before anyone gets it."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from PIL.Image import Image

from sealmark.core.arrays import Floats, checked
from sealmark.core.errors import PluginError, SelfCheckError
from sealmark.core.io.images import read_image, saved
from sealmark.core.io.sizes import Size
from sealmark.core.keys import encode_labels, seed_noise
from sealmark.core.profiles.loaded_key import EMBEDDER, ImageMeaning, LoadedKey
from sealmark.core.profiles.stack import Stack
from sealmark.core.verifying.options import DEFAULT_FPR
from sealmark.core.verifying.steps import examine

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


Renderer = Callable[[Sequence[Request], Sequence[Floats], bool], list[Image]]
"""Makes each request's image from its noise; or, if told so, its draft."""


def generate_plain(stack: Stack, requests: Sequence[Request]) -> list[Sealed]:
    """Unmarked images, for requests of one size."""
    images = stack.generate([r.prompt for r in requests], [r.noise(stack) for r in requests])
    return [
        Sealed(image, saved(image, "PNG"), request.prompt or None, request.seed)
        for image, request in zip(images, requests, strict=True)
    ]


def seal(
    loaded_key: LoadedKey, requests: Sequence[Request], render: Renderer | None = None
) -> list[Sealed | SelfCheckError]:
    """Sealed images, for requests of one size. Those that fall short are made again."""
    results: dict[int, Sealed | SelfCheckError] = {}
    pending = list(range(len(requests)))
    for attempt in range(1, MAX_ATTEMPTS + 1):
        made = seal_once(loaded_key, [requests[i] for i in pending], attempt, render)
        for index, sealed, fault in zip(pending, made, self_check(loaded_key, made), strict=True):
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


def self_check(loaded_key: LoadedKey, made: Sequence[Sealed]) -> list[str | None]:
    """For each image, how its encoded bytes fall short; None if it is fit to release.

    Only the first inverter is used, since that may be all that a verifier has.
    """
    loaded_key = replace(
        loaded_key, stack=replace(loaded_key.stack, inverters=loaded_key.stack.inverters[:1])
    )
    outcomes = examine([loaded_key], [read_image(sealed.png) for sealed in made], SELF_CHECK_FPR)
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
    loaded_key: LoadedKey,
    requests: Sequence[Request],
    attempt: int = 1,
    render: Renderer | None = None,
) -> list[Sealed]:
    """One attempt, with no self-check: for measuring a scheme, not for releasing images."""
    stack, key = loaded_key.stack, loaded_key.sampler_key
    render = render or partial(_render, stack)
    plain = [request.noise(stack, attempt) for request in requests]
    tokens = [_token(stack, request, attempt) for request in requests]
    drafts = [stack.sampler.draft_noise(key, *pair) for pair in zip(plain, tokens, strict=True)]
    vectors: Sequence[Floats | None] = [None] * len(requests)
    if any(draft is not None for draft in drafts):
        loaded_key.run_drift_check(EMBEDDER)
        noise = [checked(draft, plain[0].shape, "sampler") for draft in drafts]
        vectors = list(stack.embed(render(requests, noise, True)))
    samples = [
        stack.sampler.sample(key, own, token, ImageMeaning(loaded_key, partial(_drafted, vector)))
        for own, token, vector in zip(plain, tokens, vectors, strict=True)
    ]
    images = render(requests, [checked(s.noise, plain[0].shape, "sampler") for s in samples], False)
    return [
        Sealed(
            image,
            saved(image, "PNG"),
            r.prompt or None,
            r.seed,
            attempt,
            loaded_key.key_id,
            sample.seal_id,
        )
        for image, r, sample in zip(images, requests, samples, strict=True)
    ]


def _render(
    stack: Stack, requests: Sequence[Request], noise: Sequence[Floats], draft: bool
) -> list[Image]:
    return stack.generate([request.prompt for request in requests], noise, draft)


def _token(stack: Stack, request: Request, attempt: int) -> bytes:
    """A digest of all that can change the picture, so that no two pictures share a nonce."""
    labels = stack.profile.picture_digest(), request.prompt, request.seed, *request.size, attempt
    return hashlib.sha256(encode_labels(*labels) + request.variation).digest()


def _drafted(vector: Floats | None) -> Floats:
    if vector is None:
        raise PluginError("the sampler used meaning but gave no draft noise; repair that plugin")
    return vector
