import sqlite3
from contextlib import closing

import numpy as np
import pytest
from helpers import EXAMPLES, cli, small

import fedpact
from fedpact.market import Costs, LogCurve, Publisher, regrets, solve
from fedpact.market.asosa import asosa, printed_asosa
from fedpact.market.costs import CostCurve, fit_cost_curve
from fedpact.planning.workers import measure
from fedpact.scenario.workers import Workers

CROWD = EXAMPLES / "crowd.toml"


def test_a_quadratic_cost_has_its_closed_form():
    # With cost ζ²/2 and three equal owners, ζ = (τ/Z)·(2/3), so τ = Z²/2, and 100/(20 + Z) = Z at the optimum.
    curve = CostCurve(np.array([0, 0.4, 50]), np.array([1e-12, 0.4, 50]))
    outcome = solve(Publisher(100, LogCurve(1, 0.05)), Costs([np.nan] * 3, curves=dict.fromkeys(range(3), curve)))
    assert outcome.total == pytest.approx(np.sqrt(200) - 10)
    assert outcome.budget == pytest.approx(outcome.total**2 / 2)
    assert regrets(outcome).max() < 1e-9


def test_a_fitted_cost_is_convex_despite_dips():
    spent = np.geomspace(0.1, 100, 40)
    curve = fit_cost_curve(np.sqrt(spent) * np.random.default_rng(0).normal(1, 0.03, 40), spent, 1e-9)
    assert (np.diff(curve.marginal) >= 0).all()
    assert curve.total(np.array([1.0, 4, 8])) == pytest.approx([1, 16, 64], rel=0.1)


@pytest.mark.slow
def test_the_exact_plan_is_an_equilibrium_that_workers_deliver():
    market = fedpact.plan(CROWD).market
    for owner in market.owners:
        assert owner.regret <= 1e-3 * market.budget
        assert owner.crew.collected == pytest.approx(owner.samples, rel=0.02)
        assert owner.payment - owner.crew.spent - 0.5 == pytest.approx(owner.utility, abs=0.005 * market.budget)


@pytest.mark.parametrize("solver", ["exact", "asosa"])
@pytest.mark.parametrize("workers", [{"policy": "appo"}, {"policy": "impala"}, {"rest_reward": -0.2}])
@pytest.mark.slow
def test_other_workers_plan_too(workers, solver, tmp_path):
    quick = {"updates": 60, "horizon": 10, "supply_episodes": 50, "episodes": 16, **workers}
    plan = fedpact.plan(fedpact.load(CROWD, {"workers": quick, "market.solver": solver}), report=tmp_path / "r.html")
    assert len(plan.market.members) >= 2
    assert min(owner.utility for owner in plan.market.owners) >= 0


@pytest.mark.parametrize("seed", range(8))
def test_asosa_reaches_one_fixed_point_from_any_prices(seed):
    rng = np.random.default_rng(seed)
    crews = rng.choice([5, 10, 15, 20], rng.integers(4, 21))
    curves = {place: measure(int(size), Workers(), 0).curve for place, size in enumerate(crews)}
    publisher, costs = Publisher(60, LogCurve(1, 0.02)), Costs(np.ones(len(crews)), curves=curves)
    one, other = (asosa(publisher, costs, 10 ** rng.uniform(-4, 1, len(crews))) for _ in range(2))
    assert one.converged
    assert one.outcome.samples == pytest.approx(other.outcome.samples, rel=1e-8)
    again = solve(publisher, Costs(one.steps[-1].prices))
    assert (again.budget, *again.samples) == pytest.approx((one.outcome.budget, *one.outcome.samples), rel=1e-6)


def test_asosa_lets_an_owner_come_back_and_matches_constant_costs():
    publisher, costs = Publisher(540, LogCurve(1, 0.01)), Costs([2, 3, 4, 10])
    course = asosa(publisher, costs, 0.1)
    assert course.outcome.budget == pytest.approx(90)
    assert 2 in course.steps[0].left
    assert any(2 in step.returned for step in course.steps)
    assert printed_asosa(publisher, Costs([2, 3, 4])).converged


def test_the_printed_iteration_says_that_it_did_not_converge():
    result = cli("plan", CROWD, "--set", "market.solver=asosa-printed")
    assert result.exit_code == 1
    assert "did not converge" in result.stderr


@pytest.mark.slow
def test_a_mixed_market_runs_through_to_verified_payouts(tmp_path):
    (tmp_path / "r.csv").write_text("name,unit_cost,workers,fatigue,policy\nA,0.3,,,\nB,,10,1,threshold\nC,,5,,\n")
    run = fedpact.run(small({"market.roster": tmp_path / "r.csv"}), tmp_path / "run")
    known, tiring, fresh = run.plan.market.owners
    assert known.crew is None
    assert tiring.crew.spent / tiring.samples > fresh.crew.spent / fresh.samples
    assert run.owners[1].samples == pytest.approx(tiring.samples, rel=0.05)
    assert run.owners[1].worker_pay == pytest.approx(tiring.crew.spent, rel=0.05)
    assert fedpact.verify(run.folder).ok
    with closing(sqlite3.connect(run.folder / "ledger.sqlite")) as database, database:
        database.execute("UPDATE worker_payments SET amount = amount + 1 WHERE owner = 'C' AND worker = 2")
    assert fedpact.verify(run.folder).problems == (
        "C: the ledger's payment to its worker 2 does not follow from the terms.",
    )


@pytest.mark.slow
def test_an_owner_whose_workers_luck_decides_its_profit_is_named():
    assert [
        note[-3:] for note in fedpact.plan(fedpact.load(CROWD, {"market.solver": "asosa"})).notes if "yields" in note
    ] == [" A."]
