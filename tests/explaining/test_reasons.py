from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
import pytest
from scipy import special

from fedpact.data.columns import Column
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.explaining.explainer import Explainer
from fedpact.explaining.inputs import input_columns, usual_rows, usual_values
from fedpact.explaining.rows import ExplainedRows
from fedpact.models.ensemble_predictor import EnsemblePredictor
from fedpact.models.metadata import ModelMetadata
from fedpact.models.predictor import Predictor
from fedpact.models.trees.bins import MOST_BINS, BinnedColumn
from fedpact.models.trees.ensemble import Ensemble, Term
from fedpact.models.trees.links import link_for
from fedpact.models.trees.partitions import Grid, Tree

COLUMNS = (
    Column(name="a", marks_missing=True),
    Column(name="town", categories=("Bath", "Hull", "York")),
    Column(name="b"),
    Column(name="c"),
)
PLACES = [slice(0, 2), slice(2, 5), slice(5, 6), slice(6, 7)]
TARGETS = {
    "two": {"classes": ("no", "yes"), "class_shares": (0.5, 0.5)},
    "three": {"classes": ("x", "y", "z"), "class_shares": (0.3, 0.3, 0.4)},
    "tags": {"tags": ("x", "y"), "class_shares": (0.3, 0.4)},
    "number": {"label_centre": 50.0, "label_scale": 8.0},
}


def features(count=400):
    rng = np.random.default_rng(1)
    a = np.where(rng.random(count) < 0.2, np.nan, rng.normal(size=count))
    return np.column_stack([a, np.isnan(a), np.eye(4)[rng.integers(4, size=count), :3], rng.normal(size=(count, 2))])


def metadata(target, **facts):
    encoder = Encoder(shape=(7,), columns=COLUMNS, centre=(0,) * 7, **TARGETS[target])
    return ModelMetadata(encoder=encoder, metric="r2" if target == "number" else "auc", builtin=None, **facts)


def shape(leaves, rng):
    left = rng.integers(1, leaves) if leaves > 1 else 0
    return [left, *shape(left, rng), *shape(leaves - left, rng)] if left else []


def ensemble(target, **link):
    rng, facts = np.random.default_rng(2), metadata(target, is_ensemble=True)
    encoder, edges = facts.encoder.whitened(features()), np.array([-0.7, 0, 0.7])
    link = link_for(encoder.target, **link)
    trees = [
        Tree(rng.integers(4, size=n - 1), rng.random((n - 1, MOST_BINS)) < 0.5, np.array(shape(n, rng), int))
        for n in (1, 2, 5, 5, 5, 12, 12)
    ]
    groups = np.array([0, 1, 1, 2, 0])
    parts = [*trees, Grid.of([0], [groups]), Grid.of([3, 1], [groups, groups]), Grid.of([2, 2], [groups, groups[::-1]])]
    terms = [Term(part, rng.normal(0, 0.3, (link.width, part.size))) for part in parts]
    terms.append(Term(trees[-1], rng.normal(0, 0.3, (1, 12)), link.width - 1))
    columns = (BinnedColumn(0, 0, edges), BinnedColumn(2, 3), BinnedColumn(5, 0, edges), BinnedColumn(6, 0, edges))
    model = Ensemble(encoder, link, columns, np.ones(link.width), rng.normal(0, 0.2, (link.width, 7)), tuple(terms))
    return EnsemblePredictor(metadata=facts, ensemble=model)


@dataclass(kw_only=True)
class Formula(Predictor):
    formula: object = None

    def outputs_of(self, features):
        return self.formula(np.nan_to_num(features))


def network(target):
    rng, facts = np.random.default_rng(3), metadata(target)
    first, second = rng.normal(size=(7, 6)), rng.normal(size=(6, facts.encoder.outputs))
    return Formula(metadata=facts, formula=lambda rows: np.tanh(rows @ first) @ second)


def by_every_order(score, row, usual):
    values, orders = np.zeros(4), list(permutations(range(4)))
    for order in orders:
        rows = usual.copy()
        for column in order:
            before = score(rows).mean()
            rows[:, PLACES[column]] = row[PLACES[column]]
            values[column] += score(rows).mean() - before
    return dict(zip([column.name for column in COLUMNS], values / len(orders), strict=True))


def reasons_of(model, row, **options):
    rng, columns = np.random.default_rng(0), input_columns(model)
    usual = usual_values(columns, features(), rng)
    return Explainer(model, **options).reasons(row, usual, rng), usual_rows(columns, usual)


def log_odds(answers, place):
    return special.logit(answers[:, place])


