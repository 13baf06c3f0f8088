import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.survfunc import SurvfuncRight, survdiff
from tallying import encoded, played

from fedpact.algorithms.study.curves.part import Curves
from fedpact.algorithms.study.own import own_study
from fedpact.contract import StudyTerms

TERMS = StudyTerms(formula="Surv(days, died) ~ 1", family="hazards", by="arm")
STATED = {"days": [0, 20_000], "died": [0, 1], "arm": ["a", "b", "c"]}


def trial(count, rng, ratio=1.0):
    """Half have died by day 69. The arm c leaves sooner, and everybody at day 150."""
    arm = rng.choice(["a", "b", "c"], count)
    death = rng.exponential(100 / np.where(arm == "b", ratio, 1))
    leaving = np.minimum(rng.exponential(np.where(arm == "c", 80, 400)), 150)
    return pd.DataFrame({"days": np.minimum(death, leaving), "died": 1 * (death <= leaving), "arm": arm})


@pytest.mark.parametrize(
    ("is_whole", "longest", "gap"), [(True, 20_000, 1e-7), (False, 20_000, 2e-3), (False, 30, 2e-3)]
)
def test_exact_curves_and_their_test_are_those_of_statsmodels(is_whole, longest, gap):
    table = trial(600, np.random.default_rng(0), ratio=1.4)
    table["days"] = np.ceil(table.days) if is_whole else table.days
    with_gaps = pd.concat([table, pd.DataFrame({"days": [np.nan, -1, 5], "died": [1, 1, np.nan], "arm": "a"})])
    result = own_study(TERMS, *encoded(with_gaps, STATED | {"days": [0, longest]}))
    for summary in result.medians:
        rows = table if summary.group is None else table[table.arm == summary.group]
        theirs = SurvfuncRight(rows.days, rows.died)
        ours = pd.DataFrame(dict(point) for point in result.curves if point.group == summary.group)
        at = np.searchsorted(theirs.surv_times, ours.time, side="right")
        assert ours.survival.tolist() == pytest.approx(np.r_[1, theirs.surv_prob][at], abs=gap)
        assert ours.error.tolist() == pytest.approx(np.r_[0, theirs.surv_prob_se][at], abs=gap)
        assert ours.at_risk.tolist() == [(rows.days > time).sum() for time in ours.time]
        assert ours.at_risk.iloc[-1] == 0
        assert (summary.count, summary.events) == (len(rows), rows.died.sum())
        assert summary.median == pytest.approx(theirs.quantile(0.5), abs=500 * gap)
    assert result.log_rank.degrees == 2
    assert result.log_rank.chi_square == pytest.approx(survdiff(table.days, table.died, table.arm)[0], rel=10 * gap)


@pytest.mark.slow
def test_noised_bands_hold_the_truth_and_the_test_keeps_its_level():
    rng, held, medians, p_values = np.random.default_rng(0), [], [], []
    for _ in range(150):
        result = played(Curves, TERMS, *encoded(trial(2000, rng), STATED), 20, rng)
        held += [one.low <= np.exp(-one.time / 100) <= one.high for one in result.curves if 0 < one.time <= 150]
        medians += [one.low <= 100 * np.log(2) <= (one.high or np.inf) for one in result.medians if one.low]
        p_values.append(result.log_rank.p_value)
    assert 0.93 < np.mean(held) < 0.98
    assert np.mean(medians) > 0.93
    assert np.mean(np.array(p_values) < 0.05) < 0.08
    assert 0.42 < np.mean(p_values) < 0.6
    assert played(Curves, TERMS, *encoded(trial(2000, rng, ratio=2), STATED), 20, rng).log_rank.p_value < 1e-3


@pytest.mark.parametrize("noise", [0, 20])
@pytest.mark.parametrize(("days", "died"), [([], 1), ([0] * 900, 1), ([5] * 900, 0), ([1e300, 2], 1)])
def test_odd_times_get_a_curve_or_a_reason(days, died, noise):
    rows = encoded(pd.DataFrame({"days": days, "died": died, "arm": "a"}), STATED)
    result = played(Curves, TERMS, *rows, noise, np.random.default_rng(0))
    assert all(one.note or one.median is not None for one in result.medians)
    assert all(0 <= one.low <= one.survival <= one.high <= 1 for one in result.curves)
    assert result.log_rank.p_value is None


def test_it_resumes_and_may_be_closed_before_its_first_round():
    rows = encoded(trial(500, np.random.default_rng(0)), STATED)
    whole, resumed = (played(Curves, TERMS, *rows, 3, np.random.default_rng(0), resume=flag) for flag in (False, True))
    assert whole == resumed
    assert all("ended before" in one.note for one in played(Curves, TERMS, *rows, rounds=0).medians)
