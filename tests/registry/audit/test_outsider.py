import itertools
import json
import os
import subprocess
from pathlib import Path

import pytest

from sealmark.registry.audit.notes import to_base64

GOPATH = os.environ.get("SEALMARK_GOPATH")


@pytest.mark.skipif(not GOPATH, reason="SEALMARK_GOPATH names no folder with golang.org/x/mod")
def test_gos_sumdb_packages_accept_our_checkpoints_and_proofs(sqlite_log, batch):
    log, receipts, heads = sqlite_log, [], []
    for count in (1, 1, 2, 3, 1, 8, 5, 16):
        receipts += log.append(batch(count, str(len(receipts))))
        heads.append(log.head())
    receipts += [log.receipt(index) for index in range(len(receipts))]
    growth = [
        {
            "Old": a.note,
            "New": b.note,
            "Proof": [*map(to_base64, log.consistency_proof(a.size, b.size))],
        }
        for a, b in itertools.combinations_with_replacement(heads, 2)
    ]
    wrong = [receipts[-1].replace("index 36", "index 35"), receipts[-1].replace("\n37\n", "\n38\n")]
    job = {"Key": str(log.public_key), "Receipts": wrong + receipts, "Growth": growth}
    answers = subprocess.run(
        ["go", "run", Path(__file__).with_name("outsider.go")],
        env=os.environ | {"GOPATH": GOPATH, "GO111MODULE": "off"},
        input=json.dumps(job),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout.splitlines()
    assert "ok" not in answers[:2]
    assert answers[2:] == ["ok"] * (74 + 36)
