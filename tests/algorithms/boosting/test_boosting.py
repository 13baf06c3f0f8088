"""Whole runs of boosting on made-up rows."""

from dataclasses import replace

import numpy as np
import pytest
from boosted import dataset, model_in, trained
from sklearn.linear_model import LogisticRegression


@pytest.mark.parametrize(
    ("kind", "metric", "gain"),
    [
        ("two classes", "auc", 0.05),
        ("three classes", "auc", 0.05),
        ("several labels", "auc", 0.05),
        ("a number", "r2", 0.2),
    ],
)
def test_owners_rows_add_much_under_noise(kind, metric, gain):
    algorithm, result = trained(dataset(kind), metric)
    assert result.saved == "federated"
    assert result.lead.low > gain
    target, test = algorithm.metadata.encoder.target, algorithm.spec.dataset.test
    files = [result.model_file, result.other_models["own"], result.other_models["joint"]]
    outputs = [model_in(file, algorithm.metadata.encoder).outputs(test.features) for file in files]
    scores = [target.score(metric, values, target.encode(test.labels)) for values in outputs]
    assert scores == pytest.approx([result.accuracy, result.alone, result.joint])


def test_without_noise_the_regression_reaches_the_pooled_one():
    data, rng = dataset("two classes", owners=20_000), np.random.default_rng(1)
    for part in (data.publisher, data.owners):
        part.labels[:] = part.features @ [1, -0.5, 0, 0.3] + rng.logistic(size=len(part)) > 0.5
    algorithm, result = trained(data, "auc", sigma=0, rounds=30, model="linear")
    joint = model_in(result.other_models["joint"], algorithm.metadata.encoder)
    pooled = LogisticRegression(C=1e6).fit(data.owners.features, data.owners.labels)
    assert not joint.terms
    assert (
        np.std(joint.scores(data.test.features)[0] - pooled.decision_function(data.test.features)) < 0.06
    )  # its own error is 0.04


def test_endless_noise_leaves_the_publishers_model_nearly_as_it_is():
    _, result = trained(dataset("two classes"), "auc", sigma=1e6)
    assert result.joint == pytest.approx(result.alone, abs=0.003)


@pytest.mark.parametrize("spoil", [lambda labels: 1 - labels, np.random.default_rng(0).permutation])
def test_owners_with_wrong_labels_do_not_spoil_the_saved_model(spoil):
    data = dataset("two classes", publisher=300)
    _, result = trained(replace(data, owners=replace(data.owners, labels=spoil(data.owners.labels))), "auc")
    assert result.joint < result.alone - 0.02
    assert result.accuracy > result.alone - 0.005


def test_owners_at_another_level_still_teach_the_shape():
    data = dataset("a number")
    algorithm, result = trained(replace(data, owners=replace(data.owners, labels=data.owners.labels + 3)), "r2")
    assert result.joint < result.alone < result.accuracy - 0.15
    assert algorithm.metadata.is_ensemble


def test_owners_with_far_inputs_do_not_make_the_steps_diverge():
    data = dataset("a number")
    data.publisher.features[:, 3] = data.test.features[:, 3] = 0
    data.owners.features[:, 3] += 8
    _, result = trained(
        replace(data, encoder=data.encoder.refitted(data.publisher.features, data.publisher.labels)), "r2"
    )
    assert result.joint > result.alone + 0.1


@pytest.mark.parametrize(("model", "power"), [("trees", None), ("linear", None), ("trees", 1.0)])
def test_a_skewed_labels_mean_is_kept_and_no_amount_is_negative(model, power):
    data = dataset("an amount", publisher=300, owners=20_000)
    algorithm, result = trained(data, "r2", model=model, power=power)
    saved = model_in(result.model_file, algorithm.metadata.encoder)
    predicted = data.encoder.target.expected(saved.outputs(data.owners.features))
    assert predicted.mean() == pytest.approx(data.owners.labels.mean(), rel=0.03)
    assert predicted.min() >= 0


def test_test_rows_decide_nothing():
    data = dataset("two classes", owners=500)
    other = replace(data, test=replace(data.test, labels=1 - data.test.labels))
    files = [
        model_in(r.model_file, a.metadata.encoder) for a, r in (trained(d, "auc", rounds=4) for d in (data, other))
    ]
    assert np.array_equal(*(model.scores(data.test.features) for model in files))
