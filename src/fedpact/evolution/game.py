"""The privacy game: owners choose noise levels and share a pool that shrinks with the total noise."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from fedpact.arrays import Floats, vector
from fedpact.errors import InputError


@dataclass(frozen=True, eq=False)
class Game:
    """P1's game among `clients` owners. With x_n the share of owners in tier n:

        loss     L = loss_floor + noise_weight·clients·Σ x_n·σ_n²
        pool     Q = pool_scale / L
        rate     K = Q / (clients·Σ x_n/σ_n)
        utility  U_n = K/σ_n + base_reward − cost_n

    Shares follow ẋ_n = speed·x_n·(U_n − Σ x_j·U_j). Methods take shares with tiers on the last axis.
    """

    sigma: Floats
    cost: Floats
    clients: int
    pool_scale: float
    loss_floor: float
    noise_weight: float
    base_reward: float = 0.0
    speed: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "sigma", vector("sigma", self.sigma, above=0))
        object.__setattr__(self, "cost", vector("cost", self.cost))
        vector("clients and speed", [self.clients, self.speed], above=0)
        constants = [self.pool_scale, self.loss_floor, self.noise_weight]
        vector("pool_scale, loss_floor and noise_weight", constants, least=0)
        if len(self.sigma) != len(self.cost):
            raise InputError("sigma and cost need one entry for each tier.")
        if not self.loss_floor + self.noise_weight:
            raise InputError("The loss would be zero. Set loss_floor or noise_weight above 0.")

    @classmethod
    def large_population(cls, sigma: ArrayLike, cost: ArrayLike, a: float, clients: int = 80_000) -> "Game":
        """P1's form with the one parameter a = pool_scale/(noise_weight·clients²) and no loss floor."""
        return cls(np.asarray(sigma), np.asarray(cost), clients, a * clients**2, 0.0, 1.0)

    @property
    def tiers(self) -> int:
        """N, the number of strategies."""
        return len(self.sigma)

    @property
    def tier_loss(self) -> Floats:
        """The loss if every owner chose the tier. A mix has the mean of these."""
        return self.loss_floor + self.noise_weight * self.clients * self.sigma**2

    @property
    def tier_claims(self) -> Floats:
        """The total claim on the pool if every owner chose the tier. A mix has the mean of these."""
        return self.clients / self.sigma

    def with_pool_scale(self, pool_scale: float) -> "Game":
        """A copy that differs only in `pool_scale`."""
        return replace(self, pool_scale=pool_scale)

    def restricted(self, tiers: ArrayLike) -> "Game":
        """The game in which owners can choose only the tiers with these indices."""
        index = np.asarray(tiers)
        return replace(self, sigma=self.sigma[index], cost=self.cost[index])

    def loss(self, shares: ArrayLike) -> Floats:
        """L, the bound on the model's loss at these shares."""
        return np.asarray(shares) @ self.tier_loss

    def pool(self, shares: ArrayLike) -> Floats:
        """Q = pool_scale / L, the money that all owners share."""
        return self.pool_scale / self.loss(shares)

    def rate(self, shares: ArrayLike) -> Floats:
        """K, the pool pay for each unit of 1/σ. Owners affect each other through it alone."""
        return self.pool(shares) / (np.asarray(shares) @ self.tier_claims)

    def utilities(self, shares: ArrayLike) -> Floats:
        """Each tier's utility: P1's Algorithm 1."""
        return np.asarray(self.rate(shares))[..., None] / self.sigma + self.base_reward - self.cost

    def self_correction(self, shares: Floats) -> Floats:
        """How fast a mix undoes a small change to itself through K. It is negative where the change grows."""
        claims = self.tier_claims
        mean = np.asarray(shares @ self.tier_claims)[..., None]
        rate_sensitivity = self.tier_loss / np.asarray(self.loss(shares))[..., None] + claims / mean - 2
        return (
            self.speed * self.rate(shares) * (shares * (claims - mean) * rate_sensitivity).sum(axis=-1) / self.clients
        )

    def shares(self, weights: ArrayLike | None = None) -> Floats:
        """`weights` scaled to sum to 1, or equal shares."""
        shares = np.ones(self.tiers) if weights is None else vector("share", weights, least=0)
        if len(shares) != self.tiers or not shares.sum():
            raise InputError(f"A start needs {self.tiers} shares, one for each tier, and not all zero.")
        return shares / shares.sum()


def convergence_bound(
    *,
    initial_gap: float,
    constant: float,
    learning_rate: float,
    global_updates: float,
    global_iterations: float,
    lipschitz: float,
    local_variance: float,
    global_variance: float,
    dimension: float,
    tiers: int,
) -> tuple[float, float]:
    """A game's loss from the constants of P1's Eq. 3.

    Args:
        initial_gap: Θ, by how much the first model's loss exceeds the least.
        constant: c, the bound's constant.
        learning_rate: η.
        global_updates: T, the number of global updates.
        global_iterations: G, the number of global iterations.
        lipschitz: l, the Lipschitz constant of the gradients.
        local_variance: σ_L², the bound on the variance of an owner's gradient.
        global_variance: σ_G², the bound on the variance between owners' gradients.
        dimension: d, the number of the model's parameters.
        tiers: N, the number of tiers.

    Returns:
        The `loss_floor` and the `noise_weight` of a `Game`.

    Example:
        from fedpact.evolution import convergence_bound

        loss_floor, noise_weight = convergence_bound(
            initial_gap=2, constant=0.5, learning_rate=0.1, global_updates=50, global_iterations=5,
            lipschitz=1, local_variance=1, global_variance=0.1, dimension=10, tiers=3,
        )
    """
    eta = learning_rate
    iterations = global_iterations
    drift = 5 * eta**2 * lipschitz**2 * (local_variance * iterations + 6 * global_variance * iterations**2)
    floor = (initial_gap / (eta * global_updates * iterations) + drift) / constant
    return floor, dimension**2 / (constant * (eta * tiers * iterations) ** 2)
