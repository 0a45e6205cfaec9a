"""Measures the audit log on SQLite, for docs/measurements.md.

python tests/benchmarks/audit_log.py FOLDER
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from shutil import copytree

import numpy as np
from corpus import Corpus, images

import sealmark
from sealmark.registry.audit import entries
from sealmark.registry.audit.log import AuditLog

SIZES = (10_000, 1_000_000)
random = np.random.default_rng(0)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def overhead(corpus: Corpus, scratch: Path) -> None:
    """Whole runs vary by more than the log costs, so its share is timed inside one."""
    path = copytree(corpus.home.path, scratch / "logged")
    AuditLog.enable(path).close()
    home, sealed = sealmark.load(path), images(corpus.sealed(200))
    home.verify(sealed[0])
    starts: list[float] = []
    spent: list[float] = []
    home.builder.catalog.manager.add_hookcall_monitoring(
        lambda *_: starts.append(time.perf_counter()),
        lambda *_: spent.append(time.perf_counter() - starts.pop()),
    )
    total = seconds(lambda: list(home.verify_many(sealed, threads=1)))
    print(f"logging adds {sum(spent) / (total - sum(spent)):.1%} to {len(sealed)} verifications")


def scale(corpus: Corpus, scratch: Path) -> None:
    decision, keys = (
        corpus.home.verify(images(corpus.sealed(200))[0]),
        corpus.home.keys.load_all(),
    )

    def append(log: AuditLog, count: int) -> None:
        decisions = [replace(decision, sha256=random.bytes(32).hex()) for _ in range(count)]
        log.append(entries.decision_entries(decisions, keys, datetime.now(UTC)))

    logs = {size: AuditLog.enable(scratch / str(size)) for size in SIZES}
    for size, log in logs.items():
        rate = size / sum(seconds(lambda log=log: append(log, 1000)) for _ in range(size // 1000))
        print(f"{size:,} entries: {rate:,.0f} a second, in batches of 1,000", flush=True)

    costs: dict[tuple[int, str], list[float]] = {}
    for _ in range(200):  # in turn, so that both sizes meet the same disk and load
        for size, log in logs.items():
            index = int(random.integers(size))
            for name, work in (
                ("append", lambda log=log: append(log, 1)),
                ("receipt", lambda log=log, index=index: log.receipt(index)),
            ):
                costs.setdefault((size, name), []).append(seconds(work))
    for (size, name), times in costs.items():
        print(f"{size:,} entries: one {name} takes {1000 * statistics.median(times):.2f} ms")

    for size in SIZES:
        # By the process's own count: what `wait4` reports starts from its parent's size.
        code = (
            "from sealmark.core.cli.shell import main; assert main(['audit', 'verify']) == 0;"
            "print(*(line for line in open('/proc/self/status') if 'VmHWM' in line))"
        )
        variables, start = (
            os.environ | {"SEALMARK_HOME": str(scratch / str(size))},
            time.monotonic(),
        )
        peak = int(subprocess.check_output([sys.executable, "-c", code], env=variables).split()[-2])
        taken = time.monotonic() - start
        print(f"{size:,} entries: audit verify takes {taken:.0f} s and {peak / 1024:.0f} MB")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    mini = Corpus(Path(sys.argv[1]).absolute() / "mini")
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as folder:
        overhead(mini, Path(folder))
        scale(mini, Path(folder))
