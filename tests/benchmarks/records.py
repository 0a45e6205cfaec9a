"""Measures seal records on `mini`, for docs/measurements.md.

python tests/benchmarks/records.py FOLDER [POSTGRESQL_URL]
"""

import hashlib
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime
from itertools import cycle, islice
from pathlib import Path
from shutil import copytree

import numpy as np
from corpus import PROMPTS, Corpus
from PIL import Image

import sealmark
from sealmark.core.io.images import saved
from sealmark.core.sealing.sealed import Sealed
from sealmark.registry.audit import entries
from sealmark.registry.audit.log import AuditLog
from sealmark.registry.records import seals

OWNERS, EACH = 20, 10


def after_wear(home):
    """Owners ask in pairs for the same prompts and seeds, so only the mark tells them apart."""
    asked = list(islice(cycle(np.random.default_rng(0).permutation(PROMPTS)), OWNERS * EACH))
    made = [
        one
        for owner in range(OWNERS)
        for one in home.generate_many(
            asked[owner // 2 * EACH :][:EACH], seed=9100 + owner // 2 * EACH, owner=f"owner {owner}"
        )
    ]
    halves = (one.image.resize((64, 64), Image.Resampling.LANCZOS) for one in made)
    decisions = list(home.verify_many(saved(half, "JPEG", quality=50) for half in halves))
    tally = Counter()
    for one, decision in zip(made, decisions, strict=True):
        if decision.record is None:
            tally[
                f"{'no record' if decision.key_id else 'not found'}, on {one.prompt.split()[-1]}"
            ] += 1
        else:
            is_right = (
                decision.record.owner == one.owner
                and decision.evidence.likely_seal_id == one.seal_id
            )
            tally["right" if is_right else "wrong"] += 1
    print(f"{len({one.seal_id for one in made})} seal ids; after wear: {dict(tally)}", flush=True)
    return [decision for decision in decisions if decision.record]


def fill(log, size):
    """With made-up records."""
    example = Sealed.of(Image.new("RGB", (1, 1)), None, None, key_id="0" * 32)
    entry = entries.seal_entry(example, "mini", datetime.now(UTC))
    while (start := log.head().size) < size:
        digests = (hashlib.sha256(b"%d" % n).hexdigest() for n in range(start, size))
        log.append([entry | {"seal": text, "sha256": text[::-1]} for text in islice(digests, 5000)])


def lookups(log, decisions):
    for size in (1_000, 1_000_000):
        fill(log, size)
        times = []
        for decision in decisions:
            began = time.perf_counter()
            assert seals.find(log, [decision]) == [decision.record]
            times.append(time.perf_counter() - began)
        print(f"{size:,} entries: a lookup takes {1000 * statistics.median(times):.2f} ms")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    os.environ["XDG_STATE_HOME"] = str(Path(sys.argv[1], "state").absolute())
    mini = Corpus(Path(sys.argv[1]).absolute() / "mini")
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as folder:
        path = copytree(mini.home.path, Path(folder) / "home")
        opened = AuditLog.enable(path, *sys.argv[2:])
        lookups(opened, after_wear(sealmark.load(path)))
