"""The section of a report about the steps of ASOSA."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fedpact.planning.results import MarketPlan
from fedpact.report import charts
from fedpact.report.document import Block, Chart, ReportSection
from fedpact.report.formatting import listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def iterations_section(market: MarketPlan, currency: str) -> ReportSection:
    """The budget, samples, prices and profits at each step of ASOSA, for the first 12 owners."""
    steps = market.iterations
    names = [owner.name for owner in market.owners][:12]

    def draw(what: str, label: str, axes: "Axes") -> None:
        values = np.array([getattr(step, what) for step in steps]).reshape(len(steps), -1)
        charts.lines(axes, range(1, len(steps) + 1), dict(zip(names, values.T, strict=False)))
        axes.locator_params(axis="x", integer=True)
        charts.label_axes(axes, "Iteration", label)

    moves = [
        f"{listing(who)} {verb} at step {count}"
        for count, step in enumerate(steps, 1)
        for verb, who in (("left", step.left), ("came back", step.returned))
        if who
    ]
    panels = {"budget": f"Budget ({currency})", "samples": "Samples", "prices": "Average cost", "utilities": "Profit"}
    blocks: list[Block] = [f"ASOSA settled in {len(steps)} steps. {listing(moves)}{'.' if moves else ''}".strip()]
    blocks += [Chart(f"{label} at each step.", partial(draw, what, label), 2.4) for what, label in panels.items()]
    return ReportSection("How ASOSA settled", blocks)
