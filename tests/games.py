"""P1's games, and reference methods that share no code with the product."""

import numpy as np
from scipy.integrate import solve_ivp

from fedpact.evolution import Game

FIG5_PRINTED = Game.large_population([0.1, 1.1], [0.008, 0.004], 0.02)
FIG5_CORRECTED = Game.large_population([0.1, 1.1], [0.02, (0.0002 * 695) ** 2 / (2 * 1.1**2)], 0.004)
FIG6 = Game.large_population([0.4, 1.1], [0.2, 0.01], 0.1)
FIG7 = Game.large_population([0.21, 0.22, 0.23, 0.24], [0.03551, 0.0256, 0.0164, 0.025], 0.01)
FIG7_START = [0.4, 0.1, 0.15, 0.35]
FIG8 = Game.large_population(
    0.05 + 0.001 * np.arange(8), [7e-8, 1e-5, 1e-5, 1e-5, 0.002, 0.0011, 0.003, 0.0031], 0.0009
)
FIG8_START = [0.18, 0.08, 0.11, 0.16, 0.105, 0.1, 0.19, 0.0705]


def three_tiers(pool_scale, clients=100):
    return Game([0.2, 0.5, 1.0], [0.5, 0.08, 0.02], clients, pool_scale, 30, 1, 5)


def random_game(seed, tiers):
    rng = np.random.default_rng(seed)
    sigma = rng.uniform(0.15, 1.5, tiers)
    cost = 0.02 / sigma**2 * rng.uniform(0.6, 1.4, tiers)
    return Game(sigma, cost, 100, np.exp(rng.uniform(5, 8.3)), rng.uniform(0, 40), 1, 5, rng.uniform(0.5, 2))


def payoffs(game, x):
    pool = game.pool_scale / (game.loss_floor + game.noise_weight * game.clients * np.sum(x * game.sigma**2))
    return pool / game.sigma / (game.clients * np.sum(x / game.sigma)) + game.base_reward - game.cost


def field(game, x):
    utility = payoffs(game, x)
    return game.speed * x * (utility - x @ utility / x.sum())


def full_system(game, start, times):
    return solve_ivp(
        lambda _, x: field(game, x),
        (0, times[-1]),
        start,
        t_eval=times,
        method="DOP853",
        rtol=1e-11,
        atol=1e-30,
    ).y.T
