"""No query that a study answers lets one person move a sum by more than 1, or decide whether it fails."""

import numpy as np
import pytest

from fedpact.algorithms.study.regression.statistic import RegressionSums
from fedpact.contract import StudyTerms
from fedpact.data.columns import Column
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.federation.statistic import Query, UnfitError
from fedpact.models.metadata import ModelMetadata

ENCODER = Encoder(
    shape=(3,), columns=[Column(name=name) for name in ("age", "days", "died")], centre=[5, 5, 0.5], scale=[5, 5, 0.5]
)
FORMULAS = dict.fromkeys(["gaussian", "binomial", "poisson"], "died ~ age") | {"hazards": "Surv(days, died) ~ age"}


def statistic_of(family, formula=None):
    terms = StudyTerms(formula=formula or FORMULAS[family], family=family)
    return RegressionSums(ModelMetadata(encoder=ENCODER, metric="r2", builtin=None), terms)


def scores_at(size, **changes):
    usual = {"beta": np.zeros(size), "whitening": np.eye(size), "cuts": np.zeros(0), "scales": np.ones(4)}
    return Query("regression", usual | {"shares": np.full(6, 1 / 6)} | changes)


@pytest.mark.parametrize("family", FORMULAS)
def test_no_sizes_of_cells_coefficients_or_clips_lengthen_a_persons_vector(family):
    rng, statistic, size = np.random.default_rng(0), statistic_of(family), 4 if family == "hazards" else 2
    for _ in range(150):
        powers = rng.choice([-300, -170, -75, -1, 0, 1, 75, 170, 300], 5)
        age, days, beta, whitening, cuts = 10.0**powers
        features = np.column_stack([rng.normal(size=2) * age, rng.random(2) * days, rng.integers(0, 2, 2)])
        query = scores_at(
            size,
            beta=rng.normal(size=size) * beta,
            whitening=rng.normal(size=(size, size)) * whitening,
            cuts=np.sort(rng.random(size - 2)) * cuts,
            scales=10.0 ** rng.choice([-99, 0, 99], 4),
            shares=np.eye(6)[rng.integers(6)],
        )
        total = statistic.total(Examples(features, np.zeros(2), persons=np.ones(2, np.uint64)), query, "")
        assert np.linalg.norm(total) <= 1 + 1e-9


def test_a_score_whose_square_underflows_is_still_clipped():
    query = scores_at(2, whitening=1e-75 * np.eye(2), scales=np.array([1e99, 1, 1e-99, 1]))
    assert np.linalg.norm(statistic_of("binomial").total(Examples(np.ones((1, 3)), np.zeros(1)), query, "")) <= 1


@pytest.mark.parametrize("cuts", [[5, 1], [-5, 1], [1, np.nan]])
def test_pieces_of_time_of_a_negative_length_are_refused(cuts):
    with pytest.raises(UnfitError, match="out of order"):
        statistic_of("hazards").size(scores_at(4, cuts=np.array(cuts)))


@pytest.mark.parametrize("formula", ["Surv(days, died) ~ C(days)", "Surv(died, died) ~ age"])
def test_a_time_that_also_serves_as_categories_is_refused_before_any_row_is_read(formula):
    with pytest.raises(UnfitError, match="formula"):
        statistic_of("hazards", formula).size(Query("regression", {"edges": np.zeros((2, 29)), "scales": np.ones(1)}))
