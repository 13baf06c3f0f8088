"""A tier for each owner, from P1's game. Owners go from the most data to the least."""

from dataclasses import dataclass

import numpy as np

from fedpact.arrays import Bools, Floats, Ints
from fedpact.evolution import Assignment, Game
from fedpact.evolution.finite import switching_gains

_MOST_MOVES = 2000


@dataclass(frozen=True, eq=False)
class TierChoices:
    """Where whole owners end in a game."""

    chosen: Ints
    pool: float
    gains: Floats
    """Each owner's pool pay less its privacy cost."""
    regrets: Floats
    """The most that each could gain in another tier that it accepts."""
    stable: bool | None
    """Whether that is a pure equilibrium. None if none was found, but there may be one."""


def pool_pay(game: Game, counts: Ints) -> Floats:
    """What one owner in each tier gets, with so many owners in each."""
    return game.rate(counts / game.clients) / game.sigma


def choose_tiers(game: Game, assignment: Assignment, accepted: Bools | None) -> TierChoices:
    """The game treats owners alike, so the most data goes with the least noise.

    `accepted` has a row for each owner and a column for each tier. If that puts an owner in a tier that it refuses,
    it moves to its least noisy one, and then all reply to each other.
    """
    by_noise = np.argsort(game.sigma, kind="stable")
    chosen = np.repeat(by_noise, assignment.counts[by_noise])
    regrets, stable = assignment.regrets[chosen], assignment.exists
    if accepted is not None and (refused := ~accepted[np.arange(len(chosen)), chosen]).any():
        chosen[refused] = by_noise[accepted[refused][:, by_noise].argmax(axis=1)]
        chosen = _most_data_least_noise(game, _best_replies(game, chosen, accepted), accepted)
        regrets = _gains_within(game, chosen, accepted).max(axis=1)
        stable = None if regrets.any() else True
    counts = np.bincount(chosen, minlength=game.tiers)
    gains = (pool_pay(game, counts) - game.cost)[chosen]
    return TierChoices(chosen, float(game.pool(counts / game.clients)), gains, regrets, stable)


def _gains_within(game: Game, chosen: Ints, accepted: Bools) -> Floats:
    return switching_gains(game, np.bincount(chosen, minlength=game.tiers)[None])[0][chosen] * accepted


def _best_replies(game: Game, chosen: Ints, accepted: Bools) -> Ints:
    """Move the owner who gains most, until nobody does. If that never ends, take the state with the least regret."""
    best, least_regret = chosen.copy(), np.inf
    seen: set[int] = set()
    while len(seen) < _MOST_MOVES and hash(chosen.tobytes()) not in seen:
        seen.add(hash(chosen.tobytes()))
        gains = _gains_within(game, chosen, accepted)
        if gains.max() < least_regret:
            best, least_regret = chosen.copy(), gains.max()
        owner, tier = divmod(int(gains.argmax()), game.tiers)
        if gains[owner, tier] > 0:
            chosen[owner] = tier
    return best


def _most_data_least_noise(game: Game, chosen: Ints, accepted: Bools) -> Ints:
    """Owners who accept the same tiers can swap theirs, which changes nobody's regret."""
    _, kinds = np.unique(accepted, axis=0, return_inverse=True)
    for kind in range(kinds.max() + 1):
        tiers = chosen[kinds == kind]
        chosen[kinds == kind] = tiers[np.argsort(game.sigma[tiers], kind="stable")]
    return chosen
