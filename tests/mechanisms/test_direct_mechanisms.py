"""One suite for every mechanism: what it awards is possible, and is what gets trained and paid."""

import math
import runpy

import numpy as np
import pytest
from helpers import EXAMPLES, cli, payouts, small

import fedpact
from fedpact.ledger.database import Ledger
from fedpact.mechanisms import Allocation, Award, DirectMechanism
from fedpact.mechanisms.registry import MECHANISMS
from fedpact.planning.contract import contract_of
from fedpact.scenario.job import Job

ALL = {name: name for name in MECHANISMS if name != "asosa-printed"} | {  # that one seldom converges
    "a Deal function": runpy.run_path(EXAMPLES / "auction.py")["auction"],
    "a subclass": runpy.run_path(EXAMPLES / "contract_menu.py")["ContractMenu"],
}
UNCAPPED = ("auction", "vcg")  # they refuse a cap
TIERS = [{"name": "open", "epsilon": 8}, {"name": "guarded", "epsilon": 3}, {"name": "strict", "epsilon": 1}]
EPSILON = {tier["name"]: tier["epsilon"] for tier in TIERS}


def random_scenario(seed, solver):
    rng = np.random.default_rng(seed)
    owners = [
        {
            "name": f"owner {number}",
            "unit_cost": rng.uniform(0.2, 0.4),
            "fixed_cost": rng.choice([0, 8]),
            "capacity": rng.choice([0, 150, 320], p=[0.1, 0.4, 0.5]),
            "max_epsilon": [None, 0.5, 1, 5][rng.integers(4)] if seed % 4 else None,
        }
        for number in range(rng.integers(2, 6))
    ]
    if seed % 2 or solver == "agreed":
        tier = "guarded" if seed % 4 else None
        owners.append({"name": "partner", "agreed_samples": 60, "agreed_tier": tier, "agreed_pay": 10.01})
    changes = {"market.owners": owners, "market.solver": solver, "publisher.value": 30000}
    changes |= {} if solver in UNCAPPED else {"publisher.max_budget": 330}
    privacy = {"privacy.tiers": TIERS, "privacy.base_reward": None, "privacy.pool_scale": rng.choice([50, 900])}
    return small(changes | privacy) if seed % 4 else small(changes, privacy=False)


@pytest.mark.parametrize("name", ALL)
@pytest.mark.slow
def test_what_every_mechanism_must_keep_to(name):
    deals = 0
    for seed in range(6):
        scenario = random_scenario(seed, ALL[name])
        plan, stated = fedpact.plan(scenario), {owner.name: owner for owner in scenario.market.owners}
        assert all(bool(owner.excluded) == (owner.samples == owner.payment == 0) for owner in plan.market.owners)
        assert name in UNCAPPED or plan.market.budget <= 330 + 1e-6
        if plan.market.no_deal:
            continue
        deals += 1
        contract = contract_of(Job(scenario), plan)
        assert sum(o.pay.data + o.pay.pool + o.pay.base for o in contract.owners) == round(100 * plan.total_pay)
        tiers = {owner.name: owner for owner in plan.privacy.owners} if plan.privacy else {}
        for planned, terms in zip(plan.market.members, contract.owners, strict=True):
            own = stated[terms.name]
            assert abs(terms.samples - planned.samples) <= 1
            assert terms.samples <= (math.inf if own.capacity is None else own.capacity)
            assert terms.pay.data == pytest.approx(100 * planned.payment, abs=1)
            if plan.privacy:
                assert terms.noise.epsilon(4) == pytest.approx(EPSILON[tiers[terms.name].tier], rel=1e-3)
                assert terms.noise.epsilon(4) <= (own.max_epsilon or 8)
            if own.has_agreed_terms:
                assert (terms.samples, terms.pay.data, terms.pay.pool + terms.pay.base) == (60, 1001, 0)
            elif "printed" not in name:  # those assume costs, so they may go wrong
                assert (tiers[terms.name].net if plan.privacy else planned.utility) >= -0.01
    assert deals >= 3
    assert plan == fedpact.plan(scenario)


class Fixed(DirectMechanism):
    def __init__(self, **awards):
        self.awards = awards

    def allocate(self, tender, rng):
        return Allocation(self.awards)


@pytest.mark.slow
def test_a_mechanism_sets_each_owners_epsilon_and_pay(tmp_path):
    sold = dict(zip("ABCDEF", ["open", "guarded", "open", "guarded", "strict", "strict"], strict=True))
    awards = {name: Award(50 + 20 * n, 7.25 * (6 - n), tier) for n, (name, tier) in enumerate(sold.items())}
    run = fedpact.run(small({"market.solver": Fixed(**awards), "privacy.tiers": TIERS}, "ABCDEF"), tmp_path)
    assert [owner.epsilon for owner in run.owners] == pytest.approx([8, 3, 8, 3, 1, 1], rel=1e-3)
    assert [(o.samples, o.amount) for o in run.owners] == [(award.samples, award.pay) for award in awards.values()]
    # The noise that was really added, measured where no gradient points, is each owner's own tier's.
    history = Ledger(tmp_path).read()
    for place, owner in enumerate(history.terms.contract.owners):
        seen = np.sqrt(np.mean([round_.evidence[place].quiet for round_ in history.rounds]) / 65)
        assert seen == pytest.approx(owner.noise.sigma * 2 / (0.2 * owner.samples), rel=0.15)
    assert fedpact.verify(tmp_path).ok


