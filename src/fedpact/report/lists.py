"""The sections of a report about a sale by price lists, and about appraisals."""

from collections.abc import Iterator
from functools import partial

from fedpact.forecast.versioned.versions import forecaster_of
from fedpact.mechanisms.lists.records import Outlook
from fedpact.planning.results import MarketPlan, OwnerPlan, Plan
from fedpact.planning.study_question import width_words
from fedpact.report.document import Block, ReportSection, ReportTable
from fedpact.report.formatting import amount, epsilon, percent
from fedpact.report.market import outsiders, pay_chart, profits

_MOST_LISTS = 20
_KINDS = {
    "auction": "The auction prices each owner's data by the others' bids",
    "vcg": "VCG pays each owner what it adds beside the others' bids",
    "menu": "The menu prices each owner's data by the guesses, and serves owners in turn",
}


def sale_sections(plan: Plan, *, has_bids: bool, has_run: bool = False) -> Iterator[ReportSection]:
    """Who sells what, each owner's list, and what could be expected before the bids."""
    market = plan.market
    assert market
    assert market.outlook
    has_bids = has_bids or market.signed
    at_guesses = "No bids are in, so this is the sale if all bid the guesses."
    yield _sold(plan, market, "" if has_bids else "In this simulation, all bid the guesses." if has_run else at_guesses)
    yield _outlook(plan, market.outlook)
    if listed := [owner for owner in market.owners if owner.price_list]:
        blocks = [block for owner in listed[:_MOST_LISTS] for block in _price_list(plan, owner)]
        more = [f"{len(listed) - _MOST_LISTS:,} more lists are in the JSON result."] * (len(listed) > _MOST_LISTS)
        in_terminal = has_bids and len(listed) <= _MOST_LISTS
        yield ReportSection("The price lists", [*blocks, *more], in_terminal, folded=True)


def _sold(plan: Plan, market: MarketPlan, remark: str) -> ReportSection:
    tiers = {owner.name: owner for owner in plan.privacy.owners} if plan.privacy else {}
    paid = profits(plan)
    rows = [
        [
            o.name,
            *([tiers[o.name].tier] if tiers else []),
            f"{o.samples:,.0f}",
            amount(o.payment, plan.currency),
            amount(paid[o.name][1], plan.currency),
        ]
        for o in market.members
    ]
    words = (
        f"{_KINDS[market.solver]}. No owner's own bid moves its prices, so none gains by a false one. Each takes the "
        "line that leaves it most."
    )
    blocks: list[Block] = [" ".join(filter(None, [words, *_ceiling_words(market), remark]))]
    if rows:
        headers = ["Owner", *["Tier"] * bool(tiers), "Samples", "Pay", "Profit"]
        total = ["Total", *[""] * bool(tiers), f"{market.samples:,.0f}", amount(market.budget, plan.currency), ""]
        blocks.append(ReportTable(headers, rows, 1 + bool(tiers), total))
    return ReportSection("Who sells what", [*blocks, *outsiders(market), *pay_chart(plan)])


def _ceiling_words(market: MarketPlan) -> Iterator[str]:
    if market.sale and (ceiling := market.sale["rule"].get("ceiling")):
        yield f"No price is above a ceiling of {ceiling:.3g} times the guessed cost of its line."


def _outlook(plan: Plan, outlook: Outlook) -> ReportSection:
    money, spending = partial(amount, currency=plan.currency), outlook.spending
    words = (
        f"Each cost in the roster may be off by {outlook.uncertainty:.0%}. Nine times in ten, the sale then costs "
        f"{money(spending.low)} to {money(spending.high)}. The chance of a deal is {outlook.chance_of_deal:.0%}"
    )
    chances = {"a loss": outlook.chance_of_loss, "reaching the target": outlook.chance_of_target}
    words += (
        "".join(f", and that of {what} {chance:.0%}" for what, chance in chances.items() if chance is not None) + "."
    )
    if (width := outlook.width) and width_words(width.low) != width_words(width.high):
        words += f" The width is then {width_words(width.low)} to {width_words(width.high)}."
    blocks: list[Block] = [words]
    if len(outlook.gains) > 1:
        blocks += [
            "Over all those costs, each mechanism would gain this on average.",
            ReportTable(["Mechanism", "Mean gain"], [[kind, money(gain)] for kind, gain in outlook.gains.items()]),
        ]
    return ReportSection("Before the bids", blocks)


def _price_list(plan: Plan, owner: OwnerPlan) -> list[Block]:
    prices = {(line.samples, line.tier): line.price for line in owner.price_list or ()}
    taken = (
        next((other.tier for other in plan.privacy.owners if other.name == owner.name), None) if plan.privacy else None
    )
    tiers = list(dict.fromkeys(tier for _, tier in prices))

    def cell(samples: int, tier: str | None) -> str:
        return "taken: " * ((samples, tier) == (owner.samples, taken)) + amount(
            prices.get((samples, tier)), plan.currency
        )

    rows = [[f"{size:,}", *(cell(size, tier) for tier in tiers)] for size in sorted({size for size, _ in prices})]
    return [f"{owner.name}:", ReportTable(["Samples", *(tier or "Price" for tier in tiers)], rows, 0)]


def appraisal_section(market: MarketPlan) -> Iterator[ReportSection]:
    """What is known of each owner's data, if anything is."""
    known = [(owner, owner.appraisal) for owner in market.owners if owner.appraisal]
    if not known:
        return
    rows = [
        [
            owner.name,
            *(percent(share) if found.epsilon else "stated" for share in (max(0, found.agreement), found.shift)),
            percent(forecaster_of(1).unlike.useful(found) if owner.row_worth is None else owner.row_worth),
        ]
        for owner, found in known
    ]
    spent = max(found.epsilon or 0 for _, found in known)
    words = (
        f"Each owner answered one private query for ε = {epsilon(spent)}, whether or not it sells. Labels count as "
        "sound as far as they fit the publisher's model. So data that is right where that model is wrong looks poor. "
        "On a table, rows are also worth less where they lie apart from the publisher's, or where their labels differ."
    )
    table = ReportTable(["Owner", "Sound labels", "Unfamiliar inputs", "Worth of a row"], rows)
    yield ReportSection("What the data is like", [table, *[words] * bool(spent)])
