import numpy as np
import pandas as pd
import pytest
from scipy import stats
from tallying import encoded, played

from fedpact.algorithms.study.own import own_study
from fedpact.algorithms.study.regression.part import Regression
from fedpact.algorithms.study.summary.part import Summary
from fedpact.contract import StudyTerms
from fedpact.errors import SettingError

QUARTILES = {"lower quartile": 0.25, "median": 0.5, "upper quartile": 0.75}
STATED = {"cost": [0, 1e7], "age": [0, 70], "heat": [-500, 500], "ward": ["a", "b", "c"], "sex": [0, 1]}
TERMS = StudyTerms(describe=("cost", "ward", "age", "heat"), by="sex")


def patients(count, rng):
    """Costs are skewed and often 0, some ages pass their range, and every column has gaps."""
    table = pd.DataFrame({"sex": rng.integers(2, size=count), "ward": rng.choice(["a", "b"], count, p=[0.3, 0.7])})
    table["cost"] = rng.lognormal(6, 0.8, count).round(2) * (rng.random(count) < 0.68)
    table["age"] = rng.normal(50 + 5 * table.sex, 11).round()
    table["heat"] = rng.normal(37, 0.5, count)
    return table.mask(rng.random(table.shape) < 0.05)


def by_key(result):
    return {(cell.column, cell.group, cell.measure, cell.level): cell for cell in result.summary}


def truth_of(cell, table):
    rows = table if cell.group is None else table[table.sex == int(cell.group)]
    if cell.column is None:
        return len(rows)
    values = rows[cell.column].dropna()
    if cell.measure in QUARTILES:
        return values.quantile(QUARTILES[cell.measure])
    start, end = -np.inf if cell.start is None else cell.start, np.inf if cell.end is None else cell.end
    return {
        "count": lambda: len(values),
        "gaps": lambda: len(rows) - len(values),
        "outside": lambda: (~values.between(*STATED[cell.column])).sum(),
        "mean": values.mean,
        "deviation": values.std,
        "share": lambda: (values == cell.level).mean(),
        "bin": lambda: values.between(start, end, inclusive="left").mean(),
    }[cell.measure]()


def test_an_exact_table_is_that_of_pandas():
    table = patients(203, np.random.default_rng(0))
    table.loc[0, "cost"] = 3e8
    result = own_study(TERMS, *encoded(table, STATED))
    for cell in result.summary:
        assert cell.estimate == pytest.approx(truth_of(cell, table), rel=1e-7, abs=1e-9), cell
        assert not cell.mostly_noise
    cells, heat = by_key(result), table.heat.dropna()
    assert {key[0] for key in cells if key[2] == "outside"} == {"cost", "age"}
    assert sum(cell.estimate for key, cell in cells.items() if key[:3] == ("age", "1", "bin")) == pytest.approx(1)
    mean, median, share = (
        cells[key]
        for key in [("heat", None, "mean", None), ("heat", None, "median", None), ("ward", None, "share", "a")]
    )
    assert (mean.low, mean.high) == pytest.approx(tuple(stats.ttest_1samp(heat, 0).confidence_interval()))
    assert (median.low, median.high) == pytest.approx(tuple(stats.quantile_test(heat).confidence_interval()), abs=0.01)
    wilson = stats.binomtest((table.ward == "a").sum(), table.ward.count()).proportion_ci(method="wilson")
    assert (share.low, share.high) == pytest.approx(tuple(wilson))


def test_a_person_counts_once_however_many_rows_it_has():
    table = pd.DataFrame({"id": [1] * 8 + [2, 3, 4, 5], "age": [20, 22] * 4 + [30, 40, 50, 60]})
    result = own_study(StudyTerms(describe=("age",)), *encoded(table, {"age": [0, 99]}, "id"))
    found = {cell.measure: cell.estimate for cell in result.summary}
    assert result.counted == "persons"
    assert [found["count"], found["mean"], found["median"]] == pytest.approx([5, 201 / 5, 40])


