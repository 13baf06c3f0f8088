"""Guesses that are corrected by earlier bids."""

import numpy as np
import pytest

import fedpact
from fedpact.mechanisms.lists.learning import corrections
from fedpact.mechanisms.price_lists import ListOffer
from fedpact.planning.planner import Planner
from fedpact.scenario.job import Job

NAMES = "ABC"


def scenario(earlier, bids=None, solver="auction", names=NAMES, **changes):
    owners = [{"name": name, "unit_cost": 1, "fixed_cost": 20, "capacity": 2 + 200 * (name < "C")} for name in names]
    stated = fedpact.Scenario(
        publisher={"value": 10_000},
        accuracy={"curve": "power", "ceiling": 0.9, "scale": 1, "exponent": 0.4},
        market={"solver": solver, "owners": owners, "earlier_bids": earlier, "bids": bids, "uncertainty": 0.4},
    )
    return fedpact.load(stated, changes)


def drawn(rng, names=NAMES, around=1.0):
    return [
        {"name": name, "unit_cost": around * rng.uniform(0.3, 2), "fixed_cost": around * rng.uniform(0, 40)}
        for name in names
    ]


def lists_of(scenario):
    tender = Planner(Job(scenario)).sale
    return ListOffer(tender, scenario.solver).allocation(tender.bids).analysis.lists.price_lists


@pytest.mark.slow
@pytest.mark.parametrize(
    ("solver", "names", "changes"),
    [
        ("auction", "AC", {}),
        ("auction", "ACDEFGH", {}),
        ("menu", "ABC", {}),
        ("vcg", "AB", {"publisher.target_accuracy": 0.7}),
        ("menu", "AC", {"publisher.max_spend": 300}),
    ],
)
def test_no_earlier_bid_of_an_owner_moves_its_own_list(solver, names, changes):
    rng, moved_others = np.random.default_rng(0), False
    for place in (0, len(names) - 1):
        earlier, bids, name = drawn(rng, names), drawn(rng, names), names[place]
        honest = lists_of(scenario(earlier, bids, solver, names, **changes))
        assert honest[name]
        for lie in ([], drawn(rng, name, 0.01), drawn(rng, name, 50)):
            misled = lists_of(scenario(earlier[:place] + lie + earlier[place + 1 :], bids, solver, names, **changes))
            assert misled[name] == honest[name]
            moved_others |= misled != honest
    assert moved_others == ("publisher.max_spend" not in changes)


def test_a_list_is_that_of_a_roster_which_the_others_have_corrected():
    earlier = [{"name": "C", "unit_cost": 2, "fixed_cost": 40}]
    factor = corrections("AC", {"C": 2}, 0.4)["A"]
    roster = {"market.owners": [{"name": n, "unit_cost": 1, "capacity": 1, "fixed_cost": 20} for n in "AC"]}
    right = {"market.owners": [o | {"unit_cost": factor, "fixed_cost": 20 * factor} for o in roster["market.owners"]]}
    bids = [{"name": name, "unit_cost": 1.5, "fixed_cost": 20} for name in "AC"]
    learned, plain, stated = (
        lists_of(scenario(said, bids, names="AC", **keys))
        for said, keys in ((earlier, roster), ([], roster), ([], right))
    )
    assert 1.5 < factor < 2
    assert (learned["A"], learned["C"]) == (stated["A"], plain["C"])
    assert learned["A"] != plain["A"]


def test_many_bids_find_the_rosters_error_and_a_wild_one_hardly_counts():
    ratios = dict(enumerate(1.6 * np.random.default_rng(0).uniform(0.5, 1.5, 200))) | {0: 1e30, 1: 0}
    assert list(corrections(ratios, ratios, 0.5).values()) == pytest.approx([1.6] * 200, rel=0.08)


def test_a_past_bid_that_bears_the_roster_out_does_not_change_how_a_menu_is_served():
    bids = [{"name": name, "unit_cost": 0.7, "fixed_cost": 10} for name in NAMES]
    as_guessed, dear = (
        Planner(Job(scenario([{"name": "B", "unit_cost": cost, "fixed_cost": 20}], bids, "menu"))).sale
        for cost in (0.97, 2)
    )
    one, other = (ListOffer(sale, "menu").rule for sale in (as_guessed, dear))
    assert one.learned == {} != other.learned
    assert one == other.model_copy(update={"learned": {}})
