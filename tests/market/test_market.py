import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

from fedpact.errors import InputError
from fedpact.market import Costs, LogCurve, Outcome, PowerCurve, Publisher, equilibrium, regrets, solve
from fedpact.market.publisher import best_budget
from fedpact.market.roots import roots

INF = np.inf


@pytest.mark.parametrize(
    ("costs", "capacity", "value", "beta", "budget", "samples", "utility"),
    [
        ([0.2] * 4, INF, 100, 0.05, 94.666667, [88.75] * 4, 198.452709),
        ([0.2, 0.25, 0.3, 0.9], INF, 100, 0.05, 92.5, [115.111111, 82.222222, 49.333333, 0], 166.526717),
        ([1, 1, 1, 500], INF, 100, 0.05, 70, [15.555556] * 3 + [0], 50.397280),
        ([2, 3, 4, 10], INF, 540, 0.01, 90, [11.111111, 6.666667, 2.222222, 0], 8.453641),
        ([2, 3, 4, 10], [8, INF, INF, INF], 540, 0.01, 64.8, [8, 4.8, 1.6, 0], 7.846682),
    ],
)
def test_known_answers(costs, capacity, value, beta, budget, samples, utility):
    publisher = Publisher(value, LogCurve(1, beta))
    outcome = solve(publisher, Costs(costs, capacity))
    assert outcome.budget == pytest.approx(budget, abs=1e-6)
    assert outcome.samples == pytest.approx(samples, abs=1e-6)
    assert publisher.gain(outcome) == pytest.approx(utility, abs=1e-6)
    assert regrets(outcome).max() < 1e-9


def random_market(seed, owners):
    rng = np.random.default_rng(seed)
    capacity = np.where(rng.random(owners) < 0.6, rng.uniform(5, 150, owners), INF)
    fixed = np.where(rng.random(owners) < 0.7, rng.uniform(0, 25, owners), 0)
    curve = LogCurve(1, rng.uniform(0.01, 0.1)) if rng.random() < 0.5 else PowerCurve(3, 9, rng.uniform(0.3, 0.8))
    limit = rng.uniform(20, 100) if rng.random() < 0.3 else INF
    return Publisher(rng.uniform(50, 200), curve, limit), Costs(rng.uniform(0.1, 0.6, owners), capacity, fixed)


def brute_force(publisher, costs):
    """Try every set on a fine grid of budgets, with a plain bisection on the total."""
    budgets = np.geomspace(0.5, min(publisher.max_budget, 1500), 1500)
    best = 0.0
    for size in range(2, len(costs) + 1):
        for members in map(list, itertools.combinations(range(len(costs)), size)):
            # Arrays are (members, budgets), since NumPy is slow on a short last axis.
            unit = costs.unit_cost[members, None]
            cap = costs.capacity[members, None]
            low, high = np.zeros_like(budgets), budgets / unit.min()
            for _ in range(45):
                total = (low + high) / 2
                samples = np.clip(total - unit * total**2 / budgets, 0, cap)
                more = samples.sum(axis=0) > total
                low, high = np.where(more, total, low), np.where(more, high, total)
            fair = (samples * (budgets / total - unit) >= costs.fixed_cost[members, None]).all(axis=0)
            best = max(best, publisher.utility(budgets, total)[fair].max(initial=0))
    return best


@pytest.mark.slow
@given(st.integers(0, 10**6), st.integers(2, 5))
def test_no_set_or_budget_beats_the_plan_and_nobody_loses(seed, owners):
    publisher, costs = random_market(seed, owners)
    outcome = solve(publisher, costs)
    reference = brute_force(publisher, costs)
    assert reference - 1e-7 <= publisher.gain(outcome) <= reference + 0.006 * outcome.budget + 0.5
    assert outcome.utilities.min() >= 0
    assert outcome.budget <= publisher.max_budget
    assert (outcome.samples <= costs.capacity).all()
    assert regrets(outcome)[outcome.samples > 0].max(initial=0) < 1e-8


@given(st.integers(0, 10**6))
def test_regret_matches_a_grid_of_deviations(seed):
    _, costs = random_market(seed, 4)
    samples = np.minimum(np.random.default_rng(seed).uniform(1, 80, 4), costs.capacity) * [1, 1, 1, 0]
    outcome = Outcome(costs, 60.0, samples)
    for owner in range(4):
        tries = np.linspace(1e-9, min(costs.capacity[owner], 400), 100_001)
        others = samples.sum() - samples[owner]
        best = (60 * tries / (tries + others) - costs.unit_cost[owner] * tries).max() - costs.fixed_cost[owner]
        assert regrets(outcome)[owner] == pytest.approx(max(best, 0) - outcome.utilities[owner], abs=1e-5)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_large_markets_do_no_worse_than_dropping_the_worst_loser(seed):
    publisher, costs = random_market(seed, 18)
    left = np.arange(18)
    while (dropped := best_budget(publisher, costs.subset(left))).utilities.min() < 0:
        left = np.delete(left, dropped.utilities.argmin())
    outcome = solve(publisher, costs)
    assert publisher.gain(outcome) >= publisher.gain(dropped) - 1e-9
    assert outcome.utilities.min() >= 0


def test_the_budget_rises_to_cover_a_fixed_cost():
    # Two equal owners each keep a quarter of the budget, so 30 of fixed cost needs 120, not the free 92.
    outcome = solve(Publisher(100, LogCurve(1, 0.05)), Costs([0.2, 0.2], fixed_cost=30))
    assert outcome.budget == pytest.approx(120)


def test_a_budget_beyond_all_capacity_buys_no_more():
    assert equilibrium(Costs([1, 2], [3, 5]), 1e6).samples == pytest.approx([3, 5])


def test_power_curve_optimum_has_marginal_value_equal_to_price():
    outcome = solve(Publisher(1e4, PowerCurve(0.9, 2, 0.5)), Costs([1, 1, 1]))
    assert outcome.total == pytest.approx(brentq(lambda z: 1e4 * z**-1.5 - 1.5, 1, 1e6))


@pytest.mark.parametrize(
    "costs", [Costs([1.0]), Costs([50, 60]), Costs([1, 1], [0, 5]), Costs([0.1, 0.1], fixed_cost=1e4)]
)
def test_no_deal(costs):
    outcome = solve(Publisher(100, LogCurve(1, 0.05)), costs)
    assert (outcome.budget, outcome.total) == (0, 0)


@pytest.mark.parametrize("bad", [0, -1, np.nan, INF])
def test_bad_costs_are_refused(bad):
    with pytest.raises(InputError, match="unit cost"):
        Costs([1, bad])


@pytest.mark.parametrize("fixed", np.linspace(0.1, 3, 12))
def test_owners_at_capacity_are_paid_just_enough_to_cover_their_fixed_costs(fixed):
    outcome = solve(Publisher(600, LogCurve(1, 0.02)), Costs([1e-7] * 4, [50, 100, 150, 200], fixed))
    assert outcome.budget == pytest.approx(10 * fixed, rel=1e-4)


def test_roots_against_a_closed_form_and_without_a_bracket():
    targets = np.append(np.random.default_rng(0).uniform(-7, 7, 200), [0, 8, 9])
    ends = np.full(len(targets), 2.0)
    found = roots(lambda x, rows: x**3 - targets[rows], -ends, ends)
    assert found[:-3] == pytest.approx(np.cbrt(targets[:-3]), rel=1e-13)
    assert (abs(found[-3]) < 1e-5, found[-2], np.isnan(found[-1])) == (True, 2, True)
