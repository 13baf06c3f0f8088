"""What the publisher fits alone, against LightGBM and scikit-learn."""

from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
from boosted import dataset
from sklearn import linear_model

from fedpact.algorithms.boosting import own_trees
from fedpact.algorithms.boosting.edges import columns_from_rows
from fedpact.algorithms.boosting.growing import pruned
from fedpact.algorithms.boosting.own_model import fit_own_model, own_model_of
from fedpact.algorithms.boosting.own_regression import RegressionFit, RegressionRows
from fedpact.algorithms.boosting.proposals import TREE, Proposer
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.data.reading import Reading
from fedpact.data.user_data import load_user_data
from fedpact.federation.task import TaskSpec
from fedpact.models.builtin import Builtin
from fedpact.models.trees.bins import binned
from fedpact.models.trees.ensemble import Ensemble
from fedpact.models.trees.links import link_for


def blank_for(encoder, rows, **link_keys):
    link = link_for(encoder.target, **link_keys)
    return Ensemble.constant(encoder, link, columns_from_rows(encoder, rows), link.constant_scores(rows.labels))


def loans(count=400, **more):
    rng = np.random.default_rng(0)
    income, town = rng.normal(size=count).round(2), rng.integers(8, size=count)
    label = income**2 + town % 3 - 2 + rng.logistic(size=count) / 2 > 0
    table = pd.DataFrame({"income": np.where(rng.random(count) < 0.1, np.nan, income), "label": label})
    table = table.assign(town=[f"town {number}" for number in town], **more)
    return load_user_data({"publisher": table, "test": table[:50], "North": table[:50]}, Reading(), private=False)


def test_trees_with_gaps_and_categories_answer_as_lightgbm_does(monkeypatch):
    data, boosters = loans(), []
    blank, rows = blank_for(data.encoder, data.publisher), data.publisher
    dump = lightgbm.Booster.dump_model
    monkeypatch.setattr(lightgbm.Booster, "dump_model", lambda booster: boosters.append(booster) or dump(booster))
    monkeypatch.setattr("fedpact.algorithms.boosting.growing.FEWEST_IN_A_LEAF", 1)
    fitting = own_trees.TreeRows(blank, binned(blank.columns, rows.features), blank.link.truths(rows.labels), None, 1)
    model = replace(blank, terms=tuple(fitting.terms(own_trees.TreeSettings(8, 0.2, steps=20))))
    theirs = boosters[0].predict(fitting.matrix(np.arange(len(rows))), raw_score=True)
    assert theirs.std() > 1
    assert model.scores(rows.features)[0] - blank.intercept == pytest.approx(theirs, abs=1e-9)


@pytest.mark.parametrize(
    ("kind", "power", "reference"),
    [
        ("two classes", None, linear_model.LogisticRegression(C=1 / 5, tol=1e-8)),
        ("three classes", None, linear_model.LogisticRegression(C=1 / 5, tol=1e-8)),
        ("a number", None, linear_model.Ridge(5)),
        ("an amount", 1.0, linear_model.PoissonRegressor(alpha=5 / 400, tol=1e-8)),
        ("an amount", 1.5, linear_model.TweedieRegressor(power=1.5, alpha=5 / 400, tol=1e-8)),
    ],
)
def test_the_regression_is_scikit_learns(kind, power, reference):
    data = dataset(kind, 400, 1)
    rows, blank = data.publisher, blank_for(data.encoder, data.publisher, logarithmic=bool(power))
    slopes, _ = RegressionRows(blank, rows, power).fitted(RegressionFit(np.ones(4, bool), 5.0, np.zeros(0), 0))
    labels = rows.labels if data.encoder.classes else blank.link.truths(rows.labels)[0]
    expected = reference.fit(data.encoder.inputs(rows.features).astype(float), labels).coef_
    assert slopes.ravel() == pytest.approx(expected.ravel(), abs=4e-3)


