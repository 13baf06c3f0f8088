"""The sections of a report about the data market."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from fedpact.planning.results import MarketPlan, Plan
from fedpact.report import charts
from fedpact.report.document import MOST_ROWS, Chart, Folded, ReportSection, ReportTable
from fedpact.report.formatting import amount, listing, money

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def budget_section(market: MarketPlan, currency: str) -> ReportSection:
    """The publisher's utility against its budget."""

    def draw(axes: "Axes") -> None:
        budget, utility, allowed = np.array([(p.budget, p.utility, p.allowed) for p in market.utility_by_budget]).T
        axes.plot(budget, np.where(allowed, utility, np.nan), color=charts.BLUE, zorder=3)
        if not allowed.all():
            axes.plot(budget, utility, ":", color=charts.GREY, label="ruled out")
        chosen = f"chosen: {money(market.budget, currency)}"
        gain = 0 if market.no_deal else market.publisher_utility
        axes.plot(market.budget, np.nan if gain is None else gain, "o", color=charts.RED, label=chosen, zorder=4)
        charts.label_axes(axes, f"Data budget ({currency})", f"Publisher's utility ({currency})")
        charts.legend(axes)

    caption = (
        "The model's worth less the data budget. Too small a budget buys too little data, and too large a one "
        "costs more than the accuracy it adds. A budget is ruled out if it is above the cap, or if an owner "
        "would lose money."
    )
    return ReportSection("Why this budget", [Chart(caption, draw)])


def profits(plan: Plan) -> dict[str, tuple[float, float | None]]:
    """Each member's whole pay, and what is left of it after all its costs, if it states any."""
    assert plan.market
    tiers = {owner.name: (owner.total_pay, owner.net) for owner in plan.privacy.owners} if plan.privacy else {}
    return {owner.name: tiers.get(owner.name, (owner.payment, owner.utility)) for owner in plan.market.members}


def pay_chart(plan: Plan) -> Iterator[Chart]:
    """Each bar is an owner's pay. A loss is the part of its costs that lies beyond that."""
    costed = {name: (pay, round(left, 6)) for name, (pay, left) in profits(plan).items() if left is not None}
    parts = {
        "covers its costs": [pay - max(left, 0) for pay, left in costed.values()],
        "its profit": [max(left, 0) for _, left in costed.values()],
        "its loss": [max(-left, 0) for _, left in costed.values()],
    }

    def draw(axes: "Axes") -> None:
        colours = (charts.BLUE, charts.GREEN, charts.RED)
        charts.stacked_bars(axes, list(costed), parts, f"Pay and costs ({plan.currency})", colours)

    if costed:
        some = f" These are the {charts.MOST_BARS} owners who are paid most." * (len(costed) > charts.MOST_BARS)
        yield Chart(
            f"Costs are for data, for taking part and for privacy.{some}", draw, charts.bars_height(len(costed))
        )


def outsiders(market: MarketPlan) -> Iterator[Folded]:
    """The owners who stay out, in one line."""
    if out := [owner for owner in market.owners if owner.excluded]:
        summary = f"{listing([owner.name for owner in out], 3)} {'stays' if len(out) == 1 else 'stay'} out."
        yield Folded(summary, [f"{owner.name} stays out. {owner.excluded}" for owner in out[:MOST_ROWS]])


def owners_section(plan: Plan) -> ReportSection:
    """Each owner's samples and pay, and why the others stay out."""
    market, currency, paid = plan.market, plan.currency, profits(plan)
    assert market
    if all(owner.agreed for owner in market.members):
        agreed = [[o.name, f"{o.samples:,.0f}", amount(o.payment, currency)] for o in market.members]
        total = ["Total", f"{market.samples:,.0f}", amount(market.budget, currency)]
        return ReportSection(
            "Who brings what",
            [ReportTable(["Owner", "Samples", "Agreed pay"], agreed, total=total), *outsiders(market)],
        )
    rows = [
        [o.name, f"{o.samples:,.1f}", *(amount(value, currency) for value in (*paid[o.name], o.regret))]
        for o in market.members
    ]
    words = "Regret is the most that an owner could gain by bringing another amount: at zero it has no reason to."
    table = ReportTable(["Owner", "Samples", "All pay", "Profit", "Regret"], rows)
    return ReportSection("Who brings what", [table, words, *outsiders(market), *pay_chart(plan)])
