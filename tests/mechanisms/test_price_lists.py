"""The auction, VCG and the menu."""

import itertools
import json
import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import DIGITS, EXAMPLES, cli, edit_ledger, small
from scipy.optimize import brentq

import fedpact
from fedpact.experiments.false_bids import best_false_bid
from fedpact.ledger.database import Ledger, chain
from fedpact.mechanisms.lists import search
from fedpact.mechanisms.price_lists import ListOffer
from fedpact.planning.planner import Planner
from fedpact.scenario.job import Job

pytestmark = pytest.mark.slow

KINDS = ["auction", "vcg", "menu"]


def three_owners(solver, bids=None, **changes):
    """Each has one line, guessed at 300. One, two and three of them are worth 1,000, 1,500 and 1,700."""
    exponent = brentq(lambda e: (2**-e - 3**-e) / (1 - 2**-e) - 0.4, 0.1, 3)
    scale = 0.05 / (1 - 2**-exponent)
    market = {"solver": solver, "owners": [{"name": name, "unit_cost": 300, "capacity": 1} for name in "ABC"]}
    market |= (
        {"bids": [{"name": name, "unit_cost": cost} for name, cost in zip("ABC", bids, strict=False)]} if bids else {}
    )
    accuracy = {"curve": "power", "ceiling": 0.1 + scale, "scale": scale, "exponent": exponent}
    return fedpact.load(fedpact.Scenario(publisher={"value": 10_000}, accuracy=accuracy, market=market), changes)


def sale_of(owners, seed, **changes):
    """A tender with the demo's forecast, and random guesses."""
    rng = np.random.default_rng(seed)
    roster = [
        {
            "name": str(i),
            "unit_cost": rng.uniform(0.5, 3),
            "fixed_cost": rng.choice([0, 60]),
            "capacity": 1200 // owners,
            "leak_price": rng.uniform(2, 60),
        }
        for i in range(owners)
    ]
    base = {"market.owners": roster, "market.appraisal": 0, "privacy.aggregation": ("local", "secure")[seed % 2]}
    return Planner(Job(fedpact.load(DIGITS, base | {"publisher.value": 40_000} | changes))).sale


def drawn(tender, rng):
    def bid(guess):
        unit, fixed, privacy = rng.uniform(0.4, 1.7, 3)
        tiers = {name: privacy * cost for name, cost in guess.tier_costs.items() if rng.random() < 0.85}
        return replace(guess, unit_cost=unit * guess.unit_cost, fixed_cost=fixed * guess.fixed_cost, tier_costs=tiers)

    return replace(tender, bids=tuple(map(bid, tender.guesses)))


@pytest.mark.parametrize(
    ("bids", "auction", "sellers", "vcg"),
    [
        ((200, 260, 400), (325, 325, 260), "AB", (400, 400, 260)),
        ((200, 440, 445), (440, 325, 325), "A", (445, 445, 440)),
        ((200, 460, 500), (450, 325, 325), "A", (500, 500, 460)),
        ((300, 300, 300), (300, 300, 300), "AB", (300, 300, 300)),
    ],
)
def test_the_prices_that_were_worked_out_by_hand(bids, auction, sellers, vcg):
    plans = {solver: fedpact.plan(three_owners(solver, bids)) for solver in ("auction", "vcg")}
    for plan, prices in zip(plans.values(), (auction, vcg), strict=True):
        assert [owner.price_list[0].price for owner in plan.market.owners] == pytest.approx(prices, abs=0.011)
    assert "".join(owner.name for owner in plans["auction"].market.members) == sellers


def test_the_mean_gains_are_myersons_bound_and_vcgs():
    tender = Planner(Job(three_owners("auction"))).sale
    grid = 150 + 300 * (np.arange(11) + 0.5) / 11
    for kind, known in (("auction", 784.4), ("vcg", 750)):
        offer = ListOffer(tender, kind)
        truths = (np.add(costs, [0, 9, -9]) for costs in itertools.product(grid, repeat=3))
        bids = (
            tuple(replace(bid, unit_cost=cost) for bid, cost in zip(tender.bids, costs, strict=True))
            for costs in truths
        )
        assert np.mean([tender.gain(offer.allocation(own).awards) for own in bids]) == pytest.approx(known, rel=0.01)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("owners", [1, 3, 6, 12])
def test_an_owners_bid_never_reaches_its_own_list_and_it_never_loses(kind, owners):
    tender, rng = sale_of(owners, owners + len(kind)), np.random.default_rng(0)
    offer, sold = ListOffer(tender, kind), 0
    offer.is_held = True  # VCG leaves the publisher next to nothing of one owner
    for _ in range(4):
        bids, others = drawn(tender, rng).bids, drawn(tender, rng).bids
        honest, place = offer.allocation(bids), rng.integers(owners)
        for lie in (others[place : place + 1], ()):
            changed = offer.allocation((*bids[:place], *lie, *bids[place + 1 :]))
            assert changed.analysis.lists.price_lists[str(place)] == honest.analysis.lists.price_lists[str(place)]
        for bid in bids:
            profits = [
                line.price - bid.cost(line.samples, line.tier) for line in honest.analysis.lists.price_lists[bid.name]
            ]
            award = honest.awards.get(bid.name)
            assert (award.pay - bid.cost(award.samples, award.tier) if award else 0) == pytest.approx(
                max([0, *profits])
            )
        sold += len(honest.awards)
    assert sold


