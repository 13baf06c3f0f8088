"""The section of a report about workers."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fedpact.planning.results import CrewPlan, MarketPlan
from fedpact.report import charts
from fedpact.report.document import Block, Chart, ReportSection, ReportTable
from fedpact.report.formatting import amount, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def workers_section(market: MarketPlan, currency: str) -> ReportSection:
    """Each owner's worker budget and what it buys, with the supply curves and any learning curves."""
    crews = {owner.name: owner.crew for owner in market.members if owner.crew}
    rows = [
        [
            name,
            f"{crew.workers}",
            amount(crew.budget, currency),
            f"{crew.collected:,.1f} ± {crew.error:.2f}",
            number(float(np.mean(crew.earnings)), 3),
            number(float(np.mean(crew.utilities)), 3),
        ]
        for name, crew in crews.items()
    ]
    shown = dict(list(crews.items())[:8])
    caption = "Dots are measured, lines are the fitted costs, and stars are the plan, checked on fresh episodes."
    blocks: list[Block] = [
        ReportTable(["Owner", "Workers", "Worker budget", "Delivered", "Pay each", "Less fatigue"], rows),
        Chart(caption, partial(_supply, shown, currency), 3.4),
    ]
    if curves := {name: crew.learning_curve for name, crew in shown.items() if crew.learning_curve}:
        caption = (
            "Workers' reward while they learn. It can fall as they learn to compete, so it is no test of a policy."
        )
        blocks.append(Chart(caption, partial(_learning, curves)))
    return ReportSection("What the workers collect and earn", blocks)


def _supply(crews: dict[str, CrewPlan], currency: str, axes: "Axes") -> None:
    entries = {}
    for index, (name, crew) in enumerate(crews.items()):
        samples, spent, fitted = np.array([(p.samples, p.spent, p.fitted) for p in crew.supply]).T
        (entries[name],) = axes.plot(samples, fitted, color=charts.colour(index), linewidth=1.2)
        axes.plot(samples, spent, ".", color=charts.colour(index), ms=4)
        axes.plot(crew.collected, crew.spent, "*", color=charts.colour(index), mec="black", ms=12, zorder=4)
    if top := 3 * max(crew.spent for crew in crews.values()):
        reach = max(point.samples for crew in crews.values() for point in crew.supply if point.spent <= top)
        axes.set(xlim=(0, 1.15 * reach or 1), ylim=(-0.03 * top, top))
    charts.label_axes(axes, "Samples collected", f"Paid to workers ({currency})")
    charts.legend(axes, entries)


def _learning(curves: dict[str, tuple[float, ...]], axes: "Axes") -> None:
    progress = np.linspace(0, 1, 100)
    charts.lines(axes, progress, {n: np.interp(progress, np.linspace(0, 1, len(c)), c) for n, c in curves.items()})
    axes.set_ylim(-0.25, 1)
    charts.label_axes(axes, "Training done", "Reward, of the pay on offer", percent="xy")
