"""The time and memory that tables and rosters take as they grow. Each is read by a process that may allocate 4 GB."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from timing import peak_bytes

import fedpact
from fedpact.scenario.datasets import load_dataset


def scenario_for(path):
    if path.stem == "roster":
        curve = {"curve": "power", "ceiling": 0.83, "scale": 3.6, "exponent": 0.65}
        return fedpact.Scenario(
            publisher={"value": 200_000}, accuracy=curve, market={"solver": "exact", "roster": path}
        )
    owners = [{"name": name, "agreed_pay": 1} for name in "AB"]
    return fedpact.Scenario(market={"solver": "agreed", "owners": owners}, training={"dataset": path})


def measure(small, path):
    """Prints seconds and bytes for `path`. The `small` file is read first, so that imports count for nothing."""
    resource.setrlimit(resource.RLIMIT_DATA, (4 * 10**9,) * 2)
    work = fedpact.plan if path.stem == "roster" else load_dataset
    work(scenario_for(small))
    before, start = peak_bytes(), time.process_time()
    work(scenario_for(path))
    print(time.process_time() - start, peak_bytes() - before)


def measured(make, name, *size):
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        paths = Path(first, name), Path(second, name)
        for path, table in zip(paths, (make(60), make(*size)), strict=True):
            getattr(table, f"to_{path.suffix[1:]}")(path, index=False)
        done = subprocess.run([sys.executable, __file__, *paths], check=True, stdout=subprocess.PIPE, text=True)
    return tuple(map(float, done.stdout.split()))


def data(rows, columns=2):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, columns)).round(4)).add_prefix("x")
    owner = np.resize(["publisher", "test", *"AB" * 9], rows)
    return table.assign(label=np.arange(rows) // 20 % 2, owner=owner)


def roster(count):
    unit, fixed, room = np.random.default_rng(0).uniform((0.2, 5, 50), (0.6, 40, 500), (count, 3)).round(4).T
    return pd.DataFrame({"name": np.arange(count), "unit_cost": unit, "fixed_cost": fixed, "capacity": room.round()})


def main():
    for name in ("data.csv", "data.parquet"):
        base = measured(data, name, 40_000, 50)[0]
        for rows, columns in ((400_000, 50), (40_000, 500)):
            seconds, peak = measured(data, name, rows, columns)
            print(
                f"{name}, {rows:,} rows of {columns}: {seconds:.1f} s, {seconds / base:.1f}x a tenth of it; "
                f"{peak / (8 * rows * columns):.1f}x its numbers' size"
            )
    (few, _), (many, peak) = (measured(roster, "roster.csv", count) for count in (10_000, 100_000))
    print(f"plans for 10,000 and 100,000 owners: {few:.1f} and {many:.1f} s, {many / few:.1f}x; {peak / 2**20:.0f} MiB")


if __name__ == "__main__":
    measure(*map(Path, sys.argv[1:])) if sys.argv[1:] else main()
