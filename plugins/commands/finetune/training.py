"""Trains a sentence encoder to pick each caption's partner out of a batch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sealmark.core.errors import ComputeError
from sealmark.plugins.commands.finetune.pairs import Pair
from sealmark.plugins.lib.weights.quiet import quiet

_BATCH = 64
_WARM_UP = 0.1


def distinct_batches(pairs: Sequence[Pair], random: np.random.Generator) -> list[list[Pair]]:
    """No caption is in two pairs of a batch, or it would be taught to differ from itself."""
    batches: list[list[Pair]] = []
    unfilled: list[tuple[list[Pair], set[str]]] = []
    for pair in (pairs[index] for index in random.permutation(len(pairs))):
        texts = {pair.first, pair.second}
        if (room := next((entry for entry in unfilled if not entry[1] & texts), None)) is None:
            unfilled.append(room := ([], set()))
            batches.append(room[0])
        room[0].append(pair)
        room[1].update(texts)
        unfilled = [entry for entry in unfilled if len(entry[0]) < _BATCH]
    return [batch for batch in batches if len(batch) > 1]


def train(
    encoder: Any,
    pairs: Sequence[Pair],
    epochs: int,
    rate: float,
    seed: int,
    advance: Callable[[], None] = lambda: None,
) -> None:
    """AdamW, with a linear warm-up and decay. `advance` is called after each epoch."""
    import torch
    from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
    from sentence_transformers.util import batch_to_device

    loss, random = MultipleNegativesRankingLoss(encoder), np.random.default_rng(seed)
    optimiser = torch.optim.AdamW(encoder.parameters(), rate)
    with quiet(), torch.random.fork_rng():  # dropout draws from the global generator
        torch.manual_seed(seed)
        encoder.train()
        for epoch in range(epochs):
            batches = distinct_batches(pairs, random)
            for step, batch in enumerate(batches):
                done = (epoch + (step + 0.5) / len(batches)) / epochs
                share = min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
                optimiser.param_groups[0]["lr"] = rate * share
                _, *sides = map(list, zip(*batch, strict=True))
                inputs = [batch_to_device(encoder.preprocess(s), encoder.device) for s in sides]
                optimiser.zero_grad()
                loss(inputs, None).backward()
                if not torch.nn.utils.clip_grad_norm_(encoder.parameters(), 1.0).isfinite():
                    raise ComputeError("training gave NaN or infinity; lower --learning-rate")
                optimiser.step()
            advance()
        encoder.eval()
