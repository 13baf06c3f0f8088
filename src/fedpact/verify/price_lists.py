"""Make a ledger's price lists again, and hold its plan and its contract against them."""

import math
from collections.abc import Iterator
from typing import get_args

import numpy as np
from pydantic import ValidationError

from fedpact.arrays import Floats
from fedpact.errors import InputError
from fedpact.ledger.records import Terms
from fedpact.mechanisms import Bid
from fedpact.mechanisms.lists.pricing import Sale, awards_of, price_lists
from fedpact.mechanisms.lists.records import ListKind, OwnerLines, PriceLine, SaleRecord, refuse_newer_forecaster
from fedpact.money import to_major
from fedpact.planning.results import MarketPlan
from fedpact.planning.tender import learned_from, tier_costs
from fedpact.scenario import Scenario
from fedpact.scenario.market import Owner


def sale_problems(terms: Terms) -> Iterator[str]:
    """How the ledger's prices differ from those that its record of the sale gives, by the forecaster that it names.

    There are none if the plan sold by no price lists. A forecaster from a newer release is an `InputError`.
    """
    stored = terms.plan.get("market") or {}
    refuse_newer_forecaster(stored.get("sale") or {})
    if terms.proof:
        refuse_newer_forecaster(terms.proof.commitment)
    if not stored.get("sale"):
        solvers = {stored.get("solver"), (terms.scenario.get("market") or {}).get("solver")}
        sold = terms.format > 1 and not all(owner.agreed for owner in terms.contract.owners)
        listed = any(owner.get("price_list") for owner in stored.get("owners", ()))
        if listed or (sold and solvers <= set(get_args(ListKind))):
            yield "The ledger has a sale by price lists, but not the bids and the rule that they were made from."
        return
    try:
        market = MarketPlan.model_validate(stored)
        record = SaleRecord.model_validate(market.sale)
        sale = Sale(record.terms)
        lists = sale.lists(record.rule, sale.table(record.bids))
        unlike_scenario = [] if terms.proof else list(_cost_problems(Scenario.model_validate(terms.scenario), record))
    except (InputError, ValidationError, ArithmeticError, LookupError, ValueError):
        yield "No price lists follow from the ledger's record of the sale."
        return
    yield from unlike_scenario
    slack = 1.5 * sale.unit  # another processor may round a price the other way
    due, awards = price_lists(sale.terms, lists), awards_of(sale.terms, lists)
    for owner in market.owners:
        if _differ(owner.price_list or (), due.get(owner.name, ()), slack):
            yield f"{owner.name}: its price list does not follow from the others' bids and the rule."
    contract = terms.contract
    signed = {owner.name: owner for owner in contract.owners if not owner.agreed}
    planned = {owner.name: owner for owner in market.owners}
    for name in signed | awards:
        owner_terms, award = signed.get(name), awards.get(name)
        if not (owner_terms and award and name in planned):
            yield f"{name}: its contract and the line that its bid takes do not both exist."
            continue
        # Workers may bring a few less than was sold.
        fewer = owner_terms.samples < award.samples and not owner_terms.worker_pay
        pay = float(to_major(owner_terms.pay.data, contract.decimals))
        on_list = PriceLine(samples=award.samples, tier=award.tier, price=pay) in (planned[name].price_list or ())
        if (
            owner_terms.samples > award.samples
            or fewer
            or owner_terms.tier != award.tier
            or not on_list
            or planned[name].payment != pay
        ):
            yield f"{name}: its contract is not the line that its bid takes, {award.samples:,} samples for {award.pay}."


def _cost_problems(scenario: Scenario, record: SaleRecord) -> Iterator[str]:
    """The costs that were priced must be the scenario's. Those of workers were measured, and cannot be made again."""
    assert scenario.market
    design = record.terms.model.design
    guessed = {owner.name: owner for owner in scenario.market.owners}
    said = {owner.name: owner for owner in scenario.market.as_bid() if owner}

    def costs(owner: Owner | None, lines: OwnerLines) -> Floats:
        if owner is None or (owner.max_epsilon and not design.tiers):
            return np.full(len(lines.samples), np.inf)
        capacity = math.inf if owner.capacity is None else owner.capacity
        bid = Bid(owner.name, owner.unit_cost or 0, owner.fixed_cost, capacity, tier_costs(design, owner))
        tiers = [design.tiers[tier].name for tier in lines.tiers] if lines.tiers else [None] * len(lines.samples)
        return np.array([bid.cost(*line) for line in zip(lines.samples, tiers, strict=True)])

    learned = learned_from(scenario.market, design) if record.terms.cap is None else {}
    for lines, bids in zip(record.terms.owners, record.bids, strict=True):
        if record.rule.learned.get(lines.name) != learned.get(lines.name):
            yield f"{lines.name}: the guesses for its list do not follow from the others' earlier bids."
        if guessed[lines.name].workers:
            continue
        priced = [*lines.guesses, *(np.inf if cost is None else cost for cost in bids)]
        stated = np.append(costs(guessed[lines.name], lines), costs(said.get(lines.name), lines))
        if not np.allclose(priced, stated, rtol=1e-9, atol=0):
            yield f"{lines.name}: the prices were made from another guess or bid than the ledger's scenario has."


def _differ(told: tuple[PriceLine, ...], due: tuple[PriceLine, ...], slack: float) -> bool:
    one, other = ({(line.samples, line.tier): line.price for line in lines} for lines in (told, due))
    return any(abs(one.get(line, 0) - other.get(line, 0)) > slack for line in one | other)
