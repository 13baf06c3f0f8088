import re
import tomllib

import pytest
from helpers import small, table_owners

import fedpact
from fedpact.planning.planner import Planner
from fedpact.planning.what_if import WhatIf
from fedpact.report.what_if import what_if_section
from fedpact.scenario.job import Job


def lists(**changes):
    owners = [
        {"name": name, "rows": 400, "unit_cost": cost, "fixed_cost": 9} for name, cost in (("A", 0.4), ("B", 0.7))
    ]
    scenario = fedpact.Scenario(
        publisher={"value": 9000, "baseline": 0.6},
        accuracy={"curve": "power", "ceiling": 0.9, "scale": 3, "exponent": 0.5},
        market={"owners": owners},
    )
    return fedpact.load(scenario, changes)


def measured():
    owners = [{"name": "A", "agreed_tier": "open", "agreed_pay": 60}, *({"name": n, "unit_cost": 0.2} for n in "BC")]
    market = {"market.solver": None, "market.owners": owners, "market.uncertainty": 0}
    return table_owners(**market, **{"publisher.value": 50_000, "privacy.aggregation": "local"})


def what_if_of(scenario):
    planner = Planner(Job(scenario))
    return WhatIf.of(planner, planner.plan())


def number(text):
    return float(text.removesuffix(" USD").replace(",", "").replace("no cap", "inf"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lists,
        lambda: lists(**{"market.solver": "vcg", "market.uncertainty": 0}),
        lambda: lists(**{"publisher.max_spend": 300, "market.uncertainty": 0}),
        lambda: lists(**{"publisher.value": 400, "market.uncertainty": 0}),
        lambda: small(privacy=False),
        measured,
    ],
    ids=["auction", "vcg", "capped", "no deal", "exact", "measured"],
)
def test_each_position_shows_the_plan_that_its_settings_give(make):
    scenario = make()
    found = what_if_section(what_if_of(scenario)).blocks[1].outcomes()
    pays = set()
    for value, row in zip(found.values, found.sentences, strict=True):
        gains = []
        for cap, words in zip(found.caps, row, strict=True):
            named = re.findall(r'(\w+\.\w+) = ("\w+"|\d+(?:\.\d+)?)', words)
            other = fedpact.load(scenario, {key: tomllib.loads(f"x = {text}")["x"] for key, text in named})
            plan = Planner(Job(other)).plan(tries_values=False)
            assert other.publisher.value == pytest.approx(100 * number(value))
            assert plan.total_pay <= number(cap)
            gains.append(plan.gain.amount if plan.gain else plan.publisher_net)
            pays.add(plan.total_pay)
            assert ("No deal" in words) == bool(plan.market.no_deal)
            if plan.market.no_deal:
                continue
            assert f"Pay {plan.total_pay:,.2f} USD" in words and f"of {abs(gains[-1]):,.2f} USD" in words
            if plan.gain and plan.gain.low < plan.gain.high:
                assert f"({plan.gain.low:+z,.0f} to {plan.gain.high:+z,.0f})" in words
            if plan.market.outlook:
                assert f"chance of a loss is {plan.market.outlook.chance_of_loss:.0%}" in words
        assert gains == sorted(gains)
    assert len(pays) > 2


def test_a_lower_cap_that_gains_more_is_shown_at_the_higher_ones():
    """Under `max_spend` the papers' plan buys the best model for the money, though less would gain more."""
    what_if = what_if_of(small(privacy=False))
    shown = list(what_if.best_within_caps(low := what_if.values[0]))
    asked = fedpact.plan(small({"publisher.value": low, "publisher.max_spend": what_if.caps[1]}, privacy=False))
    assert shown[1].gain > asked.publisher_net
    assert shown[1].settings["publisher.max_spend"] == what_if.caps[0]


def test_a_plan_that_was_not_chosen_by_its_gain_has_no_sliders():
    assert what_if_of(lists(**{"publisher.target_accuracy": 0.7, "market.uncertainty": 0})) is None