def test_the_search_finds_the_gain_from_lying_under_the_papers_rules_alone():
    result = fedpact.compare(fedpact.load(EXAMPLES / "market.toml", {"market.draw_costs": False}), seeds=1)
    gains = {row.name: row.false_bid_gain for row in result.mechanisms}
    assert [gains[kind] for kind in KINDS] == [0, 0, 0]
    assert gains["posted-price"] == pytest.approx(79.8, abs=0.1)
    assert gains["exact"] > 10


@pytest.mark.parametrize("seed", range(4))
def test_vcg_finds_the_greatest_welfare_and_the_approximate_search_comes_close(seed, monkeypatch):
    tender = drawn(sale_of(3, seed), np.random.default_rng(seed))
    offer = ListOffer(tender, "vcg")
    names = [tier.name for tier in tender.tiers]
    choices = [
        [
            None,
            *(
                fedpact.mechanisms.Award(n, bid.cost(n, names[t]), names[t])
                for n, t in zip(own.samples[::2], own.tiers[::2], strict=True)
            ),
        ]
        for bid, own in zip(tender.bids, offer.terms.owners, strict=True)
    ]
    best_of_some = max(tender.gain(filter(None, lines)) for lines in itertools.product(*choices))

    def welfare(awards):
        return tender.gain(
            [
                replace(awards[b.name], pay=b.cost(awards[b.name].samples, awards[b.name].tier))
                for b in tender.bids
                if b.name in awards
            ]
        )

    exact = welfare(offer.allocation(tender.bids).awards)
    assert exact >= best_of_some - 0.1 > 0
    monkeypatch.setattr(search, "MOST_COMBINATIONS", 2)
    assert welfare(ListOffer(tender, "vcg").allocation(tender.bids).awards) > 0.97 * exact


def test_equal_owners_of_a_large_market_sell_just_as_much_as_is_worth_buying():
    owners = [{"name": str(place), "unit_cost": 2, "capacity": 1} for place in range(150)]
    scenario = fedpact.load(
        EXAMPLES / "market.toml", {"market.owners": owners, "market.solver": "vcg", "publisher.value": 340}
    )
    best = max(range(151), key=lambda count: 340 * math.log1p(0.01 * count) - 2 * count)
    assert len(fedpact.plan(scenario).market.members) == best == 70


@pytest.mark.parametrize("cap", ["max_spend", "max_budget"])
def test_a_cap_is_never_passed_and_only_a_menu_may_have_one(cap):
    tender, rng = sale_of(5, 1, **{f"publisher.{cap}": 900}), np.random.default_rng(0)
    offer = ListOffer(tender, "menu")
    spent = [sum(award.pay for award in offer.allocation(drawn(tender, rng).bids).awards.values()) for _ in range(30)]
    assert 450 < np.median(spent) <= max(spent) <= 900 + 1e-9
    assert best_false_bid(drawn(tender, rng), lambda own: offer.allocation(own.bids)) == 0
    assert fedpact.plan(fedpact.load(DIGITS, {f"publisher.{cap}": 900})).market.solver == "menu"
    for solver in ("auction", "vcg"):
        with pytest.raises(fedpact.InputError, match="make lying pay"):
            fedpact.plan(fedpact.load(DIGITS, {f"publisher.{cap}": 900, "market.solver": solver}))


@pytest.mark.parametrize("kind", KINDS)
def test_a_target_is_reached_for_little(kind):
    plan = fedpact.plan(three_owners(kind, (200, 260, 400), **{"publisher.target_accuracy": 0.14}))
    assert (plan.market.samples, plan.total_pay <= 2 * 450) == (2, True)
    assert "No plan reaches" in fedpact.plan(three_owners(kind, **{"publisher.target_accuracy": 0.2})).market.no_deal


def test_the_verdict_and_the_tuned_rule_are_settled_before_the_bids():
    names = [owner.name for owner in fedpact.load(DIGITS).market.owners]
    before = fedpact.plan(DIGITS)
    for bids in ([], [{"name": names[0], "unit_cost": 99}], [{"name": name, "unit_cost": 0.01} for name in names]):
        after = fedpact.plan(fedpact.load(DIGITS, {"market.bids": bids}))
        assert (after.verdict, after.market.outlook) == (before.verdict, before.market.outlook)
        assert after.market.sale | {"bids": None} == before.market.sale | {"bids": None}
    free = [{"name": name, "unit_cost": 1e-9, "fixed_cost": 0, "leak_price": 0} for name in names]
    assert fedpact.plan(fedpact.load(DIGITS, {"publisher.value": 300, "market.bids": free})).verdict == "go-alone"


