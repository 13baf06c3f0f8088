import numpy as np
import pytest
from helpers import EXAMPLES

import fedpact
from fedpact.market import Costs, PowerCurve, Publisher, selection, solve
from fedpact.market.entry import break_even_prices

PUBLISHER = Publisher(200_000, PowerCurve(0.83, 3.6, 0.65))


def owners(count, fixed_cost=40, capacity=500, seed=0):
    unit, room, fixed = np.random.default_rng(seed).uniform(0.1, 1, (3, count))
    return Costs(0.2 + 0.4 * unit, capacity * room, fixed_cost * fixed)


@pytest.mark.parametrize("total", [50.0, 5000.0])
def test_at_its_break_even_price_an_owner_just_covers_its_costs(total):
    costs = owners(40)
    prices = break_even_prices(costs, total)
    samples = np.diag(costs.supply(prices, np.full(40, total)))
    assert samples * (prices - costs.unit_cost) == pytest.approx(costs.fixed_cost)


@pytest.mark.slow
@pytest.mark.parametrize(("fixed_cost", "capacity", "seed"), [(40, 500, 0), (400, 5000, 1), (100, 900, 2)])
def test_a_shortlist_loses_nothing_against_considering_all(monkeypatch, fixed_cost, capacity, seed):
    costs = owners(60, fixed_cost, capacity, seed)
    shortlisted = solve(PUBLISHER, costs)
    monkeypatch.setattr(selection, "_ALL_CONSIDERED", 60)
    assert PUBLISHER.gain(shortlisted) >= PUBLISHER.gain(solve(PUBLISHER, costs)) * (1 - 1e-6) > 0


@pytest.mark.parametrize(("fixed_cost", "capacity"), [(40, 500), (0.5, 5)])
def test_nobody_loses_in_a_large_market(fixed_cost, capacity):
    costs = owners(5000, fixed_cost, capacity)
    outcome = solve(PUBLISHER, costs)
    assert outcome.utilities.min() >= 0
    assert (outcome.samples <= costs.capacity).all()
    assert PUBLISHER.gain(outcome) > PUBLISHER.gain(solve(PUBLISHER, costs.subset(np.arange(500))))


def test_a_large_market_may_have_no_deal():
    assert solve(PUBLISHER, owners(300, fixed_cost=1e7)).budget == 0


def test_compare_names_its_limit():
    roster = [{"name": f"O{number}", "unit_cost": 1} for number in range(1001)]
    with pytest.raises(fedpact.InputError, match=r"1,001 owners.*Use a sample"):
        fedpact.compare(fedpact.load(EXAMPLES / "market.toml", {"market.roster": None, "market.owners": roster}))


def test_a_large_plan_shows_its_progress():
    roster = [{"name": f"O{n}", "unit_cost": 1 + n / 999, "fixed_cost": 0.1, "capacity": 9} for n in range(2001)]
    scenario, steps = fedpact.load(EXAMPLES / "market.toml", {"market.roster": None, "market.owners": roster}), []
    assert fedpact.plan(scenario, progress=lambda *step: steps.append(step)).market.members
    assert steps[-1] == ("Planning for 2,001 owners", 3, 3)
