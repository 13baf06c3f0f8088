"""Make a ledger's price lists again, and hold its plan and its contract against them."""

from collections.abc import Iterator

from pydantic import ValidationError

from fedpact.mechanisms.lists.mechanism import awards_of, price_lists
from fedpact.mechanisms.lists.pricing import Sale
from fedpact.mechanisms.lists.records import PriceLine
from fedpact.planning.results import MarketPlan
from fedpact.settlement.money import to_major
from fedpact.settlement.records import Terms


def sale_problems(terms: Terms) -> Iterator[str]:
    """There are none if the plan sold by no price lists."""
    stored = terms.plan.get("market") or {}
    if not stored.get("sale"):
        if any(owner.get("price_list") for owner in stored.get("owners", ())):
            yield "The ledger has price lists, but not the bids and the rule that they were made from."
        return
    try:
        market = MarketPlan.model_validate(stored)
        assert market.sale
        sale = Sale(market.sale.terms)
        lists = sale.lists(market.sale.rule, sale.table(market.sale.bids))
    except (ValidationError, ArithmeticError, LookupError, ValueError):
        yield "No price lists follow from the ledger's record of the sale."
        return
    slack = 1.5 * sale.unit  # another processor may round a price the other way
    due, awards = price_lists(sale.terms, lists), awards_of(sale.terms, lists)
    for owner in market.owners:
        if _differ(owner.price_list or (), due.get(owner.name, ()), slack):
            yield f"{owner.name}: its price list does not follow from the others' bids and the rule."
    contract = terms.contract
    signed = {owner.name: owner for owner in contract.owners if not owner.agreed}
    for name in signed | awards:
        own, award = signed.get(name), awards.get(name)
        if not (own and award):
            yield f"{name}: its contract and the line that its bid takes do not both exist."
            continue
        # Workers may bring a few less than was sold.
        fewer = own.samples < award.samples and not own.worker_pay
        pay = float(to_major(own.pay.data, contract.decimals))
        if own.samples > award.samples or fewer or own.tier != award.tier or abs(pay - award.pay) > slack:
            yield f"{name}: its contract is not the line that its bid takes, {award.samples:,} samples for {award.pay}."


def _differ(told: tuple[PriceLine, ...], due: tuple[PriceLine, ...], slack: float) -> bool:
    one, other = ({(line.samples, line.tier): line.price for line in lines} for lines in (told, due))
    return any(abs(one.get(line, 0) - other.get(line, 0)) > slack for line in one | other)
