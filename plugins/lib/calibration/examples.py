"""Images whose truth is known: sealed, worn, forged and pasted on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from PIL.Image import Image

from sealmark.core.batches import batched
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.sealing.sealed import Sealed
from sealmark.core.sealing.steps import Request, seal_once
from sealmark.plugins.lib import wear
from sealmark.plugins.lib.forgery import paste, reuse_noise, unrelated_prompt

_MINIATURE_SIDE = 128


@dataclass
class Examples:
    """Row i of each list comes from sealed image i. All are first attempts."""

    sealed: list[Sealed] = field(default_factory=list)
    worn: list[list[Image]] = field(default_factory=list)
    forged: list[Image] = field(default_factory=list)


def make_examples(
    key: LoadedKey,
    requests: Sequence[Request],
    random: np.random.Generator,
    advance: Callable[[], None],
) -> Examples:
    examples = Examples()
    prompts = list(dict.fromkeys(request.prompt for request in requests))
    for batch in batched(requests):
        sealed = seal_once(key, batch)
        images = [one.image for one in sealed]
        others = [unrelated_prompt(request.prompt, prompts, random) for request in batch]
        examples.sealed += sealed
        examples.forged += reuse_noise(key.stack.generator, images, others)
        for image in images:
            examples.worn.append(_worn_copies(image, random))
            advance()
    return examples


def pasted(images: Sequence[Image], random: np.random.Generator) -> list[Image]:
    """Each image with a patch of the one before it."""
    return [paste(image, images[row - 1], random)[0] for row, image in enumerate(images)]


def _worn_copies(image: Image, random: np.random.Generator) -> list[Image]:
    if min(image.size) < _MINIATURE_SIDE:  # harsher wear leaves so small an image no mark to judge
        mild = wear.blur(image, 0.5), wear.add_noise(image, 0.02, random)
        return [wear.jpeg(image, 90), wear.jpeg(image, 75), *mild]
    jpegs = [wear.jpeg(image, quality) for quality in (75, 50, 25)]
    return [
        *jpegs,
        wear.rescale(image, 0.5),
        wear.blur(image, 2),
        wear.add_noise(image, 0.1, random),
    ]
