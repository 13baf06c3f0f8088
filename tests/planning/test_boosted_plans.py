"""Plans for boosting: what going alone scores, the lift with its doubts, and the advice."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import table_owners, table_rows
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score

import fedpact
from fedpact.mechanisms.lists.records import SaleRecord
from fedpact.planning.planner import Planner
from fedpact.scenario.job import Job

pytestmark = pytest.mark.slow

ROWS = table_rows(each=1500)


def for_sale(rows=ROWS, solver="auction", appraisal=1, **changes):
    owners = [{"name": name, "unit_cost": 0.1, "fixed_cost": 20} for name in "ABC"]
    market = {"solver": solver, "appraisal": appraisal, "owners": owners}
    return table_owners(rows, **{"market": market, "publisher.value": 1e6, "training.rounds": 20} | changes)


def value_in(plan):
    return float(re.search(r"value of (?:about )?([\d,]+)", plan.advice[0])[1].replace(",", ""))


@pytest.mark.parametrize("changes", [{}, {"training.model": "linear"}, {"training.algorithm": "fedavg"}])
def test_going_alone_is_as_good_as_trees_whatever_is_federated(changes):
    ours = ROWS[ROWS.owner == "publisher"].astype({"region": "category"})
    trees = cross_val_score(HistGradientBoostingClassifier(max_iter=30), ours[["x", "z", "region"]], ours.label).mean()
    plan = fedpact.plan(for_sale(**changes))
    assert plan.alone.accuracy > trees - 0.02 > 0.8
    assert plan.verdict == ("go-alone" if changes else "federate")


def test_a_column_of_random_words_changes_neither_the_baseline_nor_the_verdict():
    words = np.random.default_rng(0).choice([f"word{number}" for number in range(300)], (len(ROWS), 8))
    plain, wordy = (fedpact.plan(for_sale(rows)) for rows in (ROWS, ROWS.assign(notes=list(map(" ".join, words)))))
    assert [column.read_as for column in wordy.columns if column.name == "notes"] == ["text"]
    assert wordy.alone.accuracy == pytest.approx(plain.alone.accuracy, abs=0.011)
    assert wordy.verdict == plain.verdict


@pytest.mark.parametrize("solver", ["auction", "menu", "exact"])
def test_each_solver_prices_from_the_forecast(solver):
    plan = fedpact.plan(for_sale(solver=solver))
    assert 0 < plan.lift.low < plan.lift.accuracy < plan.lift.high
    assert plan.gain.amount == pytest.approx(1e6 * plan.lift.accuracy - plan.total_pay)
    if plan.market.sale:
        stored = SaleRecord.model_validate(plan.market.sale).terms.model
        assert (stored.forecaster, stored.calibration.surface.curve) == (3, "boosted")


def test_the_lift_is_the_manuals_formula_and_noise_takes_from_it():
    model = Planner(Job(for_sale(appraisal=0))).model
    curve = model.calibration.surface
    (_, from_a_quarter), (rows, score) = curve.own.learning_curve
    gap = 0.35 * curve.overfitting + 0.085 * (score - from_a_quarter) + 0.2 / rows**0.5
    assert model.accuracy([900, 900]) - score == pytest.approx(gap * (1 - (rows / (0.96 * rows + 1800)) ** 0.33))
    assert model.gain_curve(1800) == pytest.approx(model.accuracy([900, 900]) - score)
    assert model.accuracy([900, 900], [1, 1]) < model.accuracy([900, 900], [0, 0]) < model.accuracy([900, 900])


def test_unappraised_sites_may_add_nothing_and_rows_from_one_pool_will():
    blind, appraised = (fedpact.plan(for_sale(appraisal=epsilon)) for epsilon in (0, 1))
    assert blind.lift.low < 0 < appraised.lift.low
    assert (blind.verdict, "market.appraisal" in blind.advice[0]) == ("unclear", True)
    pool = ROWS[ROWS.owner.isin([*"ABC"])].drop(columns="owner")
    assert fedpact.plan(for_sale(pool, appraisal=0, **{"training.holdout": 0.1})).lift.low > 0


def test_an_owner_whose_labels_follow_a_column_otherwise_is_not_bought():
    rows = table_rows("regression", ours=400, each=1500)
    rows.loc[rows.owner == "A", "label"] -= 2 * rows.z
    odd, *others = fedpact.plan(for_sale(rows, **{"training.task": "regression"})).market.owners
    assert (odd.samples, "appraisal" in odd.excluded) == (0, True)
    assert all(owner.samples and owner.row_worth > 0.8 for owner in others)


@pytest.mark.parametrize("solver", ["auction", "exact"])
def test_a_value_that_the_advice_names_holds_when_it_is_tried(solver):
    def plan_at(value):
        return fedpact.plan(for_sale(solver=solver, **{"publisher.value": value}))

    alone = plan_at(500)
    assert plan_at(value_in(alone)).verdict == "unclear"
    unclear = plan_at(value_in(alone) * (2 if solver == "auction" else 1))  # a sale is first held for low bids alone
    assert [plan.verdict for plan in (alone, unclear, plan_at(value_in(unclear)))] == [
        "go-alone",
        "unclear",
        "federate",
    ]


def test_the_gains_range_has_the_doubt_about_costs_until_the_bids_are_in():
    stated = {"accuracy": {"curve": "log", "alpha": 0.1, "beta": 1}, "publisher.baseline": 0.5, "publisher.value": 5000}
    before = fedpact.plan(for_sale(appraisal=0, **stated))
    spread = before.market.outlook.gain
    assert before.gain.low <= spread.low + 1e-6 < spread.high <= before.gain.high + 1e-6
    bids = [{"name": name, "unit_cost": 0.09} for name in "ABC"]
    after = fedpact.plan(fedpact.load(for_sale(appraisal=0, **stated), {"market.bids": bids}))
    assert after.gain.high - after.gain.low < before.gain.high - before.gain.low


def test_a_refresh_is_valued_against_the_model_that_was_bought(tmp_path):
    first = fedpact.run(for_sale(), tmp_path)
    assert first.plan.lift.low < first.lead.accuracy < first.plan.lift.high
    same = fedpact.plan(for_sale(**{"training.start_from": tmp_path}))
    assert (same.total_pay, same.verdict) == (0, "go-alone")
    more = pd.concat([ROWS, table_rows(each=1500, seed=1).query("owner in ('A', 'B', 'C')")])
    again = fedpact.plan(for_sale(more, **{"training.start_from": tmp_path}))
    assert again.alone.accuracy > first.plan.alone.accuracy
    assert again.lift.low < 0 < again.lift.accuracy < first.plan.lift.accuracy / 2
    assert "owners who sold before" in " ".join(again.notes)


def test_a_calibration_is_shown_stored_and_used_again(tmp_path, monkeypatch):
    scenario = for_sale(**{"calibration.file": tmp_path / "kept.json"})
    found = fedpact.calibrate(scenario, out=tmp_path / "kept.json", report=tmp_path / "page.html")
    assert [pilot.samples for pilot in found.pilots.values()] == [50, 200]
    assert "Endless data" in (tmp_path / "page.html").read_text()
    monkeypatch.setattr("fedpact.forecast.calibration.learning_curve", None)
    monkeypatch.setattr("fedpact.forecast.store.measure_boosted_rows", None)
    assert fedpact.plan(scenario).alone == found.surface.own.alone
