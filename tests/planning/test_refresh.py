"""What a refresh is worth, by whose rows it buys."""

import numpy as np
import pandas as pd
import pytest
from helpers import table_owners, table_rows
from sales import rewrite

import fedpact
from fedpact.forecast.profile import Profile
from fedpact.forecast.versioned.versions import newest_forecaster
from fedpact.planning.planner import Planner
from fedpact.scenario.job import Job

pytestmark = pytest.mark.slow
ROWS = table_rows(each=1500)
NEW = table_rows(each=4500, seed=1).query("owner == 'A'")
MORE = NEW[:1500]
EARLIER = {"market.earlier_bids": [{"name": "A", "unit_cost": 0.11}, {"name": "B", "unit_cost": 0.15}]}


def for_sale(rows=ROWS, names="ABC", **changes):
    market = {"owners": [{"name": name, "unit_cost": 0.1, "fixed_cost": 20} for name in names]}
    privacy = {"aggregation": "secure", "tiers": [{"name": "open", "epsilon": 20}]}
    keys = {"market": market, "privacy": privacy, "publisher.value": 1.5e6, "training.rounds": 2}
    return table_owners(rows, **keys | changes)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    run = fedpact.run(for_sale(), tmp_path_factory.mktemp("first"))
    assert [owner.samples for owner in run.owners] == [1500] * 3
    return run


def refresh(run, *arguments, **changes):
    return for_sale(*arguments, **{"training.start_from": run.folder} | changes)


def test_unchanged_owners_are_not_paid_again_but_new_rows_and_a_new_owner_are(first):
    def sellers(*arguments):
        return {owner.name: owner.samples for owner in fedpact.plan(refresh(first, *arguments)).market.members}

    assert sellers() == {}
    assert sellers(pd.concat([ROWS, NEW])) == {"A": 6000}
    assert sellers(pd.concat([ROWS, MORE.assign(owner="D")]), "ABCD") == {"D": 1500}


def test_a_refresh_that_adds_nothing_is_explained_where_the_roster_states_rows(first):
    owners = [{"name": name, "rows": 1500, "unit_cost": 0.1, "fixed_cost": 20} for name in "ABC"]
    plan = fedpact.plan(refresh(first, market={"owners": owners}))
    assert plan.total_pay == 0 and plan.advice


def test_a_second_refresh_remembers_the_first_run(first, tmp_path):
    rows = pd.concat([ROWS, MORE.assign(owner="D")])
    second = fedpact.run(refresh(first, rows, "ABCD", **EARLIER), tmp_path)
    assert fedpact.verify(tmp_path).ok
    planner = Planner(Job(refresh(second, rows, "ABCD")))
    curve = planner.model.calibration.surface
    assert curve.bought == pytest.approx(6000, rel=0.1)
    assert [sold.weight for sold in curve.sold] == pytest.approx([0.25] * 4, abs=0.03)
    assert planner.plan(tries_values=False).total_pay == 0
    rewrite(tmp_path, lambda records: records[0]["scenario"]["market"]["earlier_bids"].pop())
    assert "D: the guesses for its list do not follow" in " ".join(fedpact.verify(tmp_path).problems)


def test_what_was_sold_before_moves_no_guess(first):
    rows = pd.concat([ROWS, NEW])
    afresh, again = (Planner(Job(one)).sale for one in (for_sale(rows, **EARLIER), refresh(first, rows, **EARLIER)))
    assert (again.guesses, again.learned) == (afresh.guesses, afresh.learned)
    assert again.learned["C"] > 1


@pytest.mark.parametrize(("shared", "noise"), [(0, 0.03), (400, 0), (400, 0.05), (150, 0.02)])
def test_what_is_added_is_what_the_best_blend_of_two_noised_means_gains(first, shared, noise):
    rng, forecaster = np.random.default_rng(0), newest_forecaster()
    common, *apart = (rng.normal(0, size**0.5, 200_000) for size in (shared, 400 - shared, 900 - shared))
    means = [(common + own) / size + rng.normal(0, noise, 200_000) for own, size in zip(apart, (400, 900), strict=True)]
    precision = np.linalg.inv(np.cov(means))
    curve = Planner(Job(refresh(first))).model.calibration.surface
    curve = curve.model_copy(update={"bought": 1 / (1 / 400 + noise**2)})
    profile = Profile(np.array(1 / (1 / 900 + noise**2)), 1, 0, 1)
    added, weight = forecaster.blend(curve, profile, np.array(shared / 400 / 900))
    assert curve.bought + added == pytest.approx(precision.sum(), rel=0.02)
    assert weight == pytest.approx(precision[1].sum() / precision.sum(), abs=0.02)
