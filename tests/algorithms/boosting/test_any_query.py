"""Boosting's statistics at queries that no honest publisher would send."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedpact.algorithms.boosting.algorithm import Boosting
from fedpact.algorithms.boosting.residuals import ResidualRule
from fedpact.algorithms.boosting.sums import Question, Shares, Sums
from fedpact.algorithms.scaling import scaling_arrays
from fedpact.data.columns import Column
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.federation.randomness import RandomSource
from fedpact.federation.statistic import Group, Query, UnfitError
from fedpact.models.builtin import Builtin
from fedpact.models.metadata import ModelMetadata
from fedpact.models.trees.bins import MOST_BINS, BinnedColumn
from fedpact.models.trees.ensemble import MOST_TERMS, Ensemble, Term
from fedpact.models.trees.links import link_for
from fedpact.models.trees.partitions import Grid, Tree
from fedpact.privacy import Noise

PERSONS = np.array([0, 1, 0, 2, 0, 0, 1, 0, 3, 0, 4, 0])
ROWS = len(PERSONS)
NOISE = Noise("record", 1, 1, 1, 1e-5, 1, 1)
LABELS = {
    "two classes": ({"classes": ("a", "b"), "class_shares": (0.7, 0.3)}, "auc"),
    "three classes": ({"classes": ("a", "b", "c"), "class_shares": (0.5, 0.3, 0.2)}, "balanced_accuracy"),
    "tags": ({"tags": ("a", "b", "c"), "class_shares": (0.5, 0.3, 0.2)}, "accuracy"),
    "a number": ({"label_centre": 3.0, "label_scale": 2.0}, "r2"),
    "an amount": ({"label_centre": 3.0, "label_scale": 2.0}, "r2"),
}
# Stated columns, and so these two statistics, are for one label to a row.
CASES = [(kind, name) for kind in LABELS for name in Boosting.STATISTICS if kind != "tags" or name == "sums"]
TREE = Tree(np.array([0, 1]), np.arange(MOST_BINS) <= np.array([[1], [1]]), np.array([1, 1]))
GRID = Grid.of([0, 1], [np.array([0, 0, 1, 2]), np.arange(3)])


def sound(kind):
    """Metadata, rows with the wildest values that a file can give, and each statistic's arrays."""
    rng, (label, metric) = np.random.default_rng(0), LABELS[kind]
    columns = (Column(name="age"), Column(name="ward", categories=("east", "west")))
    features = np.column_stack([rng.normal(size=ROWS), np.eye(3)[np.arange(ROWS) % 3, :2]])
    encoder = Encoder(shape=(3,), columns=columns, centre=(0, 0.3, 0.3), scale=(1, 1, 1), **label).whitened(features)
    features[:4, 0] = np.nan, 1e300, -np.inf, 1e-300
    labels = np.arange(ROWS) % len(encoder.classes) if encoder.classes else np.append([1e300, -1e300, 0], range(9))
    rows = Examples(features, np.arange(ROWS) % 8 if encoder.tags else labels)
    link = link_for(encoder.target, logarithmic=kind == "an amount")
    bins = (BinnedColumn(0, 0, np.array([-0.5, 0.5])), BinnedColumn(1, 2))
    terms = tuple(Term(part, rng.normal(size=(link.width, part.size))) for part in (TREE, GRID))
    model = Ensemble(encoder, link, bins, rng.normal(size=link.width), rng.normal(size=(link.width, 3)), terms)
    question = Question(model, (TREE, GRID), ResidualRule(power=0.5), Shares(0.2, 0.1, 0.1, 0.1, 0.1, 0.1), 2.0)
    arrays = {
        "sums": {**question.arrays(), **scaling_arrays(encoder)},
        "score": {**model.arrays(), **scaling_arrays(encoder)},
        "histograms": {"edges": np.tile(np.linspace(-2, 9, 23), (3, 1))},
    }
    metadata = ModelMetadata(encoder=encoder, metric=metric, builtin=Builtin("trees", 1, (1, 1)), is_ensemble=True)
    return metadata, rows, arrays


def total(statistic, query, examples, rows):
    """The sum of these rows' vectors, for an owner whose file has no others."""
    group = Group(examples.take(np.array(rows, np.int64)), [np.arange(len(rows))], [1], [RandomSource(0)], NOISE)
    return statistic.means(group, query)[0]


def assert_private(statistic, query, examples):
    """Whether it is answered at all is settled by `size`, which sees no row."""
    size = statistic.size(query)
    alone = np.array([total(statistic, query, examples, [row]) for row in range(ROWS)])
    assert alone.shape == (ROWS, size)
    assert (np.linalg.norm(alone, axis=1) <= 1 + 1e-9).all()
    assert not total(statistic, query, examples, []).any()
    assert total(statistic, query, examples, range(ROWS)) == pytest.approx(alone.sum(axis=0), abs=1e-5)
    by_person = sum(alone[person == PERSONS].mean(axis=0) for person in range(5))
    assert total(statistic, query, replace(examples, persons=PERSONS), range(ROWS)) == pytest.approx(
        by_person, abs=1e-5
    )
    return alone