@pytest.mark.parametrize(
    ("awards", "words"),
    [
        ({"Z": Award(9, 1, "open")}, "bidders alone"),
        ({"A": Award(9, math.nan, "open")}, "finite"),
        ({"A": Award(501, 1, "open")}, "capacities"),
        ({"A": Award(9, 1)}, "a tier on offer"),
        ({"B": Award(9, 1, "open")}, "max_epsilon"),
        ({"A": Award(9, 100.01, "open")}, "max_spend"),
        ({"A": (9, 1)}, "an Allocation of Awards"),
    ],
)
def test_an_allocation_that_cannot_be_carried_out_is_refused(awards, words):
    limits = {"market.owners.A.capacity": 500, "market.owners.B.max_epsilon": 3, "privacy.tiers": TIERS}
    tender = {"market.solver": Fixed(**awards), "publisher.max_spend": 100}
    with pytest.raises(fedpact.InputError, match=words):
        fedpact.plan(small(limits | tender))


@pytest.mark.parametrize("pool_scale", [30, 500, 5000])
def test_tiers_under_limits_are_an_equilibrium_by_brute_force(pool_scale):
    limits = {"A": 1, "B": 3, "C": 8, "D": 8}
    changes = {f"market.owners.{name}.max_epsilon": limit for name, limit in limits.items()}
    privacy = fedpact.plan(small(changes | {"privacy.tiers": TIERS, "privacy.pool_scale": pool_scale})).privacy
    tiers, chosen = {tier.name: tier for tier in privacy.tiers}, {owner.name: owner.tier for owner in privacy.owners}

    def utility(name, choices):
        sigmas = np.array([tiers[tier].sigma for tier in choices.values()])
        own = tiers[choices[name]]
        return pool_scale / (10 + 0.1 * (sigmas**2).sum()) / own.sigma / (1 / sigmas).sum() - own.cost

    for name, limit in limits.items():
        allowed = [tier for tier in tiers if EPSILON[tier] <= limit]
        assert chosen[name] == max(allowed, key=lambda tier, name=name: utility(name, chosen | {name: tier}))


def test_an_owner_whom_no_tier_suits_stays_out_and_the_rest_give_every_round(tmp_path):
    limits = {"market.owners.A.max_epsilon": 1, "market.owners.B.max_epsilon": 0.5, "privacy.tiers": TIERS}
    run = fedpact.run(small(limits), tmp_path)
    assert "max_epsilon of 0.5" in run.plan.market.owners[1].excluded
    assert [(owner.tier, owner.rounds) for owner in run.owners[:2]] == [("strict", 4), (None, 0)]


def test_agreed_terms_need_no_value_and_no_costs(tmp_path):
    (tmp_path / "terms.csv").write_text("Name,Agreed samples,Agreed tier,Agreed pay\nA,300,open,\nB,200,strict,12.5\nC")
    changes = {"publisher": None, "market.solver": "agreed", "market.roster": tmp_path / "terms.csv"}
    run = fedpact.run(small(changes), tmp_path / "run")
    assert run.plan.forecast.accuracy == pytest.approx(0.96 - 9 * 500**-0.7)
    assert (run.plan.publisher_net, run.plan.privacy.pool, run.plan.total_pay) == (None, 0, 12.5)
    assert [(o.samples, o.tier) for o in run.owners] == [(300, "open"), (200, "strict"), (0, None)]
    assert [row["amount"] for row in payouts(run.folder)] == ["0.00", "12.50", "0.00"]
    assert len(list((run.folder / "statements").iterdir())) == 2
    assert fedpact.verify(run.folder).ok


def test_a_purchase_is_worth_what_it_adds_to_the_agreed_data():
    # With n samples in hand, α·ln(1 + β(n + Z)) is a constant plus the log curve of β/(1 + βn).
    market = fedpact.load(EXAMPLES / "market.toml", {"publisher.value": 5400})
    owners = [
        *(owner.model_dump(exclude_none=True) for owner in market.market.owners),
        {"name": "P", "agreed_samples": 100},
    ]
    mixed = fedpact.plan(fedpact.load(market, {"market.owners": owners}))
    assert mixed.market.budget == pytest.approx(
        fedpact.plan(fedpact.load(market, {"accuracy.beta": 0.005})).market.budget
    )


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("market.owners.0.agreed_tier=opn", "Did you mean 'open'"),
        ("market.owners.0.agreed_tier=", "agreed_tier is missing"),
        ("market.owners.0.agreed_samples=", "agreed_samples is missing"),
        ("market.owners.0.capacity=10", "but it has 10"),
        ("market.owners.0.max_epsilon=4", "above its max_epsilon"),
        ("market.owners.0.agreed_pay=0.001", "cannot be paid"),
        ("market.solver=exact", "publisher.value"),
    ],
)
def test_bad_agreed_terms_are_named(setting, words):
    result = cli("plan", EXAMPLES / "agreed.toml", "--set", setting)
    assert (result.exit_code, words in result.stderr) == (2, True)


def test_a_runs_first_sentences_tell_what_happened(tmp_path):
    run = fedpact.run(small({"cheats.A": "drop-out"}), tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8").split("</div>")[0]
    assert f"{sum(owner.samples for owner in run.owners):,} samples" in page
    assert "A missed some rounds" in page
    assert f"ε = {math.ceil(10 * run.owners[1].epsilon) / 10:g}"[:7] in page


def test_agreed_pay_is_whole_under_any_rule_and_counts_in_every_figure(tmp_path):
    terms = {f"market.owners.A.agreed_{key}": value for key, value in (("samples", 200), ("tier", "open"), ("pay", 30))}
    run = fedpact.run(small(terms | {"payments.rule": "contribution"}), tmp_path)
    assert (run.owners[0].amount, run.paid) == (30, run.plan.total_pay)
    assert run.owners[0].contribution > 0
    for entry in run.plan.sensitivities:
        assert entry.publisher_net == pytest.approx(9000 * entry.accuracy - entry.total_pay)
        assert entry.total_pay > run.plan.market.budget
