"""Twenty scenarios for the forecast. The even ones were used to tune the fit, and the odd ones only to measure it.

The table is the RAND Health Insurance Experiment, from statsmodels: did a person see a doctor that year?
"""

import itertools
import os

import numpy as np
from statsmodels.datasets import randhie

import fedpact

TIERS = [(8, 3, 1), (4, 1.5, 0.5), (6, 2), (3, 1, 0.3)]


def case(number):
    rng = np.random.default_rng(number)
    kinds = list(itertools.product(["iid", "dirichlet"], ["fashion-mnist", "mnist", "table"]))
    partition, name = kinds[[0, 1, 2, 3, 4, 5, 0, 1, 2, 3][number // 2]]
    training = {
        "dataset": name,
        "partition": partition,
        "concentration": 1.0,
        "model": str(rng.choice(["mlp", "mlp", "linear"])),
        "learning_rate": float(rng.choice([0.5, 1.0])),
        "rounds": int(rng.choice([20, 30])),
        "local_steps": int(rng.choice([5, 10])),
        "tune": False,
        "warm_start": False,
    }
    largest = 2000
    if name == "mnist" and "MNIST_DIR" in os.environ:
        training["data_dir"] = os.environ["MNIST_DIR"]
    if name == "table":
        table = randhie.load_pandas().data
        training |= {
            "dataset": table.assign(label=table.mdvis > 0).drop(columns="mdvis"),
            "metric": "auc",
            "holdout": 0.4,
        }
        largest = 1000
    count = int(rng.integers(4, 9))
    owners = [
        {
            "name": f"site {place}",
            "unit_cost": rng.uniform(0.18, 0.24),
            "fixed_cost": 40,
            "capacity": 12 * largest // count,
        }
        for place in range(count)
    ]
    return fedpact.Scenario(
        publisher={"value": float(rng.choice([1e6, 2e6])), "baseline": "none"},
        market={"owners": owners, "solver": "exact"},
        privacy={
            "leak_price": float(rng.choice([100, 300, 900])),
            "tiers": [{"name": f"ε {e}", "epsilon": e} for e in TIERS[rng.integers(4)]],
        },
        training=training,
        calibration={"largest_pilot": largest},
    )
