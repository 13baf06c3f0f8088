"""A skewed number keeps its mean, though clipping bends what is trained."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from helpers import stop_after
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

import fedpact
from fedpact.privacy.accounting import gaussian_epsilon

pytestmark = pytest.mark.slow


@cache
def claims(count, seed, kind="costs"):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(count, 2)).round(2), columns=["a", "b"])
    means = np.exp(0.6 * table.a - 0.4 * table.b)
    if kind == "costs":
        return table.assign(label=(400 * means * rng.lognormal(0, 0.8, count)).round())
    return table.assign(label=rng.poisson(means * rng.gamma(0.7, 1 / 0.7, count)).astype(float))


def insurers(kind, ours, **changes):
    data = {name: claims(3000, seed, kind) for seed, name in enumerate("ABC")}
    training = {"task": "regression", "algorithm": "fedavg", "model": "linear", "rounds": 20}
    if ours:
        data |= {"publisher": claims(ours, 7, kind), "test": claims(200, 8, kind)}
    else:
        training["columns"] = {"a": [-5, 5], "b": [-5, 5], "label": [0, 100_000 if kind == "costs" else 200]}
    scenario = fedpact.Scenario(
        seed=0,
        market={"solver": "agreed", "owners": [{"name": name, "rows": 3000, "agreed_pay": 1} for name in "ABC"]},
        privacy={"aggregation": "secure", "tiers": [{"name": "open", "epsilon": 8}]},
        payments={"audit": "off"},
        training=training | {"dataset": data},
    )
    return fedpact.load(scenario, changes)


@pytest.mark.parametrize(
    ("kind", "ours", "changes"),
    [
        ("costs", 0, {}),
        ("visits", 30, {"privacy.aggregation": "local"}),
        ("visits", 0, {"training.loss": "poisson"}),
        ("costs", 60, {"training.loss": "tweedie"}),
    ],
)
def test_the_mean_is_kept_and_no_amount_is_negative(kind, ours, changes, tmp_path):
    fedpact.run(insurers(kind, ours, **changes), tmp_path)
    rows = pd.concat([claims(3000, seed, kind) for seed in range(3)])
    predicted, inputs = fedpact.load_model(tmp_path).predict(rows, anyway=True), rows[["a", "b"]]
    assert predicted.mean() == pytest.approx(rows.label.mean(), rel=0.03)
    assert predicted.min() >= 0
    assert r2_score(rows.label, predicted) > LinearRegression().fit(inputs, rows.label).score(inputs, rows.label)
    assert fedpact.verify(tmp_path).ok


def test_the_sums_count_against_epsilon_and_the_curve_survives_a_stop(tmp_path):
    scenario = insurers("costs", 0, **{"training.rounds": 4})
    with pytest.raises(KeyboardInterrupt):
        fedpact.run(scenario, tmp_path / "broken", progress=stop_after(4))
    run, _ = (fedpact.run(scenario, tmp_path / name) for name in ("broken", "whole"))
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("broken", "whole")}) == 1
    assert run.owners[0].epsilon == gaussian_epsilon(run.plan.privacy.tiers[0].sigma, 1e-5, 4 + 2 + 4 + 3)
