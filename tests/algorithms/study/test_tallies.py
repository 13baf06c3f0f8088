"""What ε rests on, for a summary and for curves."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from tallying import encoded, played

from fedpact.algorithms.study.curves.part import Curves
from fedpact.algorithms.study.summary.part import Summary
from fedpact.contract import StudyTerms
from fedpact.federation.statistic import Query, UnfitError

TERMS = StudyTerms(describe=("days", "arm"), by="arm", formula="Surv(days, died) ~ 1", family="hazards")
WILD = [0, 1, -1, 0.5, 2, 1e300, -1e300, 1e-320, 1e199, np.nan, np.inf, -np.inf]


@cache
def asked(kind):
    rng, queries = np.random.default_rng(0), []
    table = pd.DataFrame({"days": rng.exponential(9, 24), "died": rng.integers(2, size=24), "id": np.arange(24) % 7})
    table["arm"] = rng.choice(["a", "b", "other"], 24)
    metadata, rows = encoded(table, {"days": [0, 30], "died": [0, 1], "arm": ["a", "b"]}, "id")
    for noise in (0, 0.1):
        played(kind, TERMS, metadata, rows, noise, rng, queries=queries)
    return rows, queries


def spoilt(array, rng, share):
    return np.where(rng.random(array.shape) < share, rng.choice(WILD, array.shape), array)


@pytest.mark.parametrize("kind", [Summary, Curves])
def test_a_person_adds_one_vector_no_longer_than_1_whatever_the_query_and_the_cells(kind):
    (rows, queries), rng, lengths, refused = asked(kind), np.random.default_rng(0), [], 0
    for trial in range(120):
        statistic, query = queries[trial % len(queries)]
        name = rng.choice(list(query.arrays))
        changed = (
            spoilt(query.arrays[name], rng, 0.3) if trial % 2 else query.arrays[name] * rng.choice([1, 1.3, 1e-9, 1e99])
        )
        query = Query(query.statistic, {**query.arrays, name: np.asarray(changed)})
        try:
            size = statistic.size(query)
        except UnfitError:
            refused += 1
            continue
        wild = replace(rows, features=spoilt(rows.features, rng, 0.3))
        vectors, theirs = statistic.vectors(wild, query), wild.persons == trial % 7
        lengths += np.linalg.norm(vectors, axis=1).tolist()
        moved = statistic.total(wild, query, "") - statistic.total(wild.take(np.flatnonzero(~theirs)), query, "")
        assert moved.shape == (size,)
        np.testing.assert_allclose(moved, vectors[theirs].mean(axis=0), atol=1e-12)
    assert 0.999 < np.max(lengths) <= 1 + 1e-12
    assert 10 < refused < 80


@pytest.mark.parametrize("kind", [Summary, Curves])
def test_an_unfit_query_is_refused_before_any_row_is_read(kind):
    statistic, query = asked(kind)[1][-1]
    edges = query.arrays["edges"]
    for unfit in (edges[..., ::-1], edges[None], edges.repeat(500, axis=-1), edges * np.nan, edges.astype(complex)):
        with pytest.raises(UnfitError):
            statistic.size(Query(query.statistic, {**query.arrays, "edges": unfit}))
    with pytest.raises(UnfitError, match="does not fit"):
        type(statistic)(statistic.metadata, TERMS.model_copy(update={"by": "nothing"})).size(query)