@pytest.mark.parametrize(
    ("model", "of", "scale"),
    [
        (ensemble("two"), None, lambda answers: log_odds(answers, 1)),
        (ensemble("two"), "no", lambda answers: log_odds(answers, 0)),
        (ensemble("three"), "y", lambda answers: np.log(answers[:, 1]) - np.log(answers).mean(axis=1)),
        (ensemble("tags"), "y", lambda answers: log_odds(answers, 1)),
        (ensemble("number"), None, lambda answers: answers[:, 0]),
        (ensemble("number", logarithmic=True), None, lambda answers: np.log(answers[:, 0])),
        (network("two"), None, lambda answers: log_odds(answers, 1)),
        (network("number"), None, lambda answers: answers[:, 0]),
    ],
)
def test_reasons_are_the_shapley_values_and_add_up(model, of, scale):
    def score(rows):
        return scale(model.metadata.encoder.target.expected(model.outputs_of(rows)))

    rows = features()
    for row in (rows[0], rows[np.isnan(rows[:, 0]) & ~rows[:, 2:5].any(axis=1)][0]):
        found, usual = reasons_of(model, row, of=of)
        adds = {reason.column: reason.adds for reason in found.reasons}
        assert adds == pytest.approx(by_every_order(score, row, usual), abs=1e-5)
        assert [found.start + sum(adds.values()), found.score] == pytest.approx([score(row[None])[0]] * 2, abs=1e-5)
        assert found.limited == 0
    assert {"(missing)", "(other)"} < {reason.value for reason in found.reasons}


def test_sampled_reasons_add_up_too_and_tell_their_error():
    model, row = network("number"), features()[0]
    exact, sampled = (reasons_of(model, row, effort=effort)[0] for effort in (10**5, 700))
    assert sampled.start + sum(reason.adds for reason in sampled.reasons) == pytest.approx(exact.answer)
    assert max(reason.error for reason in sampled.reasons) > 0 == max(reason.error for reason in exact.reasons)


def test_a_limit_is_a_reason_of_its_own():
    found, _ = reasons_of(ensemble("number", limits=(-9.0, -5.0)), features()[0])
    assert (found.answer, found.score) == pytest.approx((10, 10)) and found.limited < 0
    assert found.start + sum(reason.adds for reason in found.reasons) + found.limited == pytest.approx(10)


def test_usual_rows_are_spread_as_the_real_ones_and_are_none_of_them():
    rows, columns = features(), input_columns(network("two"))
    rows[:, 6] = rows[:, 5]
    usual = usual_rows(columns, usual_values(columns, rows, np.random.default_rng(0)))
    assert np.nanmean(usual, axis=0) == pytest.approx(np.nanmean(rows, axis=0), abs=0.06)
    assert not np.isin(usual[:, 5], rows[:, 5]).any() and np.corrcoef(usual[:, 5:].T)[0, 1] < 0.5


def test_effects_curves_and_the_change_follow_a_known_formula():
    rows = features(1000)
    own = Formula(metadata=metadata("number"), formula=lambda rows: rows[:, 5:6])
    model = replace(own, formula=lambda rows: rows[:, 5:6] + 0.5 * rows[:, 4:5])
    found = Explainer(model, {"own": own}).explain(ExplainedRows(rows), None, np.random.default_rng(0))
    b, town, *others = found.columns
    # Two normal draws are 2/√π apart, and of two rows just one is in York with a chance of 3/8.
    assert (b.name, b.effect, town.effect) == ("b", pytest.approx(8 * 1.128, 0.1), pytest.approx(4 * 3 / 8, 0.1))
    assert [town.own, *(column.effect for column in others)] == [0, 0, 0]
    assert np.diff(b.curve.answers) == pytest.approx(8 * np.diff(b.curve.values))
    assert town.curve.labels == ("Bath", "Hull", "York") and np.diff(town.curve.answers) == pytest.approx([0, 4])
    assert (found.change.to, found.change.moved) == ("saved", pytest.approx(4 * rows[:, 4].mean()))
    declined = Explainer(own, {"own": own, "joint": model}).explain(ExplainedRows(rows), None, np.random.default_rng(0))
    assert (declined.change.to, declined.change.moved) == ("joint", pytest.approx(found.change.moved))


def test_calibration_and_groups_agree_with_scikit_learn():
    from sklearn.calibration import calibration_curve
    from sklearn.metrics import roc_auc_score

    model, rows = network("two"), features()
    chances = special.softmax(model.outputs_of(rows), axis=1)[:, 1]
    labels = (np.random.default_rng(4).random(400) < chances**2).astype(np.int64)
    labels[rows[:, 3] == 1] = 0
    found = Explainer(model).explain(ExplainedRows(rows, Examples(rows, labels)), "Town", np.random.default_rng(0))
    bands = np.array([(band.observed, band.predicted) for band in found.performance.bands])
    assert pytest.approx(np.array(calibration_curve(labels, chances, n_bins=10, strategy="quantile"))) == bands.T
    bath, hull, _, other = found.groups
    inside = rows[:, 2] == 1
    assert bath.score.low < bath.score.accuracy == pytest.approx(roc_auc_score(labels[inside], chances[inside]))
    assert (bath.predicted, bath.observed) == pytest.approx((chances[inside].mean(), labels[inside].mean()))
    assert (hull.score, other.name, sum(group.rows for group in found.groups)) == (None, "(other)", 400)
