"""The sections of a report about the privacy game."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fedpact import evolution
from fedpact.evolution.settling import settling
from fedpact.mechanisms.analysis import EquilibriumPlan
from fedpact.papers.mechanism.game import played_game
from fedpact.planning.results import PrivacyPlan
from fedpact.report import charts
from fedpact.report.document import Block, Chart, ReportSection, ReportTable
from fedpact.report.formatting import amount, epsilon, listing, mix, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def tiers_section(privacy: PrivacyPlan, currency: str) -> ReportSection:
    """The tiers, and who is in which. The game's columns are there only if a pool sets the tiers."""
    if not privacy.clients:
        tiers = [[t.name, epsilon(t.epsilon), number(t.sigma), _count(t.owners)] for t in privacy.tiers]
        owners = [[o.name, o.tier, epsilon(o.epsilon), amount(o.net, currency)] for o in privacy.owners]
        columns = 4 if any(owner.net is not None for owner in privacy.owners) else 3
        by_owner = ReportTable(
            ["Owner", "Tier", "ε", "After all costs"][:columns], [row[:columns] for row in owners], 2
        )
        return ReportSection(
            "How private owners are",
            [ReportTable(["Tier", "ε", "Noise σ", "Owners"], tiers), "", by_owner, *_neighbours(privacy)],
        )
    tiers = [
        [t.name, epsilon(t.epsilon), number(t.sigma), number(t.cost), _count(t.owners), number(t.pool_pay)]
        for t in privacy.tiers
    ]
    blocks: list[Block] = [ReportTable(["Tier", "ε", "Noise σ", "Privacy cost", "Owners", "Pool pay each"], tiers)]
    if len(privacy.owners) > privacy.clients:
        blocks.append("Owners with agreed terms get nothing from the pool.")
    if privacy.owners:
        owners = [
            [o.name, o.tier, epsilon(o.epsilon), *(amount(v, currency) for v in (o.total_pay, o.net, o.regret))]
            for o in privacy.owners
        ]
        blocks += ["", ReportTable(["Owner", "Tier", "ε", "All pay", "After all costs", "Tier regret"], owners, 2)]
    return ReportSection("How private owners choose to be", [*blocks, *_neighbours(privacy)])


def _count(owners: int | None) -> str:
    return "–" if owners is None else f"{owners:,}"


def _neighbours(privacy: PrivacyPlan) -> Iterator[str]:
    """What exactly the ε is about."""
    replaced = {o.tier: epsilon(o.epsilon_replaced) for o in privacy.owners if o.epsilon_replaced}
    if replaced:
        relation, unit = "one record added to an owner's file or removed from it", "one record"
        if privacy.unit == "client":
            relation, unit = "an owner's update against an empty one", "an owner's whole data"
        figures = listing([f"{value} in “{tier}”" for tier, value in replaced.items()])
        yield f"Each ε is for {relation}, at δ = {privacy.delta:g}. For {unit} replaced by another, it is {figures}."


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
