"""The lower convex hull of the points (1/σ, cost), on which every best reply lies."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from fedpact.arrays import Floats, Ints
from fedpact.evolution.game import Game

TIE = 1e-10
"""Numbers this close, relatively, count as equal: typed round numbers must tie despite rounding."""


@dataclass(frozen=True, eq=False)
class Hull:
    """The tiers that are a best reply to some rate K, from the noisiest to the quietest.

    A point is a distinct σ. `corners` are the points where the slope changes; others lie on an edge.
    Edge e joins corners e and e + 1, and its tiers all earn the same at K = slopes[e] ± slack[e].
    """

    members: Ints
    starts: Ints
    corners: Ints
    slopes: Floats
    slack: Floats

    @property
    def points(self) -> Ints:
        """One tier for each point."""
        return self.members[self.starts[:-1]]

    def duplicates(self, point: int) -> Ints:
        """The tiers at a point: they have the same σ and the same cost."""
        return self.members[self.starts[point] : self.starts[point + 1]]


def _near_hull(game: Game) -> Ints:
    """The tiers worth sorting: one that lies well above the hull of a sample is not on the hull of all."""
    if game.tiers < 2000:
        return np.arange(game.tiers)
    sample = game.restricted(np.arange(0, game.tiers, 64))
    hull = lower_hull(sample)
    corners = hull.points[hull.corners]
    upper = np.interp(1 / game.sigma, 1 / sample.sigma[corners], sample.cost[corners], np.inf, np.inf)
    return np.flatnonzero(game.cost <= upper + 1e-6 * np.abs(game.cost).max())


def lower_hull(game: Game) -> Hull:
    """The tiers that maximise K/σ − cost for some K, in O(N log N).

    Tiers whose σ or slopes agree within `TIE` count as tied, and all of them are kept.
    """
    near = _near_hull(game)
    order = near[np.argsort(-game.sigma[near])]
    claim = 1 / game.sigma[order]
    cost = game.cost[order]
    rounding = 8 * np.finfo(float).eps

    is_first = np.concatenate([[True], np.diff(claim) > TIE * claim[1:]])
    first = np.flatnonzero(is_first)
    point = np.cumsum(is_first) - 1
    x, y = claim[first], np.minimum.reduceat(cost, first)

    def edges(corners: Ints) -> tuple[Floats, Floats]:
        run = np.diff(x[corners])
        slopes = np.diff(y[corners]) / run
        size = np.abs(y[corners[1:]]) + np.abs(y[corners[:-1]]) + np.abs(slopes) * x[corners[1:]]
        return slopes, TIE * np.abs(slopes) + rounding * size / run

    corners = np.arange(len(x))
    if len(x) > 1:
        # The hull's slopes are the isotonic regression of the slopes between neighbours.
        corners = isotonic_regression(np.diff(y) / np.diff(x), weights=np.diff(x)).blocks.astype(np.int64)
        slopes, slack = edges(corners)
        corners = corners[np.concatenate([[True], np.diff(slopes) > slack[1:] + slack[:-1], [True]])]
    slopes, slack = edges(corners)

    height = np.interp(x, x[corners], y[corners])
    allowance = rounding * np.abs(height)
    if len(slopes):
        edge = np.minimum(np.searchsorted(corners, np.arange(len(x)), side="right") - 1, len(slopes) - 1)
        inside = ~np.isin(np.arange(len(x)), corners)
        allowance += inside * slack[edge] * np.diff(x[corners])[edge]
    on_hull = cost <= (height + allowance)[point]
    kept, starts = np.unique(point[on_hull], return_index=True)
    return Hull(order[on_hull], np.append(starts, on_hull.sum()), np.searchsorted(kept, corners), slopes, slack)
