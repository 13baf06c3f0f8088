"""The game at a glance: a phase line for two tiers, a simplex for three, and the hull for more."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fedpact.arrays import Floats
from fedpact.evolution import Game
from fedpact.evolution.dynamics import ends
from fedpact.evolution.hull import lower_hull
from fedpact.papers.evolve import Evolution
from fedpact.papers.mechanism.game import played_game
from fedpact.report import charts
from fedpact.report.document import Chart

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(0.75)]])
_FILL = {"stable": "black", "unstable": "white", "neutral": charts.GREY}


def phase_chart(result: Evolution) -> Chart:
    """The equilibria and the start, on the kind of diagram that suits the number of tiers."""
    game = played_game(result.privacy)
    if game.tiers == 2:
        caption = "Where the curve is above zero the first tier gains owners, and below zero it loses them."
        return Chart(caption, partial(_line, game, result))
    if game.tiers == 3:
        caption = "Each point is a mix of tiers. Arrows show the drift, and starts of one colour share an end."
        return Chart(caption, partial(_simplex, game, result), 4.8)
    caption = "Only tiers on the lower line can be a best choice. The larger the pool, the further right it lies."
    return Chart(caption, partial(_hull, game, result), 3.4)


def _drift(game: Game, shares: Floats) -> Floats:
    utilities = game.utilities(shares)
    return game.speed * shares * (utilities - (shares * utilities).sum(axis=-1, keepdims=True))


def _mark(axes: "Axes", result: Evolution, place: Callable[[Floats], Floats]) -> None:
    entries: dict[str, object] = {}
    for found in result.equilibria:
        points = place(np.array(found.corners or [found.shares]))
        (entries[found.stability],) = axes.plot(
            *points.T, "o-" if found.corners else "o", color="black", mfc=_FILL[found.stability], ms=8, zorder=5
        )
    (start,) = axes.plot(*place(np.array([result.start])).T, "*", color=charts.RED, ms=13, zorder=6)
    charts.legend(axes, {**entries, "your start": start})


def _line(game: Game, result: Evolution, axes: "Axes") -> None:
    first = np.linspace(0, 1, 401)
    drift = _drift(game, np.column_stack([first, 1 - first]))[:, 0]
    axes.axhline(0, color=charts.GREY, linewidth=1)
    axes.plot(first, drift, color=charts.BLUE)
    for at in range(20, 400, 40):
        if drift[at]:
            axes.plot(first[at], 0, ">" if drift[at] > 0 else "<", color=charts.GREY)
    _mark(axes, result, lambda shares: shares * [1, 0])
    charts.label_axes(axes, f"Share in {charts.short(result.tiers[0].name)}", "Its rate of change", percent="x")


def _lattice(size: int) -> Floats:
    points = np.array([(i, j, size - i - j) for i in range(size + 1) for j in range(size + 1 - i)]) + 0.02
    return points / points.sum(axis=1, keepdims=True)


def _simplex(game: Game, result: Evolution, axes: "Axes") -> None:
    starts = _lattice(90)
    x, y = (starts @ _CORNERS).T
    which = ends(game, starts, tolerance=1e-5).which
    for index, end in enumerate(np.unique(which)):
        inside = (which == end).astype(float)
        axes.tricontourf(x, y, inside, [0.5, 1.5], colors=[charts.colour(index)], alpha=0.22)
    arrows = _lattice(13)
    arrows = arrows[arrows.min(axis=1) > 0.02]
    direction = _drift(game, arrows) @ _CORNERS
    direction /= np.maximum(np.linalg.norm(direction, axis=1, keepdims=True), 1e-300)
    axes.quiver(*(arrows @ _CORNERS).T, *direction.T, color=charts.GREY, scale=26, width=0.004, pivot="middle")
    axes.plot(*_CORNERS[[0, 1, 2, 0]].T, color=charts.GREY, linewidth=1)
    axes.plot(*(np.array([*(m.shares for m in result.course), result.outcome]) @ _CORNERS).T, color=charts.RED)
    for tier, corner, align in zip(result.tiers, _CORNERS, ("left", "right", "center"), strict=True):
        lift = 10 if corner[1] else -18
        axes.annotate(f"all {charts.short(tier.name)}", corner, (0, lift), textcoords="offset points", ha=align)
    _mark(axes, result, lambda shares: shares @ _CORNERS)
    axes.set(aspect="equal", xlim=(-0.04, 1.04), ylim=(-0.08, 0.94))
    axes.set_axis_off()


def _hull(game: Game, result: Evolution, axes: "Axes") -> None:
    points = np.column_stack([1 / game.sigma, game.cost])
    edge = lower_hull(game).points
    axes.plot(*points[edge].T, color=charts.BLUE)
    axes.plot(*points.T, "s", color=charts.BLUE, ms=4)
    for tier in range(game.tiers) if game.tiers <= 12 else edge[:: len(edge) // 8 + 1]:
        name = charts.short(result.tiers[tier].name, 14)
        axes.annotate(name, points[tier], (0, 8), textcoords="offset points", ha="center", fontsize=9)
    _mark(axes, result, lambda shares: shares @ points)
    axes.margins(0.12)
    charts.label_axes(axes, "Claim on the pool (1/σ)", "Privacy cost")
