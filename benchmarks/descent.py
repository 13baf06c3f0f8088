"""What gradient descent hands over on real tables. TABLES_DIR must be set as `real_tables.py` says.

python benchmarks/descent.py skewed [table ...]: the mean prediction, with and without its correction.
python benchmarks/descent.py adapted [table ...]: the saved model beside the publisher's own and the joint one.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from real_tables import TABLES, split, split_by_site
from sklearn.metrics import r2_score

import fedpact

OWNERS = list("ABCDEFGHIJ")
SKEWED = ("diamonds", "pharmacy visits", "incomes", "check times")
ADAPTED = ("computers", "wages@south", "searches@3")


def scenario(table, ours, test, theirs, **training):
    """Ten owners at ε = 3, with secure aggregation. With none of `ours`, the publisher states the columns."""
    data = {name: theirs.iloc[place :: len(OWNERS)] for place, name in enumerate(OWNERS)}
    if len(ours):
        data |= {"publisher": ours, "test": test}
    else:
        training["columns"] = {name: stated(column) for name, column in pd.concat([theirs, test]).items()}
    task = "regression" if table.metric == "r2" else "classification"
    return fedpact.Scenario(
        seed=0,
        market={"solver": "agreed", "owners": [{"name": name, "agreed_pay": 1} for name in OWNERS]},
        privacy={"aggregation": "secure", "tiers": [{"name": "open", "epsilon": 3}]},
        payments={"audit": "off"},
        training={"dataset": data, "task": task, "metric": table.metric, "algorithm": "fedavg", **training},
    )


def stated(column):
    if pd.api.types.is_numeric_dtype(column):
        return [float(column.min()), float(column.max())]
    return sorted(column.dropna().astype(str).unique())


def skewed(name):
    """The mean is over all rows, and R² over the test's."""
    for rows, keys in ((100, {"model": "linear"}), (0, {"model": "linear"})):
        ours, test, theirs = split(TABLES[name], rows, 0, 15_000)
        everyone, found = pd.concat([test, ours, theirs]), []
        for corrects in (False, True):
            with tempfile.TemporaryDirectory() as folder:
                fedpact.run(scenario(TABLES[name], ours, test, theirs, correct_mean=corrects, **keys), folder)
                # Before: the joint model as it was trained. After: the model that is saved.
                file = Path(folder, "model.safetensors" if corrects or not rows else "joint.safetensors")
                predicted = fedpact.load_model(file).predict(everyone, anyway=True)
            off, r2 = predicted.mean() / everyone.label.mean() - 1, r2_score(test.label, predicted[: len(test)])
            found.append(f"mean {off:+.1%}, R² {r2:.3f}, {np.sum(predicted < 0)} negative")
        print(f"{name}, {rows} rows, {' '.join(keys.values())}: {' → '.join(found)}", flush=True)


def adapted(case):
    """After an @ comes the publisher's site. The owners then have all others."""
    name, _, site = case.partition("@")
    table = TABLES[name]
    for model, rows in (("linear", 1000), ("mlp", 300)):
        if site:
            parts = split_by_site(table, int(site) if site.isdigit() else site, rows, 0, 10_000)
            parts = [part.drop(columns=table.site) for part in parts]
        else:
            parts = split(table, rows, 0, 10_000)
        with tempfile.TemporaryDirectory() as folder:
            run = fedpact.run(scenario(table, *parts, model=model), folder)
        scores = f"own {run.alone:.3f}, joint {run.joint:.3f}, saved {run.accuracy:.3f}"
        print(f"{case}, {rows} rows, {model}: {scores} at the share {run.share:.2f}", flush=True)


if __name__ == "__main__":
    measure, usual = {"skewed": (skewed, SKEWED), "adapted": (adapted, ADAPTED)}[sys.argv[1]]
    for each in sys.argv[2:] or usual:
        measure(each)
