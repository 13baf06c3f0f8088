import pytest
from helpers import small, table_owners

from fedpact.contract import Contract, OwnerContract, Pay, PrivacyTier
from fedpact.contract.stopping import ceilings, earns_model
from fedpact.experiments.false_bids import best_false_bid
from fedpact.ledger.payouts import settle
from fedpact.ledger.records import AT_LIMIT, Contribution, Round
from fedpact.ledger.statements import statements
from fedpact.mechanisms import Allocation, Award, Bid, Tender
from fedpact.mechanisms.analysis import Analysis, ListAnalysis
from fedpact.mechanisms.lists.records import PriceLine
from fedpact.planning.contract import contract_of
from fedpact.planning.planner import Planner
from fedpact.privacy import Noise
from fedpact.scenario.job import Job

LATE = "no update came within the timeout"
OPEN, MIDDLE, STRICT = (Noise("record", sigma, 1, 1, 1e-5, 1, 1) for sigma in (5, 10, 20))
LINES = [(100, OPEN, 1000), (50, OPEN, 700), (100, MIDDLE, 300), (200, MIDDLE, 450), (50, STRICT, 40)]


def contract_with(rules=2, **terms):
    training = Job(small()).training.model_copy(update={"rounds": 40})
    owner = OwnerContract(name="A", samples=100, noise=OPEN, **{"pay": Pay(data=1000)} | terms)
    return Contract(currency="USD", decimals=2, training=training, owners=[owner], rules=rules)


def rounds_of(gave, reason, rounds=40):
    declined = (0,) * (reason == AT_LIMIT)
    given = [Round(number=number, asked=(0,)) for number in range(1, gave + 1)]
    missed = range(gave + 1, rounds + 1)
    return given + [Round(number=number, asked=(0,), dropped={0: reason}, declined=declined) for number in missed]


@pytest.mark.parametrize(
    ("gave", "reason", "paid"),
    [
        (40, LATE, 1000),
        (36, LATE, 900),
        (35, LATE, 300),
        (39, AT_LIMIT, 300),
        (10, AT_LIMIT, 250),
        (9, AT_LIMIT, 40),
        (2, AT_LIMIT, 0),
    ],
)
def test_a_part_is_paid_no_more_than_the_best_line_that_it_covers(gave, reason, paid):
    contract = contract_with(ceilings=ceilings(100, OPEN, LINES))
    settled = settle(contract, rounds_of(gave, reason))
    why = " ".join(next(statements(contract, settled, "")).why)
    assert (settled.payouts[0].amount, "best line" in why) == (paid, paid < 25 * gave)
    assert ("may have left you" in why) == (reason == LATE and gave < 40)


@pytest.mark.parametrize(("rules", "paid"), [(1, 1000), (2, 25)])
def test_one_round_does_not_earn_a_whole_contribution(rules, paid):
    first, *others = rounds_of(1, AT_LIMIT)
    first = first.model_copy(update={"contributions": {0: Contribution(value=1, error=0)}})
    contract = contract_with(rules).model_copy(update={"by_contribution": 1})
    assert settle(contract, [first, *others]).payouts[0].amount == paid


def test_the_model_takes_three_quarters_of_the_rounds():
    assert [gave for gave in range(9) if earns_model(gave, 8)] == [6, 7, 8]
    assert not earns_model(0, 0)


@pytest.mark.parametrize(("has_lists", "gain"), [(True, 0), (False, 1000 / 16 - 40)])
def test_the_search_for_false_bids_tries_stopping(has_lists, gain):
    noises = {"open": OPEN, "strict": STRICT}
    lines = [PriceLine(samples=100, tier="open", price=1000), PriceLine(samples=100, tier="strict", price=40)]
    analysis = Analysis(lists=ListAnalysis({"A": lines}, {}, None, None) if has_lists else None)

    def allocate(tender):
        best = max(lines, key=lambda line: line.price - tender.bids[0].cost(100, line.tier))
        return Allocation({"A": Award(100, best.price, best.tier)}, analysis=analysis)

    tiers = [PrivacyTier(name=n, sigma=x.sigma, local_steps=1, cost=0, epsilon=None) for n, x in noises.items()]
    tender = Tender((Bid("A", 0.1, tier_costs={"strict": 1}),), tiers, None, None)
    assert best_false_bid(tender, allocate) == gain


@pytest.mark.slow
def test_stopping_at_a_limit_pays_no_more_than_stating_it():
    def contract(limit):
        owners = [{"name": name, "unit_cost": 0.01, "capacity": 300} for name in "ABC"]
        bids = [{"name": "A", "max_epsilon": limit}, {"name": "B"}, {"name": "C"}]
        market = {"solver": "vcg", "owners": owners, "bids": bids, "appraisal": 0}
        tiers = [{"name": str(epsilon), "epsilon": epsilon, "cost": 0.01} for epsilon in (8, 2, 1)]
        publisher = {"value": 10**5, "baseline": "none"}
        changes = {"privacy.tiers": tiers, "privacy.aggregation": "local", "training.rounds": 50}
        job = Job(table_owners(market=market, publisher=publisher, **changes))
        return contract_of(job, Planner(job).plan(tries_values=False))

    lie = contract(None)
    stopper = lie.owners[0]
    assert stopper.tier == "8"
    for limit in (0.99, 2, 7.5):
        true_pay = sum(owner.pay.data for owner in contract(limit).owners if owner.name == "A")
        rounds = rounds_of(stopper.noise.rounds_within(limit, 50), AT_LIMIT, 50)
        assert settle(lie, rounds).payouts[0].amount <= true_pay
    assert stopper.pay.data * 0.8 > true_pay  # so pay in proportion would have rewarded the last of them
