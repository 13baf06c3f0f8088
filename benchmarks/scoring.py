"""The CPU time for scoring many rows, beside LightGBM with as many trees and leaves. Each has one thread.

python benchmarks/scoring.py [ROWS] [small] [onnx] [parquet] [csv]

`small` also times the model with only 100 and 20 of its trees.
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
from timing import best_time

import fedpact

WORDS = [f"kind {number}" for number in range(12)]


def made_up(count, rng):
    """Fifteen columns of numbers, one with gaps, and five of categories."""
    x, kinds = rng.normal(size=(15, count)).round(4), rng.integers(len(WORDS), size=(5, count))
    risk = 2 * np.sin(2 * x[0]) + x[1] * x[2] + np.abs(x[3:8]).sum(axis=0) - 4 + np.sin(kinds[:3]).sum(axis=0)
    x[14, rng.random(count) < 0.1] = np.nan
    columns = {f"x{n}": values for n, values in enumerate(x)}
    columns |= {f"c{n}": np.array(WORDS, object)[codes] for n, codes in enumerate(kinds)}
    return pd.DataFrame(columns | {"label": (risk + rng.logistic(size=count) > 0).astype(int)})


def train(folder, rng):
    """A federation's model, with the default settings."""
    data = {"publisher": made_up(2000, rng), "test": made_up(500, rng), "a": made_up(8000, rng)}
    scenario = fedpact.Scenario(
        format=2,
        market={"solver": "agreed", "owners": [{"name": "a", "agreed_samples": 8000}]},
        privacy={"tiers": [{"name": "standard", "epsilon": 8}]},
        training={"dataset": data, "metric": "auc"},
    )
    fedpact.run(scenario, folder)


def with_categories(rows):
    return rows.drop(columns="label").astype({f"c{n}": pd.CategoricalDtype(WORDS) for n in range(5)})


def timed(name, work):
    seconds, found = best_time(work, 1, time.process_time)
    print(f"{name}: {seconds:.2f} s", flush=True)
    return found


def race(model, rows, seen):
    """LightGBM learns its trees from the rows `seen`. Returns fedpact's probabilities."""
    trees = len(model.ensemble.terms)
    leaves = round(np.mean([term.partition.size for term in model.ensemble.terms]))
    settings = {"objective": "binary", "num_leaves": leaves, "learning_rate": 0.02, "num_threads": 1, "verbose": -1}
    rival = lightgbm.train(settings, lightgbm.Dataset(with_categories(seen), seen.label), trees)
    print(f"{len(rows):,} rows, {trees} trees and grids, of {leaves} leaves; LightGBM has {rival.num_trees()}")
    timed("LightGBM, from a data frame", lambda: rival.predict(with_categories(rows), num_threads=1))
    return timed("fedpact, from a data frame", lambda: model.probabilities(rows))


def thinned(model, count):
    """With so many of its trees, taken evenly."""
    terms = model.ensemble.terms
    return replace(model, ensemble=replace(model.ensemble, terms=terms[:: len(terms) // count][:count]))


def peak_of_predict(*paths):
    """In MB, in a new process."""
    code = "import sys, fedpact, timing; fedpact.predict(*sys.argv[1:]); print(timing.peak_bytes())"
    return int(subprocess.check_output([sys.executable, "-c", code, *paths], cwd=sys.path[0])) / 1e6


def main(folder, count, ways):
    train(folder, rng := np.random.default_rng(0))
    model, rows, seen = fedpact.load_model(folder), made_up(count, rng), made_up(10_000, rng)
    chances = race(model, rows, seen)
    if "small" in ways:
        for trees in (100, 20):
            race(thinned(model, trees), rows, seen)
    if "onnx" in ways:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        export, options = fedpact.export(folder, folder / "model.onnx"), onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = timed("onnxruntime, opening", lambda: onnxruntime.InferenceSession(export.file, options))
        inputs = {one.name: rows[one.name].to_numpy() for one in export.inputs}
        found = timed("onnxruntime", lambda: session.run(["probabilities"], inputs)[0])
        print(f"  it differs by at most {np.abs(found - chances).max():.1e}")
    for kind in ("parquet", "csv"):
        if kind in ways:
            getattr(rows, f"to_{kind}")(file := folder / f"rows.{kind}", index=False)
            timed(f"fedpact, from {kind} to {kind}", lambda: fedpact.predict(folder, file, folder / f"out.{kind}"))  # noqa: B023
            print(f"  its peak memory is {peak_of_predict(folder, file, folder / f'again.{kind}'):.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 10**6, sys.argv[2:])
