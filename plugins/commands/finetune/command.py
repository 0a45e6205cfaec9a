"""`sealmark finetune`."""

import json
import shlex
import tempfile
from collections.abc import Sequence
from itertools import combinations, cycle, islice
from pathlib import Path
from typing import Any

import click
import numpy as np

from sealmark.core.catalog import Catalog
from sealmark.core.cli.terminal import terminal
from sealmark.core.errors import ItemError, RequestError
from sealmark.core.io.files import prepare_folder, writing
from sealmark.core.profiles.stack import StackBuilder
from sealmark.plugins.commands.finetune.pairs import Pair, make_pairs
from sealmark.plugins.commands.finetune.training import distinct_batches, train
from sealmark.plugins.lib.cli.options import PATH
from sealmark.plugins.lib.cli.research import chosen_stack, given_prompts, research_options
from sealmark.plugins.lib.statistics import auc
from sealmark.plugins.lib.weights import runtime
from sealmark.plugins.lib.weights.quiet import quiet

_MIN_PROMPTS = 4
_HELD_OUT_EVERY = 5
_MOST_TESTED = 400


@click.command()
@research_options
@click.option(
    "-n",
    "count",
    type=click.IntRange(_MIN_PROMPTS, 1_000_000),
    default=1000,
    show_default=True,
    metavar="COUNT",
    help="Pairs of captions. Each costs two generations.",
)
@click.option("--epochs", type=click.IntRange(1), default=10, show_default=True, metavar="N")
@click.option(
    "--learning-rate", "rate", type=float, default=2e-5, show_default=True, metavar="RATE"
)
@click.option("-o", "folder", type=PATH, required=True, metavar="DIR")
@click.pass_obj
def finetune(
    catalog: Catalog,
    /,
    model: str | None,
    file: Path | None,
    prompts: Path | None,
    seed: int,
    count: int,
    epochs: int,
    rate: float,
    folder: Path,
    **hardware: str | None,
) -> None:
    """Train the sentence encoder so that captions of one meaning lie closer together.

    It generates an image, captions it, generates from the caption and captions again, then trains
    on those pairs. A fifth of the prompts are held out, to test on. DIR must be new or empty.
    """
    if not 0 < rate < 1:
        raise RequestError(f"learning rate {rate} is out of range; use one like 2e-5")
    stack = chosen_stack(StackBuilder(catalog, **hardware), model, file)
    embedder: Any = stack.embedder
    if not (hasattr(embedder, "load_encoder") and stack.generator.prompted):
        raise RequestError("finetune needs a prompted model with the embedder 'caption'; name one")
    given, examples = given_prompts(catalog, stack, prompts)
    if len(distinct := list(dict.fromkeys(given or examples))) < _MIN_PROMPTS:
        raise RequestError(f"finetune needs at least {_MIN_PROMPTS} different prompts; give more")
    prepare_folder(folder)
    if any(folder.iterdir()):
        raise RequestError(f"{folder} is not empty; choose another folder")
    np.random.default_rng(seed).shuffle(distinct)
    held_out = set(distinct[::_HELD_OUT_EVERY])

    with terminal() as out:
        with out.progress("Making pairs", count) as advance:
            made = make_pairs(stack, embedder, list(islice(cycle(distinct), count)), seed, advance)
        if errors := [pair for pair in made if isinstance(pair, ItemError)]:
            out.note(f"{len(errors)} of {count} pairs failed, the first because {errors[0]}.")
        pairs = [pair for pair in made if isinstance(pair, Pair)]
        seen = [pair for pair in pairs if pair.prompt not in held_out]
        unseen = [pair for pair in pairs if pair.prompt in held_out]
        if not distinct_batches(seen, np.random.default_rng(seed)):
            raise RequestError("the captions are all alike, so teach nothing; vary the prompts")
        encoder = embedder.load_encoder()
        before = _separation(encoder, unseen)
        with out.progress("Training", epochs) as advance:
            train(encoder, seen, epochs, rate, seed, advance)
        _save(encoder, pairs, held_out, folder)
        out.say(f"Trained on {len(seen)} pairs. On {len(unseen)} pairs of held-out prompts:")
        out.say(f"  before: {before}")
        out.say(f"  after:  {_separation(encoder, unseen)}")
        setting = shlex.quote(f"embedder.encoder={folder.absolute()}")
        out.say(f"Use it with --set {setting}, in `evaluate`, `init` or `keys rotate`.")


def _separation(encoder: Any, pairs: Sequence[Pair]) -> str:
    """How well the angle tells a caption's partner from a caption of another prompt."""
    pairs = pairs[:_MOST_TESTED]
    crossed = [(i, j) for (i, a), (j, b) in combinations(enumerate(pairs), 2) if a[0] != b[0]]
    if not crossed:
        return "too few to test on"
    with runtime.inference():
        first, second = (
            encoder.encode(texts, normalize_embeddings=True, show_progress_bar=False)
            for texts in ([pair.first for pair in pairs], [pair.second for pair in pairs])
        )
    degrees = np.degrees(np.arccos((first @ second.T).clip(-1, 1)))
    related, others = degrees.diagonal().tolist(), [float(degrees[place]) for place in crossed]
    return (
        f"partners {np.mean(related):.0f} degrees apart, others {np.mean(others):.0f}; "
        f"AUC {auc(others, related):.3f}"
    )


def _save(encoder: Any, pairs: Sequence[Pair], held_out: set[str], folder: Path) -> None:
    """The files appear only once they are whole."""
    with writing(folder), quiet(), tempfile.TemporaryDirectory(dir=folder) as scratch:
        encoder.save(scratch, create_model_card=False)
        lines = (json.dumps(p._asdict() | {"held_out": p.prompt in held_out}) for p in pairs)
        Path(scratch, "pairs.jsonl").write_text("\n".join(lines) + "\n")
        for path in Path(scratch).iterdir():
            path.rename(folder / path.name)
