"""What every registered statistic must keep to, since ε rests on it."""

from dataclasses import replace
from functools import cache
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fedpact
from fedpact.algorithms import ALGORITHMS
from fedpact.contract import OwnerContract
from fedpact.data.dataset import Examples
from fedpact.federation.owners import Owners
from fedpact.federation.randomness import RandomSource
from fedpact.federation.rounds import Federation
from fedpact.federation.statistic import Group, Query, Statistic
from fedpact.models.builtin import Builtin
from fedpact.privacy import Noise
from fedpact.scenario.job import Job

ROWS = 12
PERSONS = np.array([0, 1, 0, 2, 0, 0, 1, 0, 3, 0, 4, 0])
# A study has no label, and the tests in the folder `study` hold its statistics to the same bound.
REGISTERED = {reference: name for name, reference in reversed(ALGORITHMS.items()) if name != "study"}
REGISTERED |= {"median:Median": "fedavg"}
CASES = [
    (reference, metric, unit)
    for reference in REGISTERED
    for metric, unit in [("r2", "record"), ("auc", "record"), ("balanced_accuracy", "record"), ("r2", "client")]
]


@cache
def asked(reference, metric, unit, persons=False):
    """A table, and each call that the algorithm makes in two rounds, with and without public rows."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.uniform(0, 99, 60), "ward": rng.choice(["east", "west"], 60)})
    table["label"] = rng.uniform(0, 9, 60) if metric == "r2" else rng.choice(["no", "yes"], 60)
    columns = {"age": [0, 99], "ward": ["east", "west"], "label": [0, 9] if metric == "r2" else ["no", "yes"]}
    by_person = {"person_column": "id", "rows_per_person": 2.5} if persons else {}
    table = table.assign(id=[*PERSONS, *range(100, 160 - ROWS)]) if persons else table
    kind, calls = resolve_name(reference), {}
    publics = [{"dataset": {"A": table[:ROWS], "publisher": table[ROWS:]}}]
    publics += [{"dataset": {"A": table[:ROWS]}, "columns": columns}] * (reference != "median:Median")
    for public in publics:
        training = {"metric": metric, "rounds": 2, "tune": False, "warm_start": False, "local_steps": 1, "hidden": 3}
        job = Job(
            fedpact.Scenario(
                market={"solver": "agreed", "owners": [{"name": "A", "agreed_pay": 1}]},
                privacy={"aggregation": "secure", "unit": unit, "sample_rate": 1, "tiers": [{"name": "t", "sigma": 3}]},
                training=training | public | by_person | ({"task": "regression"} if metric == "r2" else {}),
            )
        )
        terms = job.training.model_copy(update={"algorithm": REGISTERED[reference]})
        terms = terms.model_copy(update={"statistics": tuple(kind.quotas(terms))})
        task = job.task if kind.is_gradient_descent else replace(job.task, model=Builtin("trees", 1, (1, 1)))
        federation = Federation(kind(task, terms, [OwnerContract(name="A", samples=ROWS, noise=job.noise(3))]))
        honest = federation.simulation(job.dataset.owners, [ROWS])

        class Watched(Owners):
            replies = honest.replies

            def sums(self, call, requests, honest=honest, job=job):
                calls[call.query.statistic] = call, job.dataset.owners, job.noise(3)
                return honest.sums(call, requests)

        federation.finish(Watched())
    assert set(calls) == set(federation.algorithm.statistics())
    return list(calls.values())


def mean_of(statistic, query, examples, rows, noise):
    (mean,) = statistic.means(
        Group(examples, [np.array(rows, dtype=np.int64)], [ROWS], [RandomSource(0)], noise), query
    )
    return mean.astype(float)


def stretched(query, size):
    """A publisher may ask at any place, and not only where the algorithm would. What would be refused is kept."""

    def is_kept(name, array):
        return array.dtype.kind == "i" or name in ("edges", "link", "weighing") or "scale" in name or "shares" in name

    return Query(query.statistic, {name: a if is_kept(name, a) else a * size for name, a in query.arrays.items()})


WILD = st.sampled_from([0, 1, -1, 1e30, -1e30, 1e-30, np.nan, np.inf])


@pytest.mark.slow
@pytest.mark.parametrize(("reference", "metric", "unit"), CASES)
@settings(max_examples=12)
@given(row=st.integers(0, ROWS - 1), cell=WILD, other=WILD, size=st.sampled_from([1, -3, 1e20]))
def test_one_row_moves_a_release_by_no_more_than_its_noise_covers(reference, metric, unit, row, cell, other, size):
    for call, examples, noise in asked(reference, metric, unit):
        features = examples.features.copy()
        features[row, 0], features[row - 1, 0] = cell, other
        wild, statistic = replace(examples, features=features), call.statistic
        query, everyone = stretched(call.query, size), np.arange(ROWS)
        with_it, without, nobody = (
            mean_of(statistic, query, wild, rows, noise) for rows in (everyone, np.delete(everyone, row), [])
        )
        assert with_it.shape == without.shape == nobody.shape == (statistic.size(query),)
        # The accountant takes the noise to be this many times what a row, or a whole owner, can move.
        covered = statistic.deviation(noise, ROWS) / noise.mechanism.releases(1).sigma
        moved = np.linalg.norm(with_it - (without if unit == "record" else nobody))
        assert moved <= covered * (1 + 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("reference", REGISTERED)
def test_a_release_is_the_sum_of_vectors_that_each_come_from_one_row(reference):
    for call, examples, noise in asked(reference, "auc", "record"):
        statistic, query = call.statistic, call.query
        vectors = np.array(statistic.vectors(examples, query), dtype=float)
        apart = [statistic.vectors(examples.take(slice(row, row + 1)), query)[0] for row in range(ROWS)]
        assert vectors == pytest.approx(np.array(apart, dtype=float), abs=1e-5)
        clipped = vectors / np.maximum(1, np.linalg.norm(vectors, axis=1, keepdims=True))
        released = mean_of(statistic, query, examples, range(ROWS), noise) / statistic.deviation(noise, ROWS)
        assert released == pytest.approx(clipped.sum(axis=0) / noise.sigma, abs=1e-5)
        assert released.any()


@pytest.mark.slow
@pytest.mark.parametrize(("reference", "metric", "unit"), [case for case in CASES if case[2] == "record"])
@settings(max_examples=8)
@given(person=st.integers(0, 4), cell=WILD, alike=st.booleans(), size=st.sampled_from([1, -3, 1e20]))
def test_one_person_moves_a_release_by_no_more_than_its_noise_covers(
    reference, metric, unit, person, cell, alike, size
):
    theirs = np.flatnonzero(person == PERSONS)
    for call, examples, noise in asked(reference, metric, unit, persons=True):
        features, labels, statistic = examples.features.copy(), examples.labels.copy(), call.statistic
        features[theirs[0], 0] = cell
        if alike:  # then all of its rows pull one way
            features[theirs], labels[theirs] = features[theirs[0]], labels[theirs[0]]
        wild = replace(examples, features=features, labels=labels)
        query, everyone = stretched(call.query, size), np.arange(ROWS)
        with_it, without, alone, but_one_row = (
            mean_of(statistic, query, wild, rows, noise)
            for rows in (everyone, np.delete(everyone, theirs), theirs, np.delete(everyone, theirs[0]))
        )
        covered = statistic.deviation(noise, ROWS) / noise.mechanism.releases(1).sigma
        assert np.linalg.norm(with_it - without) <= covered * (1 + 1e-4)
        assert np.linalg.norm(with_it - but_one_row) <= covered * (1 + 1e-4)
        assert with_it - without == pytest.approx(alone, abs=1e-4 * covered)


@pytest.mark.slow
@pytest.mark.parametrize("reference", REGISTERED)
def test_a_persons_vector_is_the_mean_of_its_rows_clipped_ones(reference):
    for call, examples, noise in asked(reference, "auc", "record", persons=True):
        statistic, query = call.statistic, call.query
        vectors = np.array(statistic.vectors(examples, query), dtype=float)
        clipped = pd.DataFrame(vectors / np.maximum(1, np.linalg.norm(vectors, axis=1, keepdims=True)))
        released = mean_of(statistic, query, examples, range(ROWS), noise) / statistic.deviation(noise, ROWS)
        assert released == pytest.approx(clipped.groupby(PERSONS).mean().sum().to_numpy() / noise.sigma, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("reference", REGISTERED)
def test_a_sampled_release_takes_all_rows_of_a_person_or_none(reference):
    theirs, count = np.flatnonzero(PERSONS == 0), 200
    for call, examples, noise in asked(reference, "auc", "record", persons=True):
        whole = mean_of(call.statistic, call.query, examples, theirs, noise)
        sources, sampled = list(map(RandomSource, range(count))), replace(noise, sample_rate=0.25)
        means = call.statistic.means(Group(examples, [theirs] * count, [ROWS] * count, sources, sampled), call.query)
        taken = means.any(axis=1)
        assert 30 < taken.sum() < 70
        assert means[taken] == pytest.approx(np.tile(4 * whole, (taken.sum(), 1)), abs=1e-5)


class Careless(Statistic):
    def size(self, query):
        return 2

    def vectors(self, rows, query):
        if (rows.labels == 1).any():
            raise ValueError("a private value")
        if (rows.labels == 2).any():
            return np.ones((len(rows), 3))
        return rows.features


def test_errors_and_values_that_are_not_finite_become_zero_and_long_vectors_are_clipped(caplog):
    features = np.array([[0.1, 0.2], [30, 40], [9, 9], [9, 9], [np.nan, 1], [np.inf, 1], [1e200, 1e200]])
    examples, noise = Examples(features, np.array([0, 0, 1, 2, 0, 0, 0])), Noise("record", 2, 1, 7, 1e-5, 1, 0.3)
    found = mean_of(Careless(None), Query("careless"), examples, range(7), noise)
    assert found * ROWS == pytest.approx([0.1 + 0.6, 0.2 + 0.8])
    assert "fails on some rows" in caplog.text


def test_a_sampled_release_has_the_mean_and_the_noise_of_its_contract():
    examples, count = Examples(np.tile([1.0, 0], (40, 1)), np.zeros(40)), 3000
    noise = Noise("record", 2, 1, 7, 1e-5, 0.25, 0.3).for_share(4)
    group = Group(examples, [np.arange(40)] * count, [40] * count, list(map(RandomSource, range(count))), noise)
    sampled, only_noise = Careless(None).released(group, Query("careless")).T
    assert only_noise.std() == pytest.approx(1 / 10, rel=0.04)
    assert sampled.mean() == pytest.approx(1, abs=0.02)
    assert sampled.var() == pytest.approx((40 * 0.25 * 0.75 + 1) / 100, rel=0.08)
