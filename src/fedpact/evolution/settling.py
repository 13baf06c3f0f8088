"""How long a course takes, and where it only seems to have ended."""

from dataclasses import dataclass

import numpy as np

from fedpact.arrays import Floats
from fedpact.evolution.dynamics import course, end_state
from fedpact.evolution.game import Game

SETTLED = 0.01
"""A course has settled once every share stays this close to its end."""


@dataclass(frozen=True, eq=False)
class Settling:
    """Where a course ends, and the time from which it stays within `SETTLED` of that.

    `lulls` are its slow transients: the times at which the shares slow down far from their end, before they speed up
    again.
    """

    end: Floats
    time: float
    lulls: Floats


def settling(game: Game, start: Floats) -> Settling:
    """Follow the replicator dynamics from `start`, and read the settling time and transients off a grid of times."""
    end, horizon = end_state(game, start)
    if not horizon:
        return Settling(end, 0.0, np.zeros(0))
    times = np.union1d(np.linspace(0, horizon, 400), np.geomspace(horizon * 1e-9, horizon, 1200))
    shares = course(game, start, times)
    distance = np.abs(shares - end).max(axis=1)

    utilities = game.utilities(shares)
    speed = np.abs(shares * (utilities - (shares * utilities).sum(axis=1, keepdims=True))).sum(axis=1)
    later_peak = np.maximum.accumulate(speed[::-1])[::-1]
    lulls = []
    for peak in np.unique(later_peak)[::-1]:
        before = np.flatnonzero(later_peak == peak)
        slowest = before[speed[before].argmin()]
        if speed[slowest] < peak / 2 and distance[slowest] > 5 * SETTLED:
            lulls.append(times[slowest])

    away = np.flatnonzero(distance[:-1] > SETTLED)
    if not len(away):
        return Settling(end, 0.0, np.array(lulls))
    fine_times = np.linspace(times[away[-1]], times[away[-1] + 1], 200)
    still_away = np.abs(course(game, start, fine_times) - end).max(axis=1) > SETTLED
    return Settling(end, float(fine_times[min(still_away.sum(), 199)]), np.array(lulls))
