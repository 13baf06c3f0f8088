"""Kill runs at random moments, resume them, and compare them with an unbroken run, byte for byte.

python benchmarks/kills.py [KILLS]
"""

import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import torch

import fedpact
from fedpact.api import DEMO
from fedpact.ledger.database import Ledger

CHEAT = "City Archive"
SCENARIO = fedpact.load(DEMO, {"payments.rule": "blend", "training.rounds": 20, "cheats": {CHEAT: "extra-noise"}})


def killed(folder, after):
    process = multiprocessing.get_context("fork").Process(target=fedpact.run, args=(SCENARIO, folder))
    process.start()
    while process.is_alive() and not folder.exists():  # before that there is nothing to break
        time.sleep(0.001)
    process.join(after)
    process.kill()
    process.join()
    if process.exitcode > 0:
        sys.exit(f"A run in {folder} failed.")
    return process.exitcode < 0


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name not in ("ledger.sqlite", ".lock"))
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def main(wanted, root):
    rng, moments, marks = random.Random(0), Counter(), []
    fedpact.run(SCENARIO, root / "warm")
    unbroken = fedpact.run(SCENARIO, root / "unbroken", progress=lambda *_: marks.append(time.monotonic()))
    spans = (marks[-1] - marks[0]) / 2, time.monotonic() - marks[0]
    while moments.total() < wanted:
        folder = root / str(moments.total())
        for attempt in range(min(4, wanted - moments.total())):
            # Most kills fall among the rounds, and the others also in the settlement and the report.
            if killed(folder, rng.uniform(0, spans[attempt == 3])):
                history = Ledger(folder).read()
                moments[
                    "after the close" if history.close else "in the rounds" if history.rounds else "at the start"
                ] += 1
        resumed, check = fedpact.run(SCENARIO, folder), fedpact.verify(folder)
        same = files(folder) == files(unbroken.folder) and (resumed.head, resumed.owners) == (
            unbroken.head,
            unbroken.owners,
        )
        if not (same and check.ok and check.withheld and {flag.name for flag in check.flags} == {CHEAT}):
            sys.exit(f"After {moments.total()} kills, a resumed run differs from the unbroken one. {check}")
        folder.rename(root / f"done {time.monotonic_ns()}")
    print(f"{moments.total()} kills {dict(moments)}: every resumed run equals the unbroken one.")


if __name__ == "__main__":
    torch.set_num_threads(1)  # a pool of threads does not survive a fork
    with tempfile.TemporaryDirectory() as name:
        main(int(sys.argv[1]) if sys.argv[1:] else 100, Path(name))
