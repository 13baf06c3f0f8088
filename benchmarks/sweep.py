"""A sweep on two worker processes against the same in one process, at one thread each, with their start-up."""

import time
from pathlib import Path

import fedpact

if __name__ == "__main__":
    scenario = fedpact.load(Path(__file__).parent.parent / "examples/consortium.toml")
    grid, seconds = {"training.learning_rate": [0.25, 0.5, 1, 2], "training.hidden": [32, 64, 128]}, {}
    fedpact.plan(scenario)  # finds each σ, so that neither side pays for that alone
    for jobs in (1, 2):
        start = time.perf_counter()
        cells = fedpact.sweep(scenario, grid, seeds=15, train=True, jobs=jobs).cells
        seconds[jobs] = time.perf_counter() - start
    print(f"{len(cells)} trainings: {seconds[1]:.0f} s and {seconds[2]:.0f} s, {seconds[1] / seconds[2]:.2f}×")
