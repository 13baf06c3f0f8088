"""What gets the most from each ε: tuned settings, the publisher's optimiser, whitening, and help for rare classes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import DIGITS, UNTUNED, own_digits, shuffle, stop_after, training_run
from scipy import linalg, special
from sklearn.metrics import average_precision_score, recall_score

import fedpact
from fedpact.algorithms.sgd.local_steps import local_updates
from fedpact.algorithms.sgd.optimizers import ServerOptimizer
from fedpact.data.whitening import MEAN_NORM, Whitening
from fedpact.federation.randomness import RandomSource
from fedpact.models.scaling import OutputScaling, fit_scaling
from fedpact.publisher.training_run import TrainingRun
from fedpact.scenario.job import Job

pytestmark = pytest.mark.slow


def test_nothing_that_is_tuned_depends_on_an_owners_rows(monkeypatch, tmp_path):
    runs = []
    for place, scenario in enumerate((own_digits(), own_digits(shuffle))):
        monkeypatch.setenv("FEDPACT_CACHE", str(tmp_path / str(place)))
        runs.append(training_run(scenario))
    assert runs[0].contract == runs[1].contract
    assert runs[0].algorithm.metadata == runs[1].algorithm.metadata


def test_stated_settings_are_kept_and_the_chosen_ones_are_trained():
    stated = {"training.rounds": 7, "privacy.clip": 0.5, "training.momentum": 0}
    scenario = fedpact.load(DIGITS, stated)
    plan = fedpact.plan(scenario)
    contract = training_run(scenario, plan).contract
    values = {f"training.{key}": value for key, value in contract.training}
    values |= {f"privacy.{key}": value for key, value in vars(contract.owners[0].noise).items()}
    assert not set(stated) & set(plan.tuned)
    assert (stated | plan.tuned).items() <= (values | {"training.model": "linear"}).items()
    assert contract.owners[0].noise.epsilon(7 + 3) == pytest.approx(plan.privacy.owners[0].epsilon, rel=1e-4)


def test_a_stated_sigma_keeps_its_epsilon():
    tiers = {"privacy.tiers": [{"name": "only", "sigma": 2}], "training.model": "linear"}
    plans = [fedpact.plan(fedpact.load(DIGITS, tiers | {"training.tune": tune})) for tune in (True, False)]
    assert plans[0].privacy.tiers[0].epsilon == plans[1].privacy.tiers[0].epsilon


def test_the_tuned_step_is_near_the_best_of_a_grid():
    scenario = own_digits(rows=60)
    contract, scores = training_run(scenario).contract, {}
    for factor in (0.03, 0.3, 1, 3, 30):
        step = factor * contract.training.server_learning_rate
        settings = contract.training.model_copy(update={"server_learning_rate": step})
        scores[factor] = TrainingRun(Job(scenario).task, contract.model_copy(update={"training": settings})).dry_run()
    assert scores[1] > max(scores.values()) - 0.02
    assert scores[1] > max(scores[0.03], scores[30]) + 0.02


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_run_with_momentum_and_averaging_resumes_to_the_same_bytes(tmp_path, optimizer):
    scenario = fedpact.load(DIGITS, {"training.rounds": 12, "training.server_optimizer": optimizer})
    whole = fedpact.run(scenario, tmp_path / "whole")
    for stop in (1, 8):
        with pytest.raises(KeyboardInterrupt):
            fedpact.run(scenario, tmp_path / "broken", progress=stop_after(stop))
    assert fedpact.run(scenario, tmp_path / "broken").head == whole.head


def test_the_result_is_the_mean_of_the_last_models():
    run = training_run(fedpact.load(DIGITS, {"training.rounds": 8, "training.average": 0.5}))
    owners, models = run.simulated_owners(), []
    for _ in range(8):
        run.federation.play(owners)
        models.append(run.algorithm.server.parameters)
    assert torch.allclose(run.algorithm.server.model, torch.stack(models[4:]).mean(dim=0), atol=1e-5)


@pytest.mark.parametrize("kind", ["sgd", "adam"])
def test_the_publishers_optimiser_is_pytorchs(kind):
    rng, ours = np.random.default_rng(0), torch.ones(5)
    theirs = torch.nn.Parameter(ours.clone())
    reference = torch.optim.SGD([theirs], 0.1, momentum=0.8)
    if kind == "adam":
        reference = torch.optim.AdamW([theirs], 0.1, betas=(0.8, 0.99), weight_decay=0.2)
    optimizer = ServerOptimizer(ours, 5, kind, 0.1, 0.8, 0.02 if kind == "adam" else 0)
    for gradient in torch.from_numpy(rng.normal(size=(20, 5))).float():
        theirs.grad = gradient
        reference.step()
        ours = optimizer.step(ours, -gradient)
    assert torch.allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("shape", [(200, 6), (6, 30)])
def test_whitening_is_its_formula(shape):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=shape) @ rng.normal(size=(shape[1], shape[1]))
    covariance = rows.T @ rows / len(rows)
    matrix = linalg.inv(linalg.sqrtm(covariance + np.trace(covariance) / shape[1] * np.eye(shape[1])))
    matrix *= MEAN_NORM / np.linalg.norm(rows @ matrix, axis=1).mean()
    whitening, new, weights = Whitening.fit(rows), rng.normal(size=(4, shape[1])), rng.normal(size=(2, shape[1]))
    assert whitening.apply(new) == pytest.approx(new @ matrix, abs=1e-4)
    assert whitening.apply(new) @ whitening.weights_for(weights).T == pytest.approx(new @ weights.T, abs=1e-3)


def test_scaling_recovers_the_true_probabilities():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(5000, 3)) * 2
    labels = (special.softmax(logits, axis=1).cumsum(axis=1) < rng.random((5000, 1))).sum(axis=1)
    bent = torch.from_numpy(3 * logits + [2, 0, -1])
    scaling = fit_scaling(bent, torch.from_numpy(labels), OutputScaling(factor=1, offsets=(0, 0, 0)))
    assert scaling.apply(bent).softmax(dim=1).numpy() == pytest.approx(special.softmax(logits, axis=1), abs=0.03)


def rare_class(**changes):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(6000, 8))
    labels = (rng.random(6000) < special.expit(features[:, 0] - 3.2)).astype(int)
    parts = {"A": slice(1500), "B": slice(1500, 3000), "publisher": slice(3000, 4000), "test": slice(4000, None)}
    scenario = fedpact.Scenario(
        accuracy={"curve": "log", "alpha": 0.1, "beta": 1},
        market={"solver": "agreed", "owners": [{"name": name, "agreed_samples": 1500} for name in "AB"]},
        privacy={"clip": 0.1, "tiers": [{"name": "open", "epsilon": 8}]},
        training={
            "dataset": {name: (features[rows], labels[rows]) for name, rows in parts.items()},
            "model": "linear",
            "rounds": 10,
            **UNTUNED,
        },
    )
    return fedpact.load(scenario, changes), features[4000:], labels[4000:]


def test_a_rare_class_gets_a_warning_its_scores_and_a_threshold(tmp_path):
    scenario, features, labels = rare_class(**{"training.metric": "average_precision"})
    run = fedpact.run(scenario, tmp_path / "plain")
    chances = fedpact.load_model(tmp_path / "plain").probabilities(features)[:, 1]
    assert run.accuracy == pytest.approx(average_precision_score(labels, chances), abs=1e-4)
    assert any("never predicts '1'" in note for note in run.notes)

    for weights in (False, True):
        scenario = rare_class(**{"training.metric": "balanced_accuracy", "training.class_weights": weights})[0]
        run = fedpact.run(scenario, tmp_path / str(weights))
        model = fedpact.load_model(tmp_path / str(weights))
        chances = model.probabilities(features)[:, 1]
        best = max(((chances[labels == 1] >= cut).mean() + (chances[labels == 0] < cut).mean()) / 2 for cut in chances)
        assert run.accuracy > best - 0.03
        assert run.scores["recall"] == pytest.approx(recall_score(labels, model.predict(features)))
        assert chances.mean() == pytest.approx(labels.mean(), abs=0.02)


def test_with_class_weights_the_clip_still_bounds_a_record():
    run = training_run(
        rare_class(**{"training.class_weights": True, "privacy.sample_rate": 1, "training.local_steps": 1})[0]
    )
    task, rule = run.algorithm.task, run.contract.training.local(run.contract.owners[0].noise)
    rule = replace(rule, noise=replace(rule.noise, sigma=0))
    store = task.encoded(task.data.owners.take(slice(100)))

    def update(rows):
        return local_updates(
            task.learner, task.learner.initial(), store, [rows], [RandomSource(0)], rule, samples=[100]
        )

    effects = [float((update(np.arange(100)) - update(np.delete(np.arange(100), row))).norm()) for row in range(100)]
    assert max(effects) == pytest.approx(rule.learning_rate * rule.noise.clip / 100, rel=1e-3)
    assert min(effects) < max(effects) / 10
