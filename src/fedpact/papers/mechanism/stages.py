"""A tender as the papers' two stages: P2's market on arrays, and P1's game."""

from functools import cached_property

import numpy as np

from fedpact import market
from fedpact.arrays import Bools, Ints
from fedpact.evolution import Game
from fedpact.market import Costs, Publisher
from fedpact.mechanisms.tender import PoolSettings, Tender


class Stages:
    """Owners go by their place in `tender.bids`. With no bids, `population` gives the samples and owners in all."""

    def __init__(self, tender: Tender, population: tuple[float | None, int] = (None, 2)) -> None:
        self.tender, self._population = tender, population

    @cached_property
    def publisher(self) -> Publisher:
        """The publisher of P2's market, who values data by the curve without noise."""
        objective = self.tender.objective
        return Publisher(objective.value, self.tender.model.gain_curve, objective.max_budget)

    @cached_property
    def costs(self) -> Costs:
        """The bids' costs of data."""
        bids = self.tender.bids
        return Costs(
            [bid.unit_cost for bid in bids],
            [bid.capacity for bid in bids],
            [bid.fixed_cost for bid in bids],
            {place: bid.cost_curve for place, bid in enumerate(bids) if bid.cost_curve},
        )

    def accepted(self, owners: Ints) -> Bools | None:
        """For each of `owners` and each tier, whether it accepts that. None if no bid refuses any."""
        return None if self._accepted is None else self._accepted[owners]

    @cached_property
    def _accepted(self) -> Bools | None:
        bids, tiers = self.tender.bids, self.tender.tiers
        if all(len(bid.tier_costs) >= len(tiers) for bid in bids):
            return None
        return np.array([[tier.name in bid.tier_costs for tier in tiers] for bid in bids])

    @cached_property
    def loss_constants(self) -> tuple[float, float]:
        """P1's B and C, measured at the size that the market would have with no privacy to pay for."""
        tender, (samples, owners) = self.tender, self._population
        if tender.bids and (outcome := market.solve(self.publisher, self.costs)).budget:
            samples, owners = min(outcome.total, tender.most_samples), int(np.count_nonzero(outcome.samples))
        if samples is None:
            samples = tender.model.calibration.most_samples if tender.model.calibration else 0.0
        return tender.model.loss_constants(samples, owners)

    def game(self, pool: PoolSettings, clients: int, chosen_scale: float | None = None) -> Game:
        """The game among `clients` owners. A scale that `pool` states comes before the chosen one."""
        floor = self.loss_constants[0] if pool.loss_floor is None else pool.loss_floor
        weight = self.loss_constants[1] if pool.noise_weight is None else pool.noise_weight
        scale = chosen_scale if pool.pool_scale is None else pool.pool_scale
        if pool.a is not None:
            scale = pool.a * weight * clients**2
        sigma, cost = np.array([(tier.sigma, tier.cost) for tier in self.tender.tiers]).T
        return Game(sigma, cost, clients, scale or 0.0, floor, weight, pool.base_reward or 0.0, pool.speed)
