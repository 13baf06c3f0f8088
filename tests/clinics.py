"""Made-up patients of a few clinics, and a study of them on agreed terms."""

import numpy as np
import pandas as pd

import fedpact

COLUMNS = {"age": [20, 100], "sex": ["f", "m"], "died": [0, 1], "days": [0, 1000]}
SURVIVAL = {"formula": "Surv(days, died) ~ age + sex"}
ODDS = {"formula": "died ~ age + sex", "family": "binomial"}


def patients(count, seed):
    rng = np.random.default_rng(seed)
    age, male = rng.uniform(25, 95, count).round(1), rng.random(count) < 0.5
    lives, seen = rng.exponential(600 * np.exp(-0.02 * (age - 60) - 0.5 * male)), rng.uniform(200, 1000, count)
    table = {"age": age, "sex": np.where(male, "m", "f"), "days": np.minimum(lives, seen).round(1)}
    return pd.DataFrame(table).assign(died=(lives < seen).astype(int))


def study_of(tables, study=ODDS, changes=None):
    """`tables` are by their owners' names. All of each one's rows are agreed on."""
    owners = [
        {"name": name, "agreed_samples": len(table), "agreed_pay": 10}
        for name, table in tables.items()
        if name not in ("publisher", "test")
    ]
    scenario = fedpact.Scenario(
        publisher={"name": "Registry", "purpose": "Who dies early."},
        market={"solver": "agreed", "owners": owners},
        privacy={"tiers": [{"name": "usual", "epsilon": 8}]},
        training={"dataset": tables, "columns": COLUMNS},
        study=study,
    )
    return fedpact.load(scenario, changes)