def test_dates_are_described_as_dates():
    days = (pd.to_datetime(["2024-02-27", "2024-02-29", "2024-03-05"]) - pd.Timestamp(0)).days
    rows = encoded(pd.DataFrame({"seen": days}), {"seen": [0, 30_000]}, dates=["seen"])
    cells = own_study(StudyTerms(describe=("seen",)), *rows).summary
    assert [cell.date for cell in cells if cell.measure in ("mean", "median")] == ["2024-03-01", "2024-02-29"]
    assert "2024-02-29" in [cell.level for cell in cells]


@pytest.mark.parametrize("noise", [0, 30])
@pytest.mark.parametrize("ages", [[], [np.nan] * 3, [7], [7] * 400, [1e300, -1e300, 0.5], [-40] * 900])
def test_odd_columns_get_a_figure_or_a_reason(ages, noise):
    rows = encoded(pd.DataFrame({"age": ages, "sex": 0}), {"age": [0, 99], "sex": [0, 1]})
    terms = StudyTerms(describe=("age",), by="sex")
    for cell in played(Summary, terms, *rows, noise, np.random.default_rng(0)).summary:
        assert cell.note if cell.estimate is None else (cell.low or -np.inf) <= cell.estimate <= (cell.high or np.inf)


@pytest.mark.slow
def test_noised_intervals_hold_the_truth_and_are_not_much_too_wide():
    rng, found = np.random.default_rng(0), []
    everyone, truths = patients(20_000, rng), {}
    for _ in range(20):
        table = everyone.sample(3000, replace=True, random_state=rng)
        for key, cell in by_key(played(Summary, TERMS, *encoded(table, STATED), 7, rng)).items():
            if cell.group and cell.measure == "bin":
                continue
            if cell.measure in ("count", "gaps", "outside"):
                truth = truth_of(cell, table)
            else:
                truth = truths[key] = truths.get(key) or truth_of(cell, everyone)
            found.append((*key[:3], cell.low <= truth <= cell.high, cell.high - cell.low))
    found = pd.DataFrame(found, columns=["column", "group", "measure", "held", "width"])
    assert found.groupby("measure").held.mean().min() > 0.89
    widths = found[found.group.isna() & (found.measure == "mean")].groupby("column").width.mean()
    wider = widths / (4 * everyone[widths.index].std() / 3000**0.5)
    assert wider[["age", "heat"]].max() < 2
    assert wider.cost < 5  # its tail needs a wide clip, though far less than its stated range


def test_a_small_group_is_said_to_be_noise():
    rng = np.random.default_rng(1)
    table = patients(2000, rng).assign(sex=(np.arange(2000) < 4).astype(int))
    cells = by_key(played(Summary, TERMS, *encoded(table, STATED), 15, rng))
    assert cells["age", "1", "mean", None].estimate is None
    assert cells[None, "1", "count", None].mostly_noise
    assert not cells["age", "0", "mean", None].mostly_noise
    assert cells[None, None, "count", None].low < 2000 < cells[None, None, "count", None].high


def test_it_resumes_and_may_be_closed_after_any_round():
    rows = encoded(patients(500, np.random.default_rng(0)), STATED)
    whole, resumed = (played(Summary, TERMS, *rows, 3, np.random.default_rng(0), resume=flag) for flag in (False, True))
    assert whole == resumed
    assert all("ended before" in cell.note for cell in played(Summary, TERMS, *rows, rounds=1).summary)


def test_it_takes_a_fifth_of_the_budget_beside_a_regression():
    terms = TERMS.model_copy(update={"formula": "age ~ sex", "family": "gaussian"})
    (ours,), (theirs,) = (part.quotas(terms, 20) for part in (Summary, Regression))
    assert ours.count * ours.share / (ours.count * ours.share + theirs.count * theirs.share) == 0.2


def test_groups_need_categories_or_a_few_whole_numbers():
    with pytest.raises(SettingError, match="neither categories"):
        own_study(StudyTerms(describe=("age",), by="cost"), *encoded(patients(5, np.random.default_rng(0)), STATED))
