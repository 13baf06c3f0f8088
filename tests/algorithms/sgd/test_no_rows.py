"""A consortium that makes no row public."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from cohorts import deployed, serve
from helpers import stop_after, training_run
from scipy import special
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fedpact
from fedpact.privacy.accounting import gaussian_epsilon

pytestmark = pytest.mark.slow

COLUMNS = {"Age": [0, 120], "income": [0, 1e6], "ward": ["east", "west", "007"]}
SCORERS = {
    "accuracy": lambda model, test: metrics.accuracy_score(test.label, model.predict(test)),
    "balanced_accuracy": lambda model, test: metrics.balanced_accuracy_score(test.label, model.predict(test)),
    "auc": lambda model, test: metrics.roc_auc_score(test.label == "yes", model.probabilities(test)[:, 1]),
    "average_precision": lambda model, test: metrics.average_precision_score(
        test.label == "yes", model.probabilities(test)[:, 1]
    ),
    "r2": lambda model, test: metrics.r2_score(test.label, model.predict(test)),
}


def patients(count, seed, regression=False):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.normal(70, 8, count),
            "income": rng.normal(2e5, 6e4, count),
            "ward": rng.choice(COLUMNS["ward"], count),
        }
    )
    risk = (table.age - 70) / 5 - (table.income - 2e5) / 6e4 + (table.ward == "007") - 1.5
    if regression:
        return table.assign(label=50 + 3 * (risk + rng.normal(size=count)))
    return table.assign(label=np.where(rng.random(count) < special.expit(risk), "yes", "no"))


def with_all_rows(metric):
    """scikit-learn's regression on as many rows, with no privacy, in the shape of a saved model."""
    rows, weights = patients(6000, 0, metric == "r2"), "balanced" if metric == "balanced_accuracy" else None
    inputs = make_column_transformer((StandardScaler(), ["age", "income"]), (OneHotEncoder(), ["ward"]))
    model = make_pipeline(inputs, LinearRegression() if metric == "r2" else LogisticRegression(class_weight=weights))
    model.fit(rows, rows.label)
    return SimpleNamespace(predict=model.predict, probabilities=getattr(model, "predict_proba", None))


def consortium(metric="auc", rows=1500, **changes):
    training = {"metric": metric, "columns": COLUMNS | {"label": [20, 80] if metric == "r2" else ["no", "yes"]}}
    training |= {"task": "regression"} if metric == "r2" else {}
    training["algorithm"] = "fedavg"
    training["dataset"] = {name: patients(rows, place, metric == "r2") for place, name in enumerate("ABCD")}
    scenario = fedpact.Scenario(
        market={"solver": "agreed", "owners": [{"name": name, "rows": rows, "agreed_pay": 10} for name in "ABCD"]},
        privacy={"aggregation": "secure", "tiers": [{"name": "open", "epsilon": 8}]},
        training=training,
    )
    return fedpact.load(scenario, changes)


@pytest.mark.parametrize("metric", SCORERS)
def test_the_private_score_is_near_the_true_one_and_the_model_is_good(metric, tmp_path):
    run = fedpact.run(consortium(metric), tmp_path)
    true = SCORERS[metric](fedpact.load_model(tmp_path), patients(20_000, 9, metric == "r2"))
    assert true > SCORERS[metric](with_all_rows(metric), patients(20_000, 9, metric == "r2")) - 0.01
    assert run.accuracy == pytest.approx(true, abs=0.05)
    assert 0.005 < run.interval.high - run.accuracy < 0.08
    assert (run.plan.forecast.accuracy, run.plan.verdict, run.alone) == (None, None, None)
    assert fedpact.verify(tmp_path).ok


