"""A study's regression against statsmodels, and the bound that its ε rests on."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from fedpact.algorithms.study.part import StudySetting, Total
from fedpact.algorithms.study.regression.part import ROUNDS, UNFINISHED, Regression
from fedpact.algorithms.study.regression.statistic import RegressionSums
from fedpact.contract import StudyTerms
from fedpact.data.columns import Column
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.federation.statistic import Query, UnfitError
from fedpact.models.metadata import ModelMetadata

RANGES = {
    "age": 120,
    "year": 3000,
    "years": 9,
    "rare": 1,
    "none": 1,
    "cost": 1e6,
    "died": 1,
    "visits": 500,
    "days": 4e4,
}
WARDS = ("a", "b", "c")
ENCODER = Encoder(
    shape=(len(RANGES) + 3,),
    columns=[*(Column(name=name) for name in RANGES), Column(name="ward", categories=WARDS)],
    centre=[*(high / 2 for high in RANGES.values()), 0, 0, 0],
    scale=[*(high / 2 for high in RANGES.values()), 1, 1, 1],
)
FORMULAS = {
    "gaussian": "cost ~ age * ward + year",
    "binomial": "died ~ age + ward + year",
    "poisson": "visits ~ age + ward + offset(log(years))",
    "hazards": "Surv(days, died) ~ age + ward",
}
FAMILIES = {"gaussian": sm.families.Gaussian(), "binomial": sm.families.Binomial(), "poisson": sm.families.Poisson()}


def patients(count, seed=0, rows_each=1):
    rng = np.random.default_rng(seed)
    person = np.arange(count) // rows_each
    age, frailty = rng.normal(60, 10, count)[person], rng.normal(0, 0.6, count)[person]
    table = pd.DataFrame({"person": person, "age": age, "ward": rng.choice(WARDS, count, p=[0.5, 0.3, 0.2])})
    risk, years = (age - 60) / 25 + 0.5 * (table.ward == "b") + frailty, rng.uniform(1, 3, count)
    return table.assign(
        year=rng.integers(2000, 2011, count),
        years=years,
        rare=(np.arange(count) < 3).astype(int),
        none=0,
        cost=9000 + 900 * (risk + rng.normal(size=count)),
        died=(rng.random(count) < expit(risk)).astype(int),
        visits=rng.poisson(years * np.exp(risk)),
        days=900 * rng.weibull(1.3, count) * np.exp(-risk),
    )


def examples(table, by_person=False):
    features = np.hstack([table[list(RANGES)].to_numpy(float), table.ward.to_numpy()[:, None] == np.array(WARDS)])
    return Examples(features, np.zeros(len(table)), persons=table.person.to_numpy(np.uint64) if by_person else None)


def studied(sites, formula, family, noise=0.0, *, by_person=False, seed=0, rounds=ROUNDS, asked=None, **terms):
    sites = sites if isinstance(sites, dict) else {"all": sites}
    terms, rng = StudyTerms(formula=formula, family=family, **terms), np.random.default_rng(seed)
    statistic = RegressionSums(ModelMetadata(encoder=ENCODER, metric="r2", builtin=None), terms)
    rows = {name: examples(table, by_person) for name, table in sites.items()}
    setting = StudySetting(terms, statistic.variables, {n: len(t) for n, t in sites.items()}, ROUNDS, 1 + 9 * by_person)

    def ask(name, arrays):
        total = sum(statistic.total(held, Query(name, arrays), site) for site, held in rows.items())
        if asked is not None:
            asked.append((statistic, Query(name, arrays)))
        return Total(total + noise * rng.normal(size=len(total)), noise)

    part = Regression(setting)
    for number in range(1, rounds + 1):
        part.play(number, ask)
        if asked is not None:  # as if it were stopped and resumed
            state, part = part.state(), Regression(setting)
            part.restore(state)
    result = part.result()
    return pd.DataFrame(map(dict, result["coefficients"])).set_index("term"), result["fit"]


def pooled(table, family, formula=None, by_person=False):
    formula, _, offset = (formula or FORMULAS[family]).partition(" + offset")
    if family == "hazards":
        fit = smf.phreg("days ~ age + ward", table, status=table.died).fit(groups=np.arange(len(table)))
        return pd.DataFrame({"estimate": fit.params, "error": fit.bse}, fit.model.exog_names)
    model = smf.glm(formula, table, family=FAMILIES[family], offset=np.log(table.years) if offset else None)
    groups = {"groups": table.person.to_numpy(), "use_correction": False}
    fit = model.fit(tol=1e-12, **{"cov_type": "cluster", "cov_kwds": groups} if by_person else {"cov_type": "HC0"})
    return pd.DataFrame({"estimate": fit.params, "error": fit.bse})


@pytest.mark.parametrize("by_person", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_exact_sums_give_statsmodels_estimates_and_errors(family, by_person):
    table = patients(600, rows_each=3).sample(frac=1, random_state=0)
    table.loc[:9, "age"] = table.age.mask(table.index < 10)
    ours, fit = studied(table, FORMULAS[family], family, by_person=by_person)
    theirs = pooled(table.dropna(), family, by_person=by_person)
    assert ours.loc[theirs.index, ["estimate", "error"]].to_numpy(float) == pytest.approx(theirs.to_numpy(), rel=1e-7)
    assert (fit.rows, fit.left_out, fit.persons) == (590, 10, 197 if by_person else 590)


def test_exact_hazard_ratios_are_near_coxs():
    table = patients(800)
    ours, theirs = studied(table, FORMULAS["hazards"], "hazards")[0], pooled(table, "hazards")
    assert ((ours.estimate - theirs.estimate).abs() / theirs.error).max(skipna=False) < 0.2
    assert (ours.error / theirs.error).to_numpy(float) == pytest.approx(1, abs=0.15)


def test_a_term_for_the_site_is_each_owners_own_mark():
    table = patients(900).assign(site=np.repeat(["x", "y", "z"], 300))
    table["cost"] += 700 * (table.site == "y")
    ours = studied(dict(list(table.groupby("site"))), "cost ~ age", "gaussian", site_term=True)[0]
    theirs = pooled(table, "gaussian", "cost ~ age + site")
    assert ours.estimate[theirs.index].to_numpy(float) == pytest.approx(theirs.estimate.to_numpy(), rel=1e-7)


def test_a_large_effect_in_a_small_group_is_found():
    table = patients(600)
    table["visits"] *= 1 + 60 * table.rare
    ours, theirs = studied(table, "visits ~ age + rare", "poisson")[0], pooled(table, "poisson", "visits ~ age + rare")
    assert ours.estimate.to_numpy(float) == pytest.approx(theirs.estimate.to_numpy(), rel=1e-7)


@pytest.mark.parametrize("noise", [0, 3])
def test_what_cannot_be_estimated_gets_a_reason_and_spoils_no_other_term(noise):
    table = patients(3000)
    table = table.assign(died=table.died | table.rare, years=table.year / 1000)
    ours = studied(table, "died ~ age + rare + none + year + years", "binomial", noise)[0]
    declined = ours.loc[["rare", "none", "year", "years"]]
    assert declined.reason.notna().all()
    assert declined[["estimate", "error", "low", "high", "p_value"]].isna().all(axis=None)
    theirs = pooled(table[3:], "binomial", "died ~ age + year").loc["age"]
    assert abs(ours.estimate["age"] - theirs.estimate) < (1.5 if noise else 1e-3) * theirs.error


@pytest.mark.parametrize("family", FORMULAS)
def test_with_next_to_no_noise_it_is_the_pooled_fit(family):
    table = patients(500)
    ours, theirs = studied(table, FORMULAS[family], family, 1e-3)[0], pooled(table, family)
    assert ((ours.estimate - theirs.estimate).abs() / theirs.error).max(skipna=False) < 0.2
    assert (ours.error / theirs.error).to_numpy(float) == pytest.approx(1, abs=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(("family", "by_person"), [("binomial", False), ("gaussian", True), ("poisson", False)])
def test_errors_are_as_large_as_the_estimates_vary(family, by_person):
    truth, misses = pooled(patients(30_000, 99), family).estimate, []
    for seed in range(12):
        table = patients(2400, seed, rows_each=1 + by_person)
        ours = studied(table, FORMULAS[family], family, 7, by_person=by_person, seed=seed)[0]
        misses += ((ours.estimate - truth) / ours.error).dropna().tolist()
    assert len(misses) > 0.9 * 12 * len(truth)
    assert 0.7 < np.sqrt(np.mean(np.square(misses))) < 1.3


def test_too_much_noise_or_too_few_rounds_give_no_numbers():
    assert studied(patients(200), FORMULAS["binomial"], "binomial", 60)[0].estimate.isna().all()
    assert set(studied(patients(200), FORMULAS["binomial"], "binomial", rounds=3)[0].reason) == {UNFINISHED}
    ours, fit = studied(patients(50).assign(age=np.nan), FORMULAS["binomial"], "binomial")
    assert (fit.rows, fit.left_out, ours.estimate.isna().all()) == (0, 50, True)


@pytest.fixture(scope="module")
def queries():
    asked = []
    for family, formula in FORMULAS.items():
        resumed = studied(patients(300), formula, family, 0.5, rounds=9, asked=asked)[0]
        pd.testing.assert_frame_equal(resumed, studied(patients(300), formula, family, 0.5, rounds=9)[0])
    return [asked[start + number] for start in range(0, 36, 9) for number in (0, 3, 8)]


WILD = st.sampled_from([0, 1, -1, 1e30, -1e200, 1e-30, np.nan, np.inf])


@pytest.mark.slow
@settings(max_examples=15)
@given(
    place=st.integers(0, 11), cell=WILD, size=st.sampled_from([1, -3, 1e9, 1e200, 1e-200, np.nan]), alike=st.booleans()
)
def test_a_person_moves_a_total_by_at_most_one_whatever_is_asked(queries, place, cell, size, alike):
    rows = examples(patients(12, rows_each=4), by_person=True)
    rows.features[:4] = rows.features[0] if alike else rows.features[:4]
    rows.features[1, place] = cell
    for statistic, query in queries:
        moved = {name: query.arrays[name] * size for name in query.arrays.keys() - {"shares", "scales", "cuts"}}
        query = replace(query, arrays={**query.arrays, **moved})
        whole, others, alone = (statistic.total(rows.take(slice(*part)), query, "") for part in [(12,), (4, 12), (4,)])
        assert np.linalg.norm(alone) <= 1 + 1e-9
        assert whole - others == pytest.approx(alone, abs=1e-9)


@pytest.mark.parametrize(
    "change",
    [
        {"shares": np.full(6, 0.2)},
        {"shares": np.full(6, np.nan)},
        {"scales": -np.ones(4)},
        {"cuts": np.ones(99)},
        {"beta": np.ones(2)},
    ],
)
def test_a_query_that_would_void_the_bound_is_refused(queries, change):
    statistic, query = queries[-1]
    with pytest.raises(UnfitError):
        statistic.size(replace(query, arrays={**query.arrays, **change}))


@pytest.mark.slow
def test_a_large_group_with_no_events_gets_no_number_under_noise():
    table = patients(3000)
    table["died"] *= table.ward != "b"
    found = [studied(table, "died ~ age + ward", "binomial", 7, seed=seed)[0].estimate for seed in range(8)]
    assert pd.concat(found, axis=1).notna().sum(axis=1).tolist() == [8, 8, 0, 8]