def test_bids_come_from_a_table_as_people_save_it(tmp_path):
    shutil.copytree(DIGITS.parent, tmp_path, dirs_exist_ok=True)
    (tmp_path / "bids.csv").write_text(
        "Name;Unit cost;Tier cost open;Refuses\nHarbour Bank;0,25;;open\nTax Office;;1;\nCity Archive;;;\n",
        encoding="utf-8-sig",
    )
    plan = fedpact.plan(fedpact.load(tmp_path / "scenario.toml", {"market.bids": "bids.csv"}))
    assert {owner.name: owner.tier for owner in plan.privacy.owners} == {
        "Harbour Bank": "guarded",
        "City Archive": "open",
        "Tax Office": "open",
    }
    assert plan.market.owners[1].excluded == "It did not bid."
    shown = cli("plan", tmp_path / "scenario.toml", "--set", "market.bids=bids.csv").stdout
    assert shown.count("taken:") == 3
    for bid, words in (
        ({"name": "Harbor Bank"}, "Harbour Bank"),
        ({"name": "Tax Office", "refuses": "opn"}, "not on offer"),
    ):
        with pytest.raises(fedpact.InputError, match=words):
            fedpact.plan(fedpact.load(tmp_path / "scenario.toml", {"market.bids": [bid]}))


def test_an_agreed_owner_counts_in_the_model_and_gets_no_list():
    plan = fedpact.plan(three_owners("vcg", **{"market.owners.C.agreed_pay": 5, "market.owners.B.unit_cost": 900}))
    first, _, agreed = plan.market.owners
    assert (first.payment, agreed.payment, agreed.price_list) == (pytest.approx(500, abs=0.02), 5, ())


@pytest.mark.parametrize("what", ["price", "bid", "pay", "scenario", "record"])
def test_verify_makes_every_list_again(tmp_path, what):
    bids = [{"name": name, "unit_cost": cost} for name, cost in zip("ABCD", (0.3, 0.2, 0.35, 0.4), strict=True)]
    run = fedpact.run(small({"market.solver": "auction", "market.bids": bids, "publisher.value": 3000}), tmp_path)
    assert fedpact.verify(tmp_path).ok

    # A publisher who prices as it likes, and writes a ledger whose hashes all fit.
    history = Ledger(tmp_path).read()
    terms = history.terms.model_dump(mode="json")
    market = terms["plan"]["market"]
    if what == "price":
        next(owner for owner in market["owners"] if owner["price_list"])["price_list"][0]["price"] += 1
    elif what == "bid":
        market["sale"]["bids"][0] = [cost / 2 for cost in market["sale"]["bids"][0]]
    elif what == "pay":
        terms["contract"]["owners"][0]["pay"]["data"] -= 1
    elif what == "scenario":
        terms["scenario"]["market"]["bids"][0]["unit_cost"] = 0.25
    else:
        market["sale"], market["owners"] = None, [owner | {"price_list": None} for owner in market["owners"]]
    head, statements = "", []
    for place, body in enumerate([json.dumps(terms), *(r.model_dump_json() for r in (*history.rounds, history.close))]):
        head = chain(head, body)
        statements.append(
            f"""UPDATE records SET body = '{body.replace("'", "''")}', hash = '{head}' WHERE position = {place}"""
        )
    edit_ledger(run.folder, *statements)
    found = {"pay": "is not the line", "scenario": "another guess or bid", "record": "not the bids and the rule"}
    assert found.get(what, "does not follow from the others' bids") in " ".join(fedpact.verify(tmp_path).problems)


def test_a_limit_on_epsilon_in_a_bid_cannot_undo_a_sale_without_noise(tmp_path):
    bids = [{"name": "A", "max_epsilon": 4}, {"name": "B"}]
    changes = {"market.solver": "auction", "market.bids": bids, "publisher.value": 3000}
    run = fedpact.run(small(changes, "AB", privacy=False), tmp_path)
    assert [bool(owner.amount) for owner in run.owners] == [False, True]
    assert fedpact.verify(tmp_path).ok


def test_owners_with_workers_bid_their_supply_curve(tmp_path):
    owners = [{"name": name, "workers": 6} for name in "AB"]
    changes = {
        "market.owners": owners,
        "market.solver": "auction",
        "workers.policy": "threshold",
        "publisher.value": 90_000,
    }
    run = fedpact.run(small(changes, privacy=False), tmp_path)
    assert all(0 < owner.worker_pay < owner.amount for owner in run.owners if owner.samples)
    assert (run.paid > 0, fedpact.verify(tmp_path).ok) == (True, True)


def test_compare_draws_costs_and_ranks_by_the_trained_model():
    scenario = small({"market.draw_costs": True, "training.rounds": 2}, "AB", privacy=False)
    result = fedpact.compare(scenario, seeds=2, train=True)
    rows = {row.name: row for row in result.mechanisms}
    assert (result.trained, result.costs_drawn) == (True, True)
    assert rows["welfare-optimum"].spending.low < rows["welfare-optimum"].spending.high
    auction = rows["auction"]
    assert auction.publisher_utility.mean == pytest.approx(9000 * auction.accuracy.mean - auction.total_pay.mean)
