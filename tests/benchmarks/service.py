"""Load on `sealmark serve`, over loopback, on `mini` with the log on: service.py FOLDER"""

import hashlib
import os
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import quantiles
from typing import Any

import requests
from corpus import Corpus, table

from sealmark.registry.audit.log import AuditLog
from sealmark.registry.audit.reading import records
from sealmark.registry.audit.receipts import check_receipt
from sealmark.registry.audit.recomputing import recompute

CLIENTS, REQUESTS, BASELINE = 32, 2000, 200
corpus = Corpus(Path(sys.argv[1]))
corpus.folder.mkdir(parents=True, exist_ok=True)
sealed = [line for line in corpus.sealed(32) if "path" in line]
corpus.run("audit", "enable")


def upload(number: int) -> bytes:
    """A file that no other request has."""
    return Path(sealed[number % len(sealed)]["path"]).read_bytes() + b"%d" % number


def serve() -> tuple[subprocess.Popen[str], str]:
    command = [Path(sys.executable).with_name("sealmark"), "serve", "--port", "0"]
    variables = os.environ | {"SEALMARK_HOME": str(corpus.home.path)}
    server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables)
    return server, server.stdout.readline().split()[-1]


def ask(url: str, number: int) -> tuple[int, dict[str, Any], float]:
    data, start = upload(number), time.perf_counter()
    response = requests.post(f"{url}v1/verify", files={"image": data})
    if (answer := response.json()) and response.ok:
        own = "authentic", hashlib.sha256(data).hexdigest()
        assert (answer["verdict"], answer["sha256"]) == own
    return response.status_code, answer, time.perf_counter() - start


def baseline() -> float:
    start = time.perf_counter()
    assert all(one.ok for one in corpus.home.verify_many(upload(-n) for n in range(BASELINE)))
    return time.perf_counter() - start


corpus.home.verify(upload(0))
before = baseline()
server, url = serve()
with (
    server,
    closing(AuditLog.open(corpus.home.path)) as log,
    ThreadPoolExecutor(CLIENTS) as clients,
):
    try:
        size, start = log.head().size, time.perf_counter()
        answers = list(clients.map(lambda number: ask(url, number), range(REQUESTS)))
        seconds, grown = time.perf_counter() - start, log.head().size - size
        late = [clients.submit(ask, url, REQUESTS + number) for number in range(200)]
        late[60].result()
    finally:
        server.kill()
    survivors = [future.result() for future in late if not future.exception()]
    server, url = serve()
    with server:
        survivors.append(ask(url, 3 * REQUESTS))
        server.terminate()
    receipts = [answer["receipt"] for status, answer, _ in answers + survivors if status == 200]
    proven = [check_receipt(receipt, log.public_key) for receipt in receipts]
    assert len({one.index for one in proven}) == len(proven)
    assert all(log.proven(one.index).entry == one.entry for one in proven)
    recompute(records(log, log.head().size), log.head(), {}, lambda record: None)
statuses, waits = (
    Counter(status for status, _, _ in answers),
    quantiles([a[2] for a in answers], n=100),
)
ours, theirs = statuses[200] / seconds, 2 * BASELINE / (before + baseline())
table(
    ["Measure", "Result"],
    [
        ["Responses by status", dict(statuses)],
        ["New entries in the log", grown],
        [
            "Images a second",
            f"{ours:.1f}, against {theirs:.1f} for `verify_many`: {ours / theirs:.0%}",
        ],
        ["Seconds a request", f"median {waits[49]:.1f}, 99th percentile {waits[98]:.1f}"],
        ["Receipts that check after SIGKILL and a restart", f"{len(proven)} of {len(receipts)}"],
    ],
)