@pytest.mark.parametrize(("kind", "name"), CASES)
def test_a_sound_query_gets_the_sum_of_the_rows_vectors(kind, name):
    metadata, rows, arrays = sound(kind)
    statistic, query = Boosting.STATISTICS[name](metadata), Query(name, arrays[name])
    alone = assert_private(statistic, query, rows)
    with np.errstate(all="ignore"):
        assert alone == pytest.approx(statistic.vectors(rows, query).astype(float), abs=1e-5)
    assert alone.any(axis=1).all()


def spoilt(array, way, place):
    """With one number changed, or all of them, or in another form."""
    if isinstance(way, str):
        forms = {"longer": np.append(array, 1), "empty": array.ravel()[:0], "whole": np.ones(array.shape, np.int64)}
        return forms.get(way)
    array, value = np.array(array), int(np.clip(way, -(2**62), 2**62)) if array.dtype.kind == "i" else way
    array.flat[slice(None) if place is None or not array.size else place % array.size] = value
    return array


WAYS = st.sampled_from([0, 1, -1, 2, 127, 255, 1e-300, 1e30, 1e308, -1e308, "longer", "empty", "whole", "gone"])
CHANGES = st.lists(st.tuples(st.integers(0, 99), WAYS, st.none() | st.integers(0, 40)), min_size=1, max_size=2)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("kind", "name"), CASES)
@settings(max_examples=25)
@given(changes=CHANGES)
def test_any_query_is_refused_unseen_or_answered_within_the_bound(kind, name, changes):
    metadata, rows, arrays = sound(kind)
    statistic, arrays = Boosting.STATISTICS[name](metadata), arrays[name]
    total(statistic, Query(name, arrays), rows, range(ROWS))  # what it keeps from a sound round must not count
    changed = dict(arrays)
    for which, way, place in changes:
        key = sorted(arrays)[which % len(arrays)]
        changed[key] = spoilt(arrays[key], way, place)
    query = Query(name, {key: array for key, array in changed.items() if array is not None})
    try:
        statistic.size(query)
    except UnfitError:
        return
    assert_private(statistic, query, rows)


@pytest.mark.parametrize("width", [3, 30, 70])
def test_a_steep_model_cannot_tell_a_rows_place_by_its_rounding(width):
    """Else a row that moves all later ones up by one could turn each of their pulls round."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(50, width)) @ rng.normal(size=(width, width))
    encoder = Encoder.fit(features, np.arange(50) % 2, ("a", "b")).whitened(features)
    link, statistic = link_for(encoder.target), Sums(ModelMetadata(encoder=encoder, metric="auc", builtin=None))
    model = Ensemble(encoder, link, (), np.zeros(1), 2.0**60 * rng.normal(size=(1, width)))
    alike = Examples(np.tile(features[0], (37, 1)), np.zeros(37, np.int64))
    for past in (1 - 1e-9, 1 + 1e-9):  # the row's score lies just on either side of 0
        tipping = replace(model, intercept=-past * model.scores(features[:1])[:, 0])
        query = Query("sums", Question(tipping, (), ResidualRule(), Shares(0, 0, 1), 1.0).arrays())
        totals = [total(statistic, query, alike, range(count)) for count in range(38)]
        assert np.linalg.norm(np.diff(totals, axis=0), axis=1).max() <= 1 + 1e-6


def test_what_a_query_would_cost_is_known_before_it_is_spent():
    classes = tuple(map(str, range(10_000)))
    encoder = Encoder(shape=(1,), classes=classes, class_shares=(1e-4,) * len(classes))
    model = Ensemble.constant(encoder, link_for(encoder.target), [BinnedColumn(0)], np.zeros(len(classes)))
    statistic, fine = (
        Sums(ModelMetadata(encoder=encoder, metric="accuracy", builtin=None)),
        Grid.of([0], [np.arange(128)]),
    )
    query = Query("sums", Question(model, (fine,) * 8, ResidualRule(), Shares(0, 0, 1), 1.0).arrays())
    tracemalloc.start()
    size, peak = statistic.size(query), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 10


@pytest.mark.parametrize(
    "changes",
    [
        {"terms": np.zeros(MOST_TERMS + 1, np.int64), "terms_lengths": np.ones(MOST_TERMS + 1, np.int64)},
        {"asked": np.zeros(65, np.int64), "asked_lengths": np.ones(65, np.int64)},
        {"asked": np.append(0, np.tile([0, 1, 0, 0], 256)), "asked_lengths": np.array([1025])},
        {"columns": np.zeros((4, 2), np.int64), "edges": np.zeros((4, MOST_BINS - 2))},
    ],
    ids=["terms", "partitions", "leaves", "columns"],
)
def test_too_many_parts_are_refused(changes):
    metadata, _, arrays = sound("two classes")
    unshared = {"weighing": np.array([1.0, 0, 0, 1, 0, 0, 1, 0, 0, 0, 1, 1])}
    with pytest.raises(UnfitError, match="too many"):
        Sums(metadata).size(Query("sums", arrays["sums"] | unshared | changes))
