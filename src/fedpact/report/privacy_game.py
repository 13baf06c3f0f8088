"""The parts of a report about where the privacy game leads."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fedpact import evolution
from fedpact.evolution.settling import settling
from fedpact.mechanisms.analysis import EquilibriumPlan
from fedpact.papers.mechanism.game import played_game
from fedpact.planning.results import PrivacyPlan
from fedpact.report import charts
from fedpact.report.document import Chart, ReportSection, ReportTable
from fedpact.report.formatting import listing, mix, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def equilibria_table(names: Sequence[str], equilibria: Sequence[EquilibriumPlan]) -> ReportTable:
    """Each equilibrium of the game among tiers with these `names`."""

    def words(found: EquilibriumPlan) -> str:
        if not found.corners:
            return mix(names, found.shares)
        return f"a set, bounded by {listing([f'({mix(names, corner)})' for corner in found.corners])}"

    rows = [[words(e), e.stability, number(e.pool), number(e.loss)] for e in equilibria]
    return ReportTable(["Equilibrium", "Stability", "Pool", "Loss"], rows, 2)


def drift_section(privacy: PrivacyPlan) -> ReportSection:
    """Where a large population's tier choices go."""
    names = [tier.name for tier in privacy.tiers]
    start, outcome = privacy.start or (), privacy.outcome or ()

    def draw(axes: "Axes") -> None:
        game = played_game(privacy)
        times = np.linspace(0, 1.5 * settling(game, np.array(start)).time or 1.0, 300)
        charts.lines(axes, times, dict(zip(names, evolution.course(game, start, times).T, strict=True)))
        axes.set_ylim(-0.03, 1.03)
        charts.label_axes(axes, "Time", "Share of owners", percent="y")

    return ReportSection(
        "Where tier choices drift",
        [
            f"Owners drift towards better-paid tiers. From the starting shares they end as {mix(names, outcome)}. "
            f"Among just {privacy.clients:,} owners each choice moves the pool, so the tiers above can differ.",
            equilibria_table(names, privacy.equilibria or ()),
            Chart("Tier shares over time. Time is the game's own clock, not rounds of training.", draw),
        ],
    )
