"""The game among a whole number of owners, where each one's choice moves the pool."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from fedpact.arrays import Floats, Ints, apportion
from fedpact.evolution.game import Game

_MOVES = 10_000
_SEARCH_CELLS = 4_000_000  # assignments × tiers² that the exhaustive search may hold


@dataclass(frozen=True, eq=False)
class Assignment:
    """How many owners take each tier, and what one of them could gain by moving alone.

    `exists` tells whether the game has a pure equilibrium, and is None if it is too large to search.
    Unless it is true, the counts are the ones found with the least regret.
    """

    counts: Ints
    regrets: Floats
    exists: bool | None


def assign(game: Game, shares: Floats) -> Assignment:
    """Round shares to whole owners, then let owners move to better tiers until none wants to.

    Args:
        game: The tiers, their costs and the pool.
        shares: The share of owners in each tier to start from.

    Returns:
        The number of owners in each tier, and what any could still gain by moving.

    Example:
        from fedpact.evolution import Game, assign

        game = Game(sigma=[0.2, 1], cost=[0.5, 0.02], clients=100, pool_scale=2000, loss_floor=30, noise_weight=1)
        print(assign(game, game.shares([1, 3])).counts)
    """
    start = np.array(apportion(game.clients, shares))
    counts = start
    visited: dict[bytes, Ints] = {}
    while len(visited) < _MOVES and counts.tobytes() not in visited:
        visited[counts.tobytes()] = counts
        gains = switching_gains(game, counts[None])[0]
        if gains.max() <= 0:
            return Assignment(counts, np.zeros(game.tiers), True)
        source, target = divmod(int(gains.argmax()), game.tiers)
        counts = _move(game, counts, source, target)

    searchable = math.comb(game.clients + game.tiers - 1, game.tiers - 1) * game.tiers**2 <= _SEARCH_CELLS
    options = _all_counts(game) if searchable else np.array(list(visited.values()))
    regrets = switching_gains(game, options).max(axis=2)
    distances = np.abs(options - start).sum(axis=1)
    best = np.lexsort((distances, regrets.max(axis=1)))[0]  # the least regret, and then the nearest
    return Assignment(options[best], regrets[best], bool(regrets[best].max() <= 0) if searchable else None)


def switching_gains(game: Game, counts: Ints) -> Floats:
    """[row, i, j]: what an owner in tier i gains by moving to j. Zero for an empty tier or a mere tie."""
    claim = 1 / game.sigma
    power = game.sigma**2
    others = np.maximum(counts[:, None, :] - np.eye(game.tiers), 0)
    loss = game.loss_floor + game.noise_weight * ((others @ power)[..., None] + power)
    pay = game.pool_scale / loss * claim / ((others @ claim)[..., None] + claim)
    staying = np.einsum("rii->ri", pay)[..., None]
    saving = game.cost[:, None] - game.cost
    gains = pay - staying + saving
    return np.where((counts[..., None] > 0) & (gains > 1e-12 * (pay + staying + np.abs(saving))), gains, 0.0)


def _move(game: Game, counts: Ints, source: int, target: int) -> Ints:
    """Move owners in doubling numbers while the last of them still gains, so that huge games finish."""
    step = np.zeros_like(counts)
    step[source], step[target] = -1, 1
    size = 1
    while (
        2 * size <= counts[source] and switching_gains(game, (counts + (2 * size - 1) * step)[None])[0, source, target]
    ):
        size *= 2
    return counts + size * step


def _all_counts(game: Game) -> Ints:
    slots = game.clients + game.tiers - 1
    bars = np.array(list(itertools.combinations(range(slots), game.tiers - 1)))
    return np.diff(bars, prepend=-1, append=slots) - 1
