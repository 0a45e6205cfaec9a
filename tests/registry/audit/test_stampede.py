import json
import subprocess
import sys
from pathlib import Path

from sealmark.registry.audit import reading
from sealmark.registry.audit.filters import Filter
from sealmark.registry.audit.receipts import check_receipt
from sealmark.registry.audit.recomputing import recompute


def test_eight_writers_killed_at_random_leave_no_gap_fork_or_loss(log, tmp_path, batch):
    folder = tmp_path / "acknowledged"
    folder.mkdir()
    script = Path(__file__).with_name("stampede.py")
    subprocess.run(
        [sys.executable, script, tmp_path / "home", folder, "40"], check=True, timeout=240
    )

    by_writer = [path.read_text().split("\n")[:-1] for path in folder.iterdir()]
    proven = [check_receipt(json.loads(line), log.public_key) for own in by_writer for line in own]
    assert len(proven) >= 40
    assert sum(map(bool, by_writer)) >= 4
    log.append(batch(1))
    head, stored = log.head(), dict(reading.search(log, Filter()))
    assert list(stored) == list(range(head.size))
    assert all(stored[receipt.index] == receipt.entry for receipt in proven)
    released = {receipt.checkpoint.note: receipt.checkpoint for receipt in proven}
    recompute(reading.records(log, head.size), head, released)