def test_no_leaf_stands_for_fewer_than_ten_persons():
    data = dataset("a number", 300, 1)
    persons = np.append(np.arange(150), np.repeat(np.arange(150, 153), 50)).astype(np.uint64)
    rows = replace(data.publisher, persons=persons)
    rows.features[150:] = np.repeat(3 + rows.features[:3], 50, axis=0)  # three persons that trees would set apart
    rows.labels[150:] = np.repeat([9.0, -9, 5], 50)
    own = fit_own_model(data.encoder, rows)
    blank, rng = own.ensemble, np.random.default_rng(0)
    bins = binned(blank.columns, rows.features)
    fitting = own_trees.TreeRows(blank, bins, blank.link.truths(rows.labels), persons, 1)
    trees = [term.partition for term in (*blank.terms, *fitting.terms(own_trees.TreeSettings(8, 0.2, steps=10)))]
    proposer = Proposer(blank.columns, bins, persons, 1)
    proposals = [proposer.proposed(rows.labels[None], np.ones((1, 300)), rng) for _ in range(30)]
    trees += [proposal.partition for proposal in proposals if proposal.kind == TREE]
    counts = [len(set(persons[tree.cells(bins) == leaf])) for tree in trees for leaf in range(tree.size)]
    assert len(counts) > 2 * len(trees)
    assert min(counts) >= 10


def test_a_rare_category_has_no_slope():
    data = loans(120, job=["mayor"] * 3 + ["baker", "smith", "clerk"] * 39)
    model = fit_own_model(data.encoder, data.publisher).regression
    job = next(column for column in data.encoder.columns if column.name == "job")
    slopes = dict(zip(job.categories, model.slopes[0, model.columns[1].first :], strict=False))
    assert slopes["mayor"] == 0 != slopes["baker"]


@pytest.mark.slow
def test_a_column_of_random_words_does_not_weaken_it():
    rng = np.random.default_rng(1)
    words = ["".join(rng.choice(list("abcdefgh"), 5)) for _ in range(300)]
    notes = [" ".join(rng.choice(words, 8)) for _ in range(400)]
    losses = []
    for data in (loans(), loans(notes=notes)):
        own = fit_own_model(data.encoder, data.publisher)
        link = own.ensemble.link
        losses.append(link.losses(own.held_out, link.truths(data.publisher.labels[own.rows])).mean())
    assert any(column.text for column in data.encoder.columns)
    assert losses[1] <= 1.005 * losses[0] < 0.5


def test_no_leafs_value_is_fitted_to_a_few_persons():
    """The side that is dropped joins the other, which must not thereby pass for ten persons."""
    bins = np.repeat([1, 2, 3, 4], [4, 6, 7, 30]).astype(np.uint8)[None]

    def split(at, left, right):
        return 0, np.arange(128) <= at, left, right

    root = split(3, split(1, "four", split(2, "six", "seven")), "thirty")
    _, leaves = pruned(root, lambda node: None if isinstance(node, str) else node, bins, None)
    assert leaves == [root[2][3], "thirty"]


def test_a_lone_gap_has_no_slope_and_no_correlation():
    data = loans(60, age=[np.nan, *range(20, 79)])
    model = own_model_of(TaskSpec(data, Builtin("trees", 1, (1, 1)), "auc", "cpu", None, True, 0)).regression
    assert data.publisher.features[:, 1].sum() == 1
    assert model.slopes[0, 1] == 0
    assert not np.array(model.encoder.whitening.directions)[:, 1].any()


def test_edges_follow_every_tenth_person():
    values, persons = np.random.default_rng(0).normal(size=50), np.repeat(np.arange(50, dtype=np.uint64), 12)
    rows = Examples(values[persons, None], np.zeros(600), None, persons)
    (column,) = columns_from_rows(Encoder(shape=(1,)), rows)
    assert len(np.unique(np.diff(column.edges).round(9))) <= 13  # five even stretches, and two steps at each joint
