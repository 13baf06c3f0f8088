"""What each size of pool does to a given number of owners."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fedpact import evolution
from fedpact.basics import Floats, Ints
from fedpact.evolution import Game
from fedpact.evolution.dynamics import end_shares

_COARSE = 12
_MOST_PLAYS = 70


@dataclass(frozen=True, eq=False)
class Play:
    """The game at one pool_scale. Owners go from the most data to the least."""

    pool_scale: float
    pool: float
    chosen: Ints
    gains: Floats
    """Each owner's pool pay less its privacy cost."""


def play(game: Game, start: list[float]) -> Play:
    counts = evolution.assign(game, end_shares(game, start)).counts
    order, shares = np.argsort(game.sigma, kind="stable"), counts / game.clients
    chosen = np.repeat(order, counts[order])
    return Play(game.pool_scale, float(game.pool(shares)), chosen, (game.rate(shares) / game.sigma - game.cost)[chosen])


class PoolGrid:
    """Plays of one game, at more pool scales as they are asked for."""

    def __init__(self, game: Game, start: list[float], stated: bool) -> None:
        self._game, self._start, self._stated = game, start, stated
        self.plays: dict[float, Play] = {}
        for scale in [game.pool_scale] if stated else [0, *np.geomspace(*_scale_range(game), _COARSE)]:
            self._add(scale)

    def _add(self, scale: float) -> None:
        scale = scale if self._stated else float(f"{scale:.4g}")
        if scale not in self.plays:
            self.plays[scale] = play(self._game.with_pool_scale(scale), self._start)

    def sharpen(self) -> None:
        """Find to 1% each scale at which an owner changes tier, the widest gaps first."""
        while len(self.plays) < _MOST_PLAYS:
            gaps = [
                (high / low, low)
                for low, high in pairwise(sorted(self.plays))
                if low and high > 1.01 * low and (self.plays[low].chosen != self.plays[high].chosen).any()
            ]
            if not gaps:
                return
            ratio, low = max(gaps)
            self._add(low * np.sqrt(ratio))

    def look_near(self, scale: float) -> None:
        scales = sorted(self.plays)
        place = scales.index(scale)
        for other in scales[max(0, place - 1) : place + 2]:
            self._add((scale + other) / 2)


def _scale_range(game: Game) -> tuple[float, float]:
    """From a pool that moves nobody to one that makes all choose the least noise and covers what it costs them."""
    order = np.argsort(game.sigma)
    claims, costs = -np.diff(1 / game.sigma[order]), -np.diff(game.cost[order])
    rates = np.concatenate([costs[claims > 0] / claims[claims > 0], game.cost * game.sigma])
    rates = rates[rates > 0] if (rates > 0).any() else np.ones(1)
    scales = game.tier_claims * game.tier_loss
    return float(rates.min() * scales.min() / 8), float(rates.max() * scales.max() * 4)
