"""Sealing: generate with the mark going in, and check the result before anyone gets it."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL.Image import Image

from sealmark.core.arrays import Floats, checked
from sealmark.core.errors import PluginError, SelfCheckError
from sealmark.core.io.sizes import Size
from sealmark.core.keys import encode_labels, seed_noise
from sealmark.core.profiles.loaded_key import EMBEDDER, ImageMeaning, LoadedKey
from sealmark.core.profiles.stack import Stack
from sealmark.core.roles import InlineSampler
from sealmark.core.sealing.marking import Marking, Stepwise
from sealmark.core.sealing.sealed import UNKNOWN_ORIGIN, Origin, Sealed
from sealmark.core.sealing.self_check import with_retries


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


Renderer = Callable[[Sequence[Floats], bool], list[Image]]
"""Makes each request's image from its initial noise; or, if told so, its draft."""


def generate_plain(stack: Stack, requests: Sequence[Request]) -> list[Sealed]:
    """Unmarked images, for requests of one size."""
    images = stack.generate([r.prompt for r in requests], [r.noise(stack) for r in requests])
    return [Sealed.of(i, r.prompt, r.seed) for i, r in zip(images, requests, strict=True)]


def seal(
    key: LoadedKey, requests: Sequence[Request], origin: Origin
) -> list[Sealed | SelfCheckError]:
    """Sealed images, for requests of one size. Those that fall short are made again."""

    def make(indices: Sequence[int], attempt: int) -> list[Sealed]:
        return seal_once(key, [requests[index] for index in indices], attempt, origin)

    return with_retries(key, len(requests), make)


def seal_once(
    key: LoadedKey, requests: Sequence[Request], attempt: int = 1, origin: Origin = UNKNOWN_ORIGIN
) -> list[Sealed]:
    """One attempt, with no self-check: for measuring a scheme, not for releasing images."""
    stack, prompts = key.stack, [request.prompt for request in requests]
    made: Sequence[tuple[Image, str | None]]
    if isinstance(stack.sampler, InlineSampler) and isinstance(stack.generator, Stepwise):
        noise = np.stack([request.noise(stack) for request in requests])
        begin = partial(Marking, key, attempt=attempt, origin=origin)
        made = stack.generator.generate_marked(prompts, noise, begin)
    else:
        made = from_marked_noise(key, requests, attempt, origin, partial(stack.generate, prompts))
    return [
        Sealed.of(image, request.prompt, request.seed, attempt, key.key_id, seal_id)
        for request, (image, seal_id) in zip(requests, made, strict=True)
    ]


def from_marked_noise(
    key: LoadedKey, requests: Sequence[Request], attempt: int, origin: Origin, render: Renderer
) -> list[tuple[Image, str | None]]:
    """Draft, embed, have the sampler build the initial noise, and generate. Gives seal ids too."""
    stack, sampler = key.stack, key.stack.sampler
    plain = [request.noise(stack, attempt) for request in requests]
    tokens = [_token(stack, request, attempt, origin) for request in requests]
    drafts = [sampler.draft_noise(key.sampler_key, *p) for p in zip(plain, tokens, strict=True)]
    meanings = [ImageMeaning(key, _undrafted)] * len(requests)
    if any(draft is not None for draft in drafts):
        key.run_drift_check(EMBEDDER)
        images = render([checked(draft, plain[0].shape, "sampler") for draft in drafts], True)
        pairs = zip(stack.embed(images), images, strict=True)
        meanings = [ImageMeaning(key, vector.copy, image) for vector, image in pairs]
    rows = zip(plain, tokens, meanings, strict=True)
    samples = [sampler.sample(key.sampler_key, *row) for row in rows]
    images = render([checked(s.noise, plain[0].shape, "sampler") for s in samples], False)
    return [(image, sample.seal_id) for image, sample in zip(images, samples, strict=True)]


def _token(stack: Stack, request: Request, attempt: int, origin: Origin) -> bytes:
    """A digest of all that can change the picture, so that no two pictures share a nonce."""
    labels = stack.profile.picture_digest(), request.prompt, request.seed, *request.size, attempt
    return hashlib.sha256(encode_labels(*labels) + request.variation + origin.nonce_input).digest()


def _undrafted() -> Floats:
    raise PluginError("the sampler used meaning but gave no draft noise; repair that plugin")
