"""Really sealed images of the small models, under fresh keys. Prints Markdown tables.

python tests/benchmarks/detection.py FOLDER [SECTION]...
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import copies
import numpy as np
import wild
from corpus import PROMPTS, Corpus, images, photo_crops, photographs, table
from edits import random
from PIL import Image
from scipy import stats
from tally import Tally

from sealmark.core.batches import batched
from sealmark.plugins.lib import forgery

COUNT = 120
COSTLY_COUNT = 30
PLAIN_COUNT = 400


def cases(corpus: Corpus, count: int = COUNT) -> Iterator[wild.Case]:
    key, plain = corpus.home.keys.load_active(), corpus.unmarked(PLAIN_COUNT)
    for line in [line for line in corpus.sealed(COUNT) if "path" in line][:count]:
        prompts = [
            line["prompt"],
            *(forgery.unrelated_prompt(line["prompt"], PROMPTS, random) for _ in range(3)),
        ]
        same, *others = images(
            [random.choice([p for p in plain if p["prompt"] == text]) for text in prompts]
        )
        yield wild.Case(images([line])[0], key, same, others)


def sealing(corpus: Corpus) -> None:
    """Through the command line, and verified in a new process."""
    rows = []
    for own, count in (
        (corpus, COUNT),
        (Corpus(corpus.folder.with_name("beacon"), scheme="seal-beacon"), len(PROMPTS)),
        (Corpus(corpus.folder.with_name("seal"), scheme="seal"), len(PROMPTS)),
        (Corpus(corpus.folder.with_name("cifar10"), "cifar10", "seal-beacon"), COSTLY_COUNT),
    ):
        made = [line for line in own.sealed(count) if "path" in line]
        seen = own.run("verify", *(line["path"] for line in made), "--json")
        authentic = sum(line["verdict"] == "authentic" for line in seen)
        first = sum(line["attempts"] == 1 for line in made)
        rows.append([f"`{own.model}`, `{own.scheme}`", count, len(made), authentic, first])
    table(["Model and scheme", "Requests", "Released", "`authentic`", "At the first attempt"], rows)


def reuse(corpus: Corpus) -> None:
    generator, tally = corpus.home.keys.load_active().stack.generator, Tally()
    for batch in batched(line for line in corpus.sealed(COUNT) if "path" in line):
        prompts = [forgery.unrelated_prompt(line["prompt"], PROMPTS, random) for line in batch]
        for decision in corpus.home.verify_many(
            forgery.reuse_noise(generator, images(batch), prompts)
        ):
            tally.add("Noise reused with another prompt", decision)
    tally.show()


def encodings(corpus: Corpus) -> None:
    tally, sealed = Tally(), images(corpus.sealed(COUNT))[:COSTLY_COUNT]
    for name, change in (copies.ORDINARY | copies.REDUCED).items():
        for decision in corpus.home.verify_many(map(change, sealed)):
            tally.add(name, decision)
    tally.show(total="All")


def unmarked(corpus: Corpus) -> None:
    """One pass serves both rates: the looser one only makes the nonce search go further."""
    blanks = [Image.new("RGB", (128, 128), (level,) * 3) for level in range(0, 256, 51)]
    pool = images(corpus.unmarked(PLAIN_COUNT)) + photo_crops(600, 128, random)
    pool = [*blanks, *photographs(), *(pool[i] for i in random.permutation(len(pool)))]
    rows = []
    for effort, count in (("quick", 1000), ("normal", 300), ("thorough", COSTLY_COUNT)):
        decisions = list(corpus.home.verify_many(pool[:count], effort=effort, fpr=0.01))
        found = [sum(d.log10_p <= np.log10(rate) for d in decisions) for rate in (1e-6, 0.01)]
        rows.append([f"`{effort}`", count, *found, int(stats.binom.ppf(0.999, count, 0.01))])
    table(["Effort", "Images", "Found at one in a million", "Found at 0.01", "Limit"], rows)


def on_cases(section: Callable[[Iterator[wild.Case]], None], corpus: Corpus) -> None:
    section(cases(corpus, COSTLY_COUNT if section is wild.rotations else COUNT))


SECTIONS: dict[str, Callable[[Corpus], None]] = {
    **{f.__name__: f for f in (sealing, reuse, encodings, unmarked)},
    **{name: partial(on_cases, section) for name, section in wild.SECTIONS.items()},
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= SECTIONS.keys():
        raise SystemExit(f"{__doc__}\nSections: {', '.join(SECTIONS)}")
    for section in sys.argv[2:] or SECTIONS:
        print(f"\n## {section}", flush=True)
        SECTIONS[section](Corpus(Path(sys.argv[1]).absolute() / "mini"))
