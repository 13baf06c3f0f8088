"""`evolve`'s answer as a document."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fedpact.papers.evolve import Evolution, Frequency
from fedpact.papers.pages.phase import phase_chart
from fedpact.report import charts
from fedpact.report.document import Block, Chart, Document, ReportSection, ReportTable
from fedpact.report.formatting import mix, number, percent
from fedpact.report.privacy_game import equilibria_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def evolution_document(result: Evolution) -> Document:
    """The course from the start, the equilibria, their basins, and any simulation of whole owners."""
    names = [tier.name for tier in result.tiers]
    sections = [
        ReportSection("The course", [_over_time(result, "shares"), _over_time(result, "utilities")]),
        ReportSection("Equilibria", [equilibria_table(names, result.equilibria), phase_chart(result)]),
        ReportSection("Where random starts end", [_chances(names, result.basins, "Share of starts")]),
    ]
    if population := result.population:
        exploring = f", and try a random tier at the rate {population.exploration:g}" if population.exploration else ""
        blocks: list[Block] = [
            f"In {population.runs:,} simulations from your start, {population.owners:,} owners copy better-paid "
            f"ones{exploring}. At time {number(population.time, 3)} they were heading here:",
            _chances(names, population.outcomes, "Chance"),
        ]
        sections.append(ReportSection("With whole owners", blocks))
    return Document("Where owners end up", list(_answer(result, names)), sections, result.notes)


def _answer(result: Evolution, names: list[str]) -> Iterator[str]:
    yield (
        f"From {mix(names, result.start)}, owners end as {mix(names, result.outcome)}. "
        f"They are within one point of that from time {number(result.settling_time, 3)}."
    )
    for lull in result.transients:
        yield (
            f"Around time {number(lull.time, 3)} they linger near {mix(names, lull.shares)}. "
            "That is a slow transient, not the end."
        )
    if result.tipping:
        yield f"Had {percent(result.tipping.distance)} of owners started in another tier, they could end elsewhere."
    elif len(result.basins) == 1 and min(result.start):
        yield "No start with owners in every tier ends anywhere else."


def _chances(names: Sequence[str], chances: Sequence[Frequency], header: str) -> ReportTable:
    rows = [[mix(names, c.shares), percent(c.chance), f"{percent(c.low)} to {percent(c.high)}"] for c in chances]
    return ReportTable(["End", header, "95% interval"], rows)


def _over_time(result: Evolution, what: str) -> Chart:
    def draw(axes: "Axes") -> None:
        times = [moment.time for moment in result.course]
        values = np.array([getattr(moment, what) for moment in result.course])
        shown = np.sort(np.argsort(-np.max([moment.shares for moment in result.course], axis=0))[:8])
        charts.lines(axes, times, {result.tiers[tier].name: values[:, tier] for tier in shown})
        for lull in result.transients:
            axes.axvline(lull.time, color=charts.GREY, linewidth=1)
        if what == "shares":
            axes.set_ylim(-0.03, 1.03)
            charts.label_axes(axes, "Time", "Share of owners", percent="y")
        else:
            axes.ticklabel_format(axis="y", useOffset=False)
            charts.label_axes(axes, "Time", "An owner's utility")

    lulls = " A grey line marks a slow transient." if result.transients else ""
    most = " The eight tiers with the largest shares are shown." if len(result.tiers) > 8 else ""
    return Chart(f"Each tier's {'share' if what == 'shares' else 'utility'} over time.{lulls}{most}", draw)
