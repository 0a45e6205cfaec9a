"""Eight processes append while this one kills them at random. Usage: stampede.py HOME FOLDER KILLS

Each writes the receipts that it was given to a file of its own, one JSON string a line.
"""

import itertools
import json
import multiprocessing
import random
import sys
import time
from pathlib import Path

from sealmark.registry.audit.log import AuditLog

home, folder, kills = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])


def write(number):
    log = AuditLog.open(home)
    with (folder / f"{number}.jsonl").open("wb", buffering=0) as file:
        for turn in range(2000):
            batch = [{"version": 1, "actor": f"{number}/{turn}/{i}"} for i in range(1 + turn % 3)]
            file.write("".join(json.dumps(r) + "\n" for r in log.append(batch)).encode())


def start(number):
    process = multiprocessing.get_context("fork").Process(target=write, args=(number,), daemon=True)
    process.start()
    return process


def progress():
    return sum(path.stat().st_size for path in folder.iterdir())


AuditLog.open(home).close()  # loads the driver once, before forking
chance, numbers = random.Random(0), itertools.count()
writers = [start(next(numbers)) for _ in range(8)]
for _ in range(kills):
    seen, deadline = progress(), time.monotonic() + 60
    while progress() == seen:
        assert time.monotonic() < deadline, "the writers are stuck"
        time.sleep(0.005)
    time.sleep(chance.uniform(0, 0.15))
    assert all(writer.exitcode in (None, 0) for writer in writers), "a writer failed"
    victim = chance.randrange(8)
    writers[victim].kill()
    writers[victim].join()
    writers[victim] = start(next(numbers))
for writer in writers:
    writer.kill()
    writer.join()
