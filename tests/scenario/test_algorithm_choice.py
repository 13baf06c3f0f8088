"""Which algorithm and which model a scenario comes to."""

import numpy as np
import pandas as pd
import pytest
from helpers import small, table_owners, table_rows

import fedpact
from fedpact.publisher.run_folder import as_stored, changes_since
from fedpact.scenario import model_choice
from fedpact.scenario.job import Job
from fedpact.scenario.loading import as_meant_for

STATED = {"x": [-4, 4], "z": [-4, 4], "region": [*"nesw"], "label": ["no", "yes"]}


@pytest.mark.parametrize(
    ("keys", "algorithm", "model"),
    [
        ({}, "boosting", "trees"),
        ({"training.model": "linear"}, "boosting", "linear"),
        ({"training.warm_start": False}, "boosting", "trees"),
        ({"training.dataset": None, "training.columns": STATED}, "boosting", "trees"),
        ({"training.model": "trees", "training.tune": False, "privacy.sample_rate": 1}, "boosting", "trees"),
        ({"training.model": "trees", "training.dataset": "breast-cancer"}, "boosting", "trees"),
        ({"training.dataset": "breast-cancer"}, "fedavg", "linear"),
        ({"training.model": "mlp"}, "fedavg", "mlp"),
        ({"training.hidden": 4}, "fedavg", "mlp"),
        ({"training.momentum": 0.5}, "fedavg", "linear"),
        ({"privacy.clip": 2}, "fedavg", "linear"),
        ({"privacy.tiers": [{"name": "open", "sigma": 1}]}, "fedavg", "linear"),
        ({"training.algorithm": "fedprox"}, "fedprox", "linear"),
        ({"format": 1}, "fedavg", "mlp"),
    ],
)
def test_a_table_is_boosted_unless_a_key_asks_for_gradient_descent(keys, algorithm, model):
    job = Job(table_owners(**keys))
    assert (job.scenario.training.algorithm, job.model.kind) == (algorithm, model)


def test_boosting_has_fifty_rounds_on_all_rows_and_a_copy_with_a_network_is_rid_of_that():
    trees = table_owners(**{"training.rounds": None, "training.model": "trees"})
    for job in map(Job, (trees, fedpact.load(trees, {"training.model": None}))):
        assert (job.training.rounds, job.noise(1.0).sample_rate, job.scenario.baseline) == (50, 1, "own-rows")
    network = fedpact.load(trees, {"training.model": "mlp"}).training
    assert (network.algorithm, network.rounds) == ("fedavg", 30)


def test_a_regression_is_chosen_for_text_alone():
    rng, rows = np.random.default_rng(0), table_rows(each=30)
    reviews = [" ".join([*rng.choice([f"word{n}" for n in range(200)], 9), label]) for label in rows.label]
    text = pd.DataFrame({"review": reviews, "label": rows.label, "owner": rows.owner})
    assert Job(table_owners(text)).tuned == {"training.model": "linear"}
    assert Job(table_owners(text.assign(x=rows.x))).tuned == {"training.model": "trees"}


@pytest.mark.slow
def test_a_regression_is_chosen_where_enough_rows_show_that_no_split_helps(monkeypatch):
    monkeypatch.setattr(model_choice, "_ENOUGH_TO_RULE_OUT_TREES", 300)
    bent = table_rows("regression", ours=300, each=10)
    straight = bent.assign(label=3 * bent.x - bent.z + np.random.default_rng(0).normal(0, 0.05, len(bent)))
    assert [Job(table_owners(rows, **{"training.task": "regression"})).model.kind for rows in (bent, straight)] == [
        "trees",
        "linear",
    ]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"training.learning_rate": 0.3}, r"training\.learning_rate, which is for gradient descent"),
        ({"training.tune": True}, r"training\.tune"),
        ({"privacy.sample_rate": 0.1}, r"privacy\.sample_rate"),
        ({"training.loss": "mine:loss"}, "loss of your own"),
        ({"training.algorithm": "fedavg"}, "fedavg cannot train"),
        ({"training.algorithm": "boosting", "training.model": "cnn"}, 'trains "trees" or "linear"'),
        ({"training.loss": "poisson"}, 'task = "regression"'),
        ({"training.loss": "poison"}, "'poisson'"),
        ({"training.tweedie_power": 1.2}, 'loss = "tweedie"'),
    ],
)
def test_keys_that_do_not_go_together(keys, message):
    with pytest.raises(fedpact.InputError, match=message):
        table_owners(**{"training.model": "trees"} | keys)


@pytest.mark.parametrize("model", ["trees", "linear", "mlp"])
def test_a_stated_loss_reaches_every_model_and_every_worker(model):
    counts = table_owners(table_rows("counts", each=5), **{"training.task": "regression", "training.model": model})
    for keys, power in (({}, None), ({"loss": "poisson"}, 1), ({"loss": "tweedie", "tweedie_power": 1.2}, 1.2)):
        job = Job(Job(fedpact.load(counts, {f"training.{key}": value for key, value in keys.items()})).portable())
        assert (job.task.power, job.task.loss) == (power, None)


def test_a_loss_for_amounts_refuses_negative_labels():
    scenario = table_owners(table_rows("regression"), **{"training.task": "regression", "training.loss": "tweedie"})
    with pytest.raises(fedpact.InputError, match="labels include -"):
        fedpact.plan(scenario)


def test_what_was_begun_keeps_its_algorithm():
    open_, descent = table_owners(), table_owners(**{"training.algorithm": "fedavg"})
    for begun, algorithm in ((descent, "fedavg"), (open_, "boosting")):
        stored = as_stored(Job(begun).scenario)
        meant = Job(as_meant_for(stored, open_)).scenario
        assert (meant.training.algorithm, changes_since(stored, meant)) == (algorithm, [])


def test_a_run_from_before_the_correction_of_the_mean_goes_on_without_it():
    stored = as_stored(small())
    del stored["training"]["correct_mean"]
    meant = as_meant_for(stored, small())
    assert (meant.training.correct_mean, changes_since(stored, meant)) == (False, [])
