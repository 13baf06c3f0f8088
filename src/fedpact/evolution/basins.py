"""Which starts end where, and how far a start lies from one that ends elsewhere."""

from dataclasses import dataclass

import numpy as np

from fedpact.arrays import Floats
from fedpact.evolution.dynamics import ends
from fedpact.evolution.equilibria import Equilibrium
from fedpact.evolution.game import Game

_RAYS = 24


@dataclass(frozen=True, eq=False)
class Basins:
    """Of starts drawn uniformly from the simplex, `counts[i]` ended at `equilibria[i]`."""

    equilibria: list[Equilibrium]
    counts: list[int]


def basins(game: Game, rng: np.random.Generator, starts: int = 2000) -> Basins:
    """Estimate the size of each basin of attraction, by following uniformly random starts to their ends.

    Args:
        game: The tiers, their costs and the pool.
        rng: Draws the starts.
        starts: How many to follow.

    Returns:
        The equilibria, and how many starts end at each.

    Example:
        import numpy as np
        from fedpact.evolution import Game, basins

        game = Game(sigma=[0.2, 1], cost=[0.5, 0.02], clients=100, pool_scale=2000, loss_floor=30, noise_weight=1)
        print(basins(game, np.random.default_rng(0), starts=50))
    """
    found = ends(game, rng.dirichlet(np.ones(game.tiers), starts), tolerance=1e-6)
    return Basins(found.equilibria, np.bincount(found.which, minlength=len(found.equilibria)).tolist())


def nearest_tipping(game: Game, start: Floats, rng: np.random.Generator) -> Floats | None:
    """The nearest start found that ends elsewhere, among those that use the same tiers.

    Distance is the share of owners who would have to change tier. The search bisects rays from `start`. It is
    exact for two tiers; with more, a nearer tipping point may lie between the rays.
    """
    used = np.flatnonzero(start)
    game = game.restricted(used)
    here = start[used]
    eye = np.eye(len(used))
    # Moving everyone from one tier to another is the cheapest way to move far in one direction.
    transfers = (here + here[:, None, None] * (eye[None] - eye[:, None])).reshape(-1, len(used))
    probes = np.concatenate([eye, transfers[:400], rng.dirichlet(np.ones(len(used)), 300)])
    probes += 1e-9 * (here - probes)
    which = ends(game, np.concatenate([here[None], probes]), tolerance=1e-6).which
    own_end = which[0]
    far = probes[which[1:] != which[0]]
    if not len(far):
        return None
    far = far[np.argsort(np.abs(far - here).sum(axis=1))[:_RAYS]]
    near = np.tile(here, (len(far), 1))
    steps = np.linspace(0, 1, 9)[:, None, None]
    rays = np.arange(len(far))
    for _ in range(5):
        points = near + steps * (far - near)
        reached = ends(game, points[1:].reshape(-1, len(used)), tolerance=1e-6).which
        differs = reached.reshape(8, -1) != own_end
        differs[-1] = True
        first = differs.argmax(axis=0)
        near, far = points[first, rays], points[first + 1, rays]
    tipping = np.zeros_like(start)
    tipping[used] = far[np.abs(far - here).sum(axis=1).argmin()]
    return tipping
