"""Pairs of captions that should mean the same: of an image, and of one made from that caption."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sealmark.core.batches import batched, isolating
from sealmark.core.errors import ItemError
from sealmark.core.profiles.stack import Stack
from sealmark.core.roles import Describer
from sealmark.core.sealing.steps import Request


class Pair(NamedTuple):
    prompt: str
    first: str
    second: str


def make_pairs(
    stack: Stack,
    captioner: Describer,
    prompts: Sequence[str],
    seed: int,
    advance: Callable[[], None] = lambda: None,
) -> list[Pair | ItemError]:
    """Pair i draws its two images from the seeds `seed + 2i` and `seed + 2i + 1`."""

    def captions(texts: Sequence[str], seeds: Sequence[int]) -> list[str]:
        noise = [Request("", seed + own, stack.generator.sizes[0]).noise(stack) for own in seeds]
        return captioner.describe(stack.generate(texts, noise))

    def work(indices: Sequence[int]) -> list[Pair]:
        texts = [prompts[index] for index in indices]
        first = captions(texts, [2 * index for index in indices])
        return list(map(Pair, texts, first, captions(first, [2 * index + 1 for index in indices])))

    pairs: list[Pair | ItemError] = []
    for batch in batched(range(len(prompts))):
        pairs += isolating(work, batch)
        for _ in batch:
            advance()
    return pairs
