"""A finite population that copies better-paid owners. Its mean motion is the replicator dynamics."""

import numpy as np

from fedpact.arrays import Floats, Ints, apportion, vector
from fedpact.errors import ConvergenceError
from fedpact.evolution.dynamics import ends
from fedpact.evolution.game import Game

_STEP = 0.05  # about the greatest chance that an owner changes tier in one step
_MOST_STEPS = 20_000


def imitate(
    game: Game, start: Floats, time: float, rng: np.random.Generator, runs: int = 400, exploration: float = 0.0
) -> Ints:
    """Simulate populations of whole owners who copy each other.

    An owner meets others at random, and copies one who earns more at the rate speed·(the difference). Time passes in
    short steps, with rates taken at their middle.

    Args:
        game: The tiers, their costs and the pool.
        start: The share of owners in each tier at first.
        time: How long to follow them.
        rng: Draws who meets whom.
        runs: How many populations to follow.
        exploration: The rate at which an owner tries a random tier.

    Returns:
        The number of owners in each tier at the end, as (runs, tiers).

    Example:
        import numpy as np
        from fedpact.evolution import Game, imitate

        game = Game(sigma=[0.2, 1], cost=[0.5, 0.02], clients=100, pool_scale=2000, loss_floor=30, noise_weight=1)
        print(imitate(game, game.shares(), time=5, rng=np.random.default_rng(0), runs=3))
    """
    vector("time and exploration", [time, exploration], least=0)
    counts = np.tile(apportion(game.clients, start), (runs, 1))
    left = np.full(runs, float(time))
    diagonal = np.arange(game.tiers)

    def rates(shares: Floats) -> Floats:
        """[run, i, j]: how fast one owner in tier i moves to tier j."""
        utility = game.rate(shares)[:, None] / game.sigma - game.cost
        gains = np.maximum(utility[:, None, :] - utility[:, :, None], 0)
        moving = game.speed * gains * shares[:, None, :] + exploration / game.tiers
        moving[:, diagonal, diagonal] = 0
        return moving

    for _ in range(_MOST_STEPS):
        active = np.flatnonzero(left > 0)
        if not len(active):
            return counts
        shares = counts[active] / game.clients
        flows = rates(shares) * shares[..., None]
        change = flows.sum(axis=1) - flows.sum(axis=2)
        turnover = (flows.sum(axis=1) + flows.sum(axis=2)) / np.maximum(shares, 1 / game.clients)
        fastest_rate = turnover.max(axis=1) + _STEP * 2 * np.abs(game.self_correction(shares))
        step = np.minimum(left[active], _STEP / np.maximum(fastest_rate, 1e-300))
        middle = shares + change * step[:, None] / 2
        per_owner = np.divide(middle, shares, out=np.zeros_like(shares), where=shares > 0)
        chances = rates(middle) * (per_owner * step[:, None])[..., None]
        chances /= np.maximum(chances.sum(axis=2, keepdims=True) * (1 + 1e-9), 1)
        chances[:, diagonal, diagonal] = 1 - chances.sum(axis=2)
        counts[active] = rng.multinomial(counts[active], chances).sum(axis=1)
        left[active] -= step
    raise ConvergenceError("The population changes too fast to follow for so long. Use a shorter time.")


def destinations(game: Game, counts: Ints) -> list[tuple[Floats, int]]:
    """Where the populations are heading, with how many of them. A tier that died out does not come back."""
    tally: dict[bytes, tuple[Floats, int]] = {}
    surviving = counts > 0
    for tiers in np.unique(surviving, axis=0):
        rows = counts[(surviving == tiers).all(axis=1)][:, tiers]
        found = ends(game.restricted(np.flatnonzero(tiers)), rows / game.clients, tolerance=1e-6)
        for index, count in zip(*np.unique(found.which, return_counts=True), strict=True):
            shares = np.zeros(game.tiers)
            shares[tiers] = found.equilibria[index].shares
            key = shares.round(9).tobytes()
            _, earlier = tally.get(key, (shares, 0))
            tally[key] = (shares, earlier + int(count))
    return sorted(tally.values(), key=lambda entry: -entry[1])