def test_scaling_and_the_score_count_against_epsilon_and_survive_a_resume(tmp_path):
    scenario = consortium(**{"training.rounds": 10})
    with pytest.raises(KeyboardInterrupt):
        fedpact.run(scenario, tmp_path / "broken", progress=stop_after(4))
    run = fedpact.run(scenario, tmp_path / "broken")
    assert run.head == fedpact.run(scenario, tmp_path / "whole").head
    sigma = run.plan.privacy.tiers[0].sigma
    assert run.owners[0].epsilon == gaussian_epsilon(sigma, 1e-5, 10 + 2 + 4)
    assert gaussian_epsilon(sigma, 1e-5, 10 + 2 + 4 + 3) == pytest.approx(8, rel=1e-4)
    encoder = fedpact.load_model(tmp_path / "whole").metadata.encoder
    assert encoder.centre[:4:2] == pytest.approx((70, 2e5), rel=0.03)
    assert encoder.scale[2] / encoder.scale[0] == pytest.approx(6e4 / 8, rel=0.2)


@pytest.mark.parametrize("metric", ["auc", "r2"])
def test_trees_need_no_public_row_either_and_resume(metric, tmp_path):
    scenario = consortium(metric, **{"training.algorithm": "boosting", "training.rounds": 20})
    with pytest.raises(KeyboardInterrupt):
        fedpact.run(scenario, tmp_path, progress=stop_after(4))
    run, new = fedpact.run(scenario, tmp_path), patients(20_000, 9, metric == "r2")
    assert run.head == fedpact.run(scenario, tmp_path / "whole").head
    true = SCORERS[metric](fedpact.load_model(tmp_path), new)
    assert true > SCORERS[metric](with_all_rows(metric), new) - 0.01
    assert run.accuracy == pytest.approx(true, abs=0.05)
    assert run.owners[0].epsilon == gaussian_epsilon(run.plan.privacy.tiers[0].sigma, 1e-5, 20 + 3 + 4)


def test_scored_rows_are_never_trained_on():
    holdings = training_run(consortium()).simulated_owners().holdings
    for trained, scored in zip(holdings.training, holdings.kept_out, strict=True):
        assert not set(trained) & set(scored)
        assert (len(trained) + len(scored), len(scored)) == (1500, pytest.approx(300, abs=50))


def test_real_owners_train_for_a_publisher_with_no_file(tmp_path):
    scenario = consortium(**{"training.dataset": None, "training.rounds": 12})
    clients = deployed(tmp_path, scenario, lambda place, path: patients(1500, place).to_csv(path.with_name("data.csv")))
    run = serve(tmp_path, scenario, clients)
    true = SCORERS["auc"](fedpact.load_model(run.folder), patients(5000, 9))
    assert (true > 0.85, run.accuracy) == (True, pytest.approx(true, abs=0.05))
    assert [owner.epsilon for owner in run.owners] == [client.epsilon for client in clients.values()]


@pytest.mark.parametrize(
    ("changes", "mend"),
    [
        ({"privacy.aggregation": "local"}, 'aggregation = "secure"'),
        ({"training.warm_start": True}, "training.warm_start needs"),
        ({"training.columns.Age": [5, 1]}, "least value and then the greatest"),
        ({"training.columns.ward": [1, 2, 3]}, "categories in quotes"),
        ({"training.columns.label": None}, "training.classes is missing"),
        ({"training.columns.height": [0, 3]}, "no column 'height'"),
        ({"training.dataset.test": patients(9, 0)}, "has public rows"),
    ],
)
def test_a_slip_is_named(changes, mend):
    with pytest.raises(fedpact.InputError, match=mend):
        fedpact.plan(consortium(rows=20, **changes))


def test_a_gap_is_learned_from_and_does_not_move_the_scaling(tmp_path):
    def with_gaps(seed):
        rows = patients(1500, seed)
        hidden = np.random.default_rng(seed + 10).random(1500) < np.where(rows.label == "yes", 0.5, 0.1)
        return rows.assign(age=rows.age.mask(hidden))

    owners = {name: with_gaps(place) for place, name in enumerate("ABCD")}
    fedpact.run(consortium(**{"training.dataset": owners}), tmp_path)
    model, new = fedpact.load_model(tmp_path), with_gaps(9)
    lacking = new.age.isna()
    assert model.probabilities(new)[lacking, 1].mean() == pytest.approx((new.label[lacking] == "yes").mean(), abs=0.05)
    assert model.metadata.encoder.centre[0] == pytest.approx(new.age.mean(), abs=1)
