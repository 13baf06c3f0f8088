"""What each size of pool does to a given number of owners."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from fedpact import evolution
from fedpact.arrays import Bools
from fedpact.evolution import Assignment, Game
from fedpact.evolution.dynamics import end_shares
from fedpact.papers.mechanism.tiers import TierChoices, choose_tiers

_COARSE = 12
_MOST_SCALES = 70


def settled_counts(game: Game, start: ArrayLike) -> Assignment:
    """How many whole owners end in each tier, from the starting shares `start`."""
    return evolution.assign(game, end_shares(game, start))


class PoolGrid:
    """One game at several pool scales, and at more as they are asked for. A `stated` scale stays the only one."""

    def __init__(self, game: Game, start: ArrayLike, stated: bool) -> None:
        self._game, self._start, self._stated = game, start, stated
        self._assignments: dict[float, Assignment] = {}
        self._choices: dict[tuple[float, bytes], TierChoices] = {}
        for scale in [game.pool_scale] if stated else [0, *np.geomspace(*_scale_range(game), _COARSE)]:
            self._add(scale)

    @property
    def scales(self) -> list[float]:
        """The pool scales that were tried so far."""
        return list(self._assignments)

    def choices(self, scale: float, accepted: Bools | None = None) -> TierChoices:
        """Where owners end at one of `scales`."""
        key = scale, b"" if accepted is None else accepted.tobytes()
        if key not in self._choices:
            self._choices[key] = choose_tiers(self._game.with_pool_scale(scale), self._assignments[scale], accepted)
        return self._choices[key]

    def sharpen(self) -> None:
        """Find to 1% each scale at which an owner changes tier, the widest gaps first."""
        found = self._assignments
        while len(found) < _MOST_SCALES:
            gaps = [
                (high / low, low)
                for low, high in pairwise(sorted(found))
                if low and high > 1.01 * low and (found[low].counts != found[high].counts).any()
            ]
            if not gaps:
                return
            ratio, low = max(gaps)
            self._add(low * np.sqrt(ratio))

    def look_near(self, scale: float) -> None:
        """Also try halfway to the neighbours of `scale`."""
        scales = sorted(self._assignments)
        place = scales.index(scale)
        for other in scales[max(0, place - 1) : place + 2]:
            self._add((scale + other) / 2)

    def _add(self, scale: float) -> None:
        scale = scale if self._stated else float(f"{scale:.4g}")
        if scale not in self._assignments:
            self._assignments[scale] = settled_counts(self._game.with_pool_scale(scale), self._start)


def _scale_range(game: Game) -> tuple[float, float]:
    """From a pool that moves nobody to one that makes all choose the least noise and covers what it costs them."""
    order = np.argsort(game.sigma)
    claims, costs = -np.diff(1 / game.sigma[order]), -np.diff(game.cost[order])
    rates = np.concatenate([costs[claims > 0] / claims[claims > 0], game.cost * game.sigma])
    rates = rates[rates > 0] if (rates > 0).any() else np.ones(1)
    scales = game.tier_claims * game.tier_loss
    return float(rates.min() * scales.min() / 8), float(rates.max() * scales.max() * 4)
