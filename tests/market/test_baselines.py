import itertools
import runpy

import numpy as np
import pytest
from helpers import EXAMPLES, cli, cli_json, payouts, small
from scipy.optimize import minimize

import fedpact
from fedpact import market
from fedpact.market import Costs, Deal, LogCurve, PowerCurve, Publisher
from fedpact.market.baselines import BASELINES
from fedpact.market.costs import CostCurve
from fedpact.market.mechanism import evaluate_deal

AUCTION = runpy.run_path(EXAMPLES / "auction.py")["auction"]
ALL = BASELINES | {"auction": AUCTION}


def random_market(seed):
    rng = np.random.default_rng(seed)
    count = [1, 2, 3, 4, 5, 13][seed % 6]
    curves = {0: CostCurve(np.array([0.0, 90.0]), np.array([0.1, rng.uniform(1, 4)]))} if seed % 2 else None
    capacity = rng.choice([0, 40, 150, np.inf], count, p=[0.1, 0.3, 0.3, 0.3])
    costs = Costs(rng.uniform(0.5, 1.5, count), capacity, rng.uniform(0, 8, count) * (seed % 3 > 0), curves)
    curve = LogCurve(0.1, 0.3) if seed % 4 < 2 else PowerCurve(0.9, 2, 0.6)
    return Publisher(rng.uniform(1500, 4000), curve, rng.choice([np.inf, 90])), costs


def evaluated(name, publisher, costs, seed=0):
    return evaluate_deal(ALL[name], name, publisher, costs, np.random.default_rng(seed))


def welfare(publisher, outcome):
    return publisher.gain(outcome) + outcome.utilities.sum()


@pytest.mark.parametrize("name", ALL)
@pytest.mark.slow
def test_the_contract_of_every_mechanism(name):
    for seed in range(12):
        publisher, costs = random_market(seed)
        outcome = evaluated(name, publisher, costs)
        assert (outcome.samples == evaluated(name, publisher, costs).samples).all()
        assert ((outcome.samples >= 0) & (outcome.samples <= costs.capacity)).all()
        assert outcome.payments.sum() == pytest.approx(outcome.budget)
        assert outcome.budget <= publisher.max_budget * (1 + 1e-9)
        if not name.endswith("printed"):  # those assume costs, so they may go wrong
            assert outcome.utilities.min() >= -1e-6
            assert (
                welfare(publisher, outcome) <= welfare(publisher, evaluated("welfare-optimum", publisher, costs)) + 0.01
            )
        if name in ("posted-price", "flat-fee", "welfare-optimum"):
            assert market.regrets(outcome).max() < 1e-6


@pytest.mark.parametrize("seed", [1, 2, 3, 8, 9])
def test_the_welfare_optimum_against_a_general_optimiser(seed):
    publisher, costs = random_market(seed)
    best = 0
    for members in map(np.array, itertools.product([0, 1], repeat=len(costs))):

        def cost(samples, members=members):
            return costs.variable(samples).sum() + costs.fixed_cost @ members

        bounds = [(0, min(most, 1e4) * member) for most, member in zip(costs.capacity, members, strict=True)]
        within = {"type": "ineq", "fun": lambda x, cost=cost: min(publisher.max_budget, 1e9) - cost(x)}
        found = minimize(
            lambda x, cost=cost: -publisher.utility(cost(x), x.sum() + 1e-9),
            5.0 * members,
            bounds=bounds,
            constraints=within,
        )
        best = max(best, -found.fun) if found.success else best
    assert welfare(publisher, evaluated("welfare-optimum", publisher, costs)) == pytest.approx(best, rel=1e-4)


