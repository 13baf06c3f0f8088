"""The sections of a report about the data market."""

from typing import TYPE_CHECKING

import numpy as np

from fedpact.planning.results import MarketPlan
from fedpact.report import charts
from fedpact.report.document import MOST_ROWS, Block, Chart, ReportSection, ReportTable, amount, money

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
        axes.plot(market.budget, market.publisher_utility or 0, "o", color=charts.RED, label=chosen, zorder=4)
        charts.label_axes(axes, f"Data budget ({currency})", f"Publisher's utility ({currency})")
        charts.legend(axes)

    caption = (
        "The model's worth less the data budget. Too small a budget buys too little data, and too large a one "
        "costs more than the accuracy it adds. A budget is ruled out if it is above the cap, or if an owner "
        "would lose money."
    )
    return ReportSection("Why this budget", [Chart(caption, draw)])


def owners_section(market: MarketPlan, currency: str) -> ReportSection:
    """Each owner's samples and pay, and why the others stay out."""
    members = market.members
    reasons = [f"{o.name} stays out. {o.excluded}" for o in market.owners if o.excluded][:MOST_ROWS]
    if all(owner.agreed for owner in members):
        agreed = [[o.name, f"{o.samples:,.0f}", amount(o.payment, currency)] for o in members]
        return ReportSection("Who brings what", [ReportTable(["Owner", "Samples", "Agreed pay"], agreed), *reasons])
    costed = [owner for owner in members if owner.utility is not None]

    def draw(axes: "Axes") -> None:
        parts = {
            "its costs": [o.payment - (o.utility or 0) for o in costed],
            "its profit": [o.utility or 0 for o in costed],
        }
        charts.stacked_bars(axes, [owner.name for owner in costed], parts, f"Pay for data ({currency})")

    rows = [
        [
            o.name,
            f"{o.samples:,.1f}",
            *(amount(value, currency) for value in (o.payment, o.utility, o.regret)),
        ]
        for o in market.owners
    ]
    blocks: list[Block] = [ReportTable(["Owner", "Samples", "Data pay", "Profit", "Regret"], rows)]
    blocks += reasons
    caption = (
        "Regret, in the table, is the most that an owner could gain by bringing another amount: at zero it has "
        "no reason to."
    )
    blocks.append(Chart(caption, draw, charts.bars_height(len(costed))))
    return ReportSection("Who brings what", blocks)
