"""Follow-up in whole years, against Cox's model with Breslow's rule for ties."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from fedpact.algorithms.study.part import StudySetting, Total
from fedpact.algorithms.study.regression.part import ROUNDS, Regression
from fedpact.algorithms.study.regression.statistic import RegressionSums
from fedpact.contract import StudyTerms
from fedpact.data.columns import Column
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.federation.statistic import Query
from fedpact.models.metadata import ModelMetadata


@pytest.mark.parametrize("rounded", [np.ceil, np.floor])
def test_whole_times_give_coxs_estimate_even_with_events_at_zero(rounded):
    rng = np.random.default_rng(0)
    age = rng.normal(60, 10, 600)
    lives = rng.exponential(2 * np.exp((60 - age) / 20))
    table = {"age": age, "years": rounded(np.minimum(lives, 4.5)), "died": (lives < 4.5).astype(float)}
    halves, terms = [60, 10, 0.5], StudyTerms(formula="Surv(years, died) ~ age", family="hazards")
    encoder = Encoder(shape=(3,), columns=[Column(name=name) for name in table], centre=halves, scale=halves)
    statistic = RegressionSums(ModelMetadata(encoder=encoder, metric="r2", builtin=None), terms)
    rows = Examples(np.column_stack(list(table.values())), np.zeros(600))
    part = Regression(StudySetting(terms, statistic.variables, {"all": 600}, ROUNDS))
    for number in range(1, ROUNDS + 1):
        part.play(number, lambda name, arrays: Total(statistic.total(rows, Query(name, arrays), ""), 0.0))
    (found,) = part.result()["coefficients"]
    cox = smf.phreg("years ~ age", pd.DataFrame(table), status=table["died"], ties="breslow").fit()
    assert found.estimate == pytest.approx(cox.params[0], rel=1e-6)