def test_known_answers():
    publisher, costs = Publisher(540, LogCurve(1, 0.01)), Costs([2, 3, 4, 10], 50)
    posted = evaluated("posted-price", publisher, costs)  # at 3 it wants 540/3 − 100, and at 2 only 50 are on offer
    assert posted.budget == pytest.approx(100)
    assert publisher.gain(posted) == pytest.approx(max(540 * np.log(1.5) - 100, 540 * np.log(1.8) - 240))
    printed = evaluated("fixed-price-printed", Publisher(5400, LogCurve(1, 0.01)), Costs([2, 3, 4, 10]))
    assert printed.budget == pytest.approx(5400 - 40 / 3 / 0.01)


def test_searched_regrets_equal_the_closed_form():
    publisher, costs = Publisher(5400, LogCurve(1, 0.01)), Costs([2, 3, 4, 10], [200, np.inf, np.inf, np.inf], 3)
    outcome = evaluated("fixed-price-printed", publisher, costs)
    assert market.regrets(outcome) == pytest.approx(
        market.regrets(market.Outcome(costs, outcome.budget, outcome.samples)), rel=1e-6
    )


@pytest.mark.parametrize(
    ("deal", "words"),
    [
        (None, "return a fedpact.market.Deal"),
        (Deal.sharing(9, [1, 2]), "for each owner"),
        (Deal.sharing(9, [1, 2, np.nan, 1]), "finite"),
        (Deal.sharing(9, [1e9, 1, 1, 1]), "capacities"),
        (Deal([0, 1, 1, 1], lambda samples: np.ones(4)), "no others"),
    ],
)
def test_a_deal_that_cannot_be_carried_out_is_refused(deal, words):
    with pytest.raises(fedpact.InputError, match=words):
        fedpact.plan(small({"market.solver": lambda *_: deal, "market.owners.A.capacity": 500}))


def unequal(publisher, costs, rng):
    return Deal([100, 200, 0, 50], lambda samples: samples * [0.5, 0.4, 0, 1])


@pytest.mark.parametrize("solver", [unequal, "posted-price"])
@pytest.mark.slow
def test_a_mechanism_is_run_and_stressed_like_the_exact_one(tmp_path, solver):
    scenario = small({"market.solver": solver, "privacy.base_reward": None, "publisher.value": 5000})
    run = fedpact.run(scenario, tmp_path)
    planned = [50, 80, 0, 50] if solver is unequal else [run.plan.market.budget, 0, 0, 0]
    assert [float(row["data_pay"]) for row in payouts(tmp_path)] == pytest.approx(planned, abs=0.01)
    assert fedpact.verify(tmp_path).ok
    assert fedpact.run(scenario, tmp_path).head == run.head
    assert fedpact.stress(scenario, seeds=1).cheats[1].caught == 1


@pytest.mark.slow
def test_compare_agrees_with_plans_and_runs(tmp_path):
    scenario = small(privacy=False)
    rows = {row.name: row for row in fedpact.compare(scenario, mechanisms=[unequal], seeds=1, train=True).mechanisms}
    assert list(rows) == [*BASELINES, "unequal", "auction", "vcg", "menu"]
    run = fedpact.run(scenario, tmp_path)
    assert (rows["exact"].accuracy.mean, rows["exact"].publisher_utility.mean) == pytest.approx(
        (run.accuracy, 9000 * run.accuracy - run.plan.total_pay)
    )
    assert rows["unequal"].owners_utility.mean == pytest.approx(180 - 30 - 62 - 16.5)


@pytest.mark.slow
def test_the_command_says_when_a_simple_mechanism_only_seems_to_win():
    command = ["compare", EXAMPLES / "market.toml", "--mechanism", "auction:auction", "--seeds", 2]
    assert "against their own interest: posted-price" in " ".join(cli(*command).stdout.split())
    rows = {row["name"]: row for row in cli_json(*command)["mechanisms"]}
    assert rows["auction:auction"]["spending"]["mean"] == pytest.approx(4 * 35)
    assert rows["random-price-printed"]["spending"]["high"] > rows["random-price-printed"]["spending"]["mean"]
    assert rows["random-price-printed"]["losers"]
