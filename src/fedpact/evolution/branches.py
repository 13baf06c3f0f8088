"""The equilibria as pool_scale varies."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fedpact.arrays import Floats
from fedpact.evolution.game import Game
from fedpact.evolution.hull import lower_hull

Change = Literal["becomes stable", "stops being stable", "fold"]


@dataclass(frozen=True, eq=False)
class Threshold:
    """What happens to the state `shares` as pool_scale rises through this value."""

    pool_scale: float
    change: Change
    shares: Floats


@dataclass(frozen=True, eq=False)
class Branch:
    """A piece of the bifurcation diagram: `shares[i]` is an equilibrium at `pool_scales[i]`."""

    pool_scales: Floats
    shares: Floats
    stable: bool


def thresholds(game: Game) -> list[Threshold]:
    """The pool scales at which pure states gain or lose stability, and past which a stable mix is gone.

    Args:
        game: The tiers and their costs. Its own pool scale does not matter.

    Returns:
        The thresholds, from the least pool scale up.

    Example:
        from fedpact.evolution import Game, thresholds

        game = Game(sigma=[0.2, 1], cost=[0.5, 0.02], clients=100, pool_scale=2000, loss_floor=30, noise_weight=1)
        print([(found.pool_scale, found.change) for found in thresholds(game)])
    """
    found = []
    for slope, noisy, quiet, fold in _edges(game):
        states: list[tuple[Change, Floats]] = [("stops being stable", noisy), ("becomes stable", quiet)]
        if 0 < fold < 1:
            states.append(("fold", noisy + fold * (quiet - noisy)))
        found += [Threshold(float(_scale(game, slope, shares)), change, shares) for change, shares in states]
    return sorted(found, key=lambda threshold: threshold.pool_scale)


def branches(game: Game, largest: float) -> list[Branch]:
    """The curve of equilibria, in pieces that are stable or not. The last piece ends at `largest`."""
    pieces = []
    low = 0.0
    edges = _edges(game)
    for slope, noisy, quiet, fold in edges:
        pieces.append(Branch(np.array([low, _scale(game, slope, noisy)]), np.array([noisy, noisy]), True))
        turn = float(np.clip(fold, 0, 1))
        for first, last, stable in ((0.0, turn, True), (turn, 1.0, False)):
            if first < last:
                shares = noisy + np.linspace(first, last, 60)[:, None] * (quiet - noisy)
                pieces.append(Branch(_scale(game, slope, shares), shares, stable))
        low = float(_scale(game, slope, quiet))
    quietest = _pure(game, lower_hull(game).points[-1])
    return [*pieces, Branch(np.array([low, largest]), np.array([quietest, quietest]), True)]


def _scale(game: Game, slope: float, shares: Floats) -> Floats:
    """The pool_scale at which K equals `slope`."""
    return slope * game.loss(shares) * (shares @ game.tier_claims)


def _pure(game: Game, tier: int) -> Floats:
    return (np.arange(game.tiers) == tier).astype(float)


def _edges(game: Game) -> list[tuple[float, Floats, Floats, float]]:
    """Each rising hull edge: its slope, its ends, and the quiet share at which loss·claims peaks."""
    hull = lower_hull(game)
    loss = game.tier_loss
    claims = game.tier_claims
    tiers = hull.points[hull.corners]
    edges = []
    for slope, slack, noisy, quiet in zip(hull.slopes, hull.slack, tiers, tiers[1:], strict=False):
        if slope > slack:
            fall = loss[noisy] - loss[quiet]
            fold = (loss[noisy] / fall - claims[noisy] / (claims[quiet] - claims[noisy])) / 2 if fall else np.inf
            edges.append((float(slope), _pure(game, noisy), _pure(game, quiet), float(fold)))
    return edges
