"""Many courses against a loop over SciPy's odeint, and equilibria as the tiers grow tenfold."""

import numpy as np
from scipy.integrate import odeint
from timing import best_time

import fedpact
from fedpact.evolution import Game, course, equilibria
from fedpact.papers.mechanism.game import played_game

STARTS = 10_000


def full_system(game):
    claim, power = 1 / game.sigma, game.noise_weight * game.clients * game.sigma**2

    def field(x, _):
        utility = game.pool_scale / ((game.loss_floor + x @ power) * game.clients * (x @ claim)) * claim - game.cost
        return x * (utility - x @ utility / x.sum())

    return field


def courses(name, game, end):
    starts, field = np.random.default_rng(0).dirichlet(np.ones(8), STARTS), full_system(game)
    ours, shares = best_time(lambda: course(game, starts, [end], tolerance=1e-7)[0])
    # At looser tolerances the loop itself is more than 1e-6 off.
    theirs, expected = best_time(lambda: [odeint(field, x, [0, end], rtol=1e-8, atol=1e-10)[1] for x in starts], 1)
    gap = np.abs(shares - expected).max()
    print(f"{name}, to t = {end}: {ours:.3f} s against {theirs:.1f} s, {theirs / ours:.0f}x; largest gap {gap:.1e}")


def scaling():
    seconds = []
    for tiers in (10_000, 100_000):
        rng = np.random.default_rng(0)
        sigma = rng.uniform(0.1, 2, tiers)
        game = Game(sigma, 0.02 / sigma**2 * rng.uniform(1, 1.1, tiers), 100, 2000, 30, 1)
        seconds.append(best_time(lambda game=game: equilibria(game), 10)[0])
    print(f"equilibria: {seconds[0] * 1e3:.1f} ms and {seconds[1] * 1e3:.1f} ms, {seconds[1] / seconds[0]:.1f}x")


if __name__ == "__main__":
    courses("P1's Fig. 8", played_game(fedpact.plan("examples/p1-fig8.toml").privacy), 2000)
    sigma = np.linspace(0.2, 1, 8)
    courses("a game that ends on a mix", Game(sigma, 0.02 / sigma**2, 100, 2000, 30, 1), 200)
    scaling()
