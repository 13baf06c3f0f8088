"""Each kind of label: its scores against scikit-learn's, its link, its strata and its stored form."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn import metrics

from fedpact.data.encoder import Encoder
from fedpact.targets import TARGETS, Classes, Number, Tags, standard_error

KINDS = [Classes(("a", "b", "c"), (0.5, 0.3, 0.2)), Tags(("x", "y"), (0.2, 0.7)), Number(centre=3, scale=2, unit="kg")]


def outputs_for(truth, rng, by_class):
    """Of 2 × 3 models, with ties. Contributions lay theirs out class by class."""
    outputs = (truth + rng.normal(size=(2, 3, *truth.shape))).round(1).astype(np.float32)
    return np.ascontiguousarray(outputs.mT).mT if by_class else outputs


@pytest.mark.parametrize("by_class", [False, True])
@pytest.mark.parametrize("shares", [(0.8, 0.2), (0.3, 0.7), (0.5, 0.1, 0.15, 0.25)])
def test_scores_of_classes_are_those_of_scikit_learn(shares, by_class):
    rng, width = np.random.default_rng(0), len(shares)
    target, labels = Classes(tuple("abcd"[:width]), shares), rng.choice(width, 300, p=shares)
    outputs = outputs_for(np.eye(width)[labels], rng, by_class)
    found = {metric: target.score(metric, outputs, labels) for metric in target.metrics}
    for model in np.ndindex(2, 3):
        logits = outputs[model]
        if width == 2:
            rare = np.argmin(shares)
            truth, evidence = labels == rare, logits[:, rare] - logits[:, 1 - rare]
        else:
            truth, evidence = np.eye(width)[labels], np.exp(logits.astype(float))
            evidence /= evidence.sum(axis=1, keepdims=True)
        assert {metric: scores[model] for metric, scores in found.items()} == pytest.approx(
            {
                "accuracy": metrics.accuracy_score(labels, logits.argmax(1)),
                "balanced_accuracy": metrics.balanced_accuracy_score(labels, (logits - np.log(shares)).argmax(1)),
                "auc": metrics.roc_auc_score(truth, evidence),
                "average_precision": metrics.average_precision_score(truth, evidence),
            }
        )


def test_all_scores_of_classes_are_of_the_decisions_that_the_saved_metric_makes():
    rng, target = np.random.default_rng(1), KINDS[0]
    labels = rng.choice(3, 300, p=target.shares)
    outputs = outputs_for(np.eye(3)[labels], rng, by_class=False)[0, 0]
    decided = (outputs - np.log(target.shares)).argmax(1)
    scores = target.all_scores("balanced_accuracy", outputs, labels)
    assert scores["accuracy"] == metrics.accuracy_score(labels, decided) != target.score("accuracy", outputs, labels)
    assert scores["recall"] == metrics.recall_score(labels == 2, decided == 2)


def test_scores_of_tags_are_those_of_scikit_learn():
    rng, target = np.random.default_rng(2), Tags(("x", "y", "z"), (0.2, 0.3, 0.4))
    truth = (rng.random((300, 3)) < target.shares).astype(np.float32)
    assert (target.encode(truth @ [1, 2, 4]) == truth).all()
    outputs = outputs_for(truth - 0.5, rng, by_class=True)
    found = {metric: target.score(metric, outputs, truth)[1, 2] for metric in target.metrics}
    assert found["accuracy"] == pytest.approx(1 - metrics.hamming_loss(truth, outputs[1, 2] > 0))
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(truth, outputs[1, 2]))
    assert found["average_precision"] == pytest.approx(metrics.average_precision_score(truth, outputs[1, 2]))


def test_scores_of_a_number_are_those_of_scikit_learn_in_the_labels_unit():
    rng = np.random.default_rng(3)
    labels = rng.normal(50, 9, 300)
    target = Number().fitted(labels)
    outputs = outputs_for(target.encode(labels)[:, None], rng, by_class=False)[0, 1]
    predicted = target.decide(outputs, "r2")
    assert target.all_scores("r2", outputs, target.encode(labels)) == pytest.approx(
        {
            "r2": metrics.r2_score(labels, predicted),
            "rmse": metrics.root_mean_squared_error(labels, predicted),
            "mae": metrics.mean_absolute_error(labels, predicted),
        },
        abs=1e-5,
    )


def test_guessing_scores_what_the_commonest_class_or_the_mean_does():
    labels = np.repeat([0, 1, 2], [10, 70, 20])
    classes, number = KINDS[0].fitted(labels), Number().fitted(labels)
    assert [classes.guessing(metric, labels) for metric in ("accuracy", "auc")] == [0.7, 0.5]
    assert classes.never_predicted("accuracy", np.tile(classes.constant_outputs(), (100, 1)), labels) == ["a", "c"]
    assert number.guessing("r2", number.encode(labels)) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("target", KINDS, ids=lambda target: target.task)
def test_every_target_keeps_the_contract(target):
    assert TARGETS[target.task] is type(target)
    stored = Encoder(shape=(1,), **target.stored()).model_dump_json()
    assert Encoder.model_validate_json(stored).target == target
    labels = target.made_up(60, np.random.default_rng(0))
    encoded = target.encode(labels)
    assert labels.dtype == target.dtype
    assert (target.flipped(encoded) != encoded).all()
    assert target.moments(encoded).shape == target.distances(encoded).shape == (60, target.width)
    assert set(target.strata(labels, target.cuts(labels))) <= set(range(len(target.stratum_shares)))
    perfect = target.moments(encoded) if target.loss == "squared" else 20 * target.moments(encoded) - 10
    for metric in target.metrics:
        assert target.score(metric, perfect, encoded) == pytest.approx(1)
        assert target.score(metric, perfect, target.flipped(encoded)) < target.chance(metric) + 0.5
        assert target.score(metric, np.full_like(perfect, np.inf), encoded).shape == ()
    means = target.moments(encoded).mean(axis=0, dtype=float)
    centred = target.centred(means, 0)
    assert centred.expected(centred.constant_outputs()) == pytest.approx(
        labels.mean() if target.loss == "squared" else means, abs=1e-5
    )


def test_the_jackknife_gives_the_standard_error_of_a_mean():
    values = np.random.default_rng(0).normal(size=20)
    assert standard_error(lambda rows: values[rows].mean(), 20) == pytest.approx(values.std(ddof=1) / 20**0.5)


@pytest.mark.slow
def test_targets_need_no_pytorch():
    subprocess.run([sys.executable, "-c", "import sys, fedpact.targets; assert 'torch' not in sys.modules"], check=True)
