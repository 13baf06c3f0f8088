"""P2's multi-agent decision process, for many episodes at once. Arrays are (workers, episodes)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from fedpact.arrays import Bools, Floats, vector


@dataclass(frozen=True)
class Crew:
    """One owner's workers. The fields are the keys of a scenario's `[workers]` section."""

    workers: int
    horizon: int = 30
    yield_mean: float = 1.0
    yield_spread: float = 0.2
    fatigue: float = 0.1
    fatigue_spread: float = 0.2
    fatigue_steepness: float = 10.0
    fatigue_midpoint: float = 0.5
    base_pay: float = 0.002
    rest_reward: float = 0.0
    lowest_budget: float = 0.01
    highest_budget: float = 2.0

    def __post_init__(self) -> None:
        sizes = [self.workers, self.horizon, self.yield_mean, self.fatigue, self.lowest_budget]
        vector("workers, horizon, yield_mean, fatigue and lowest_budget", sizes, above=0)

    @property
    def budget_unit(self) -> float:
        """What it would cost to pay every worker its full fatigue at every step."""
        return self.workers * self.horizon * self.fatigue

    @property
    def budget_range(self) -> tuple[float, float]:
        """The least and the greatest worker budget that policies are trained on, in money."""
        return self.lowest_budget * self.budget_unit, self.highest_budget * self.budget_unit

    @property
    def observation_size(self) -> int:
        """The features that a worker observes: every worker's fatigue, and seven more."""
        return self.workers + 7


class Episodes:
    """The state of one episode for each of `budgets`. Randomness enters only through the arguments of `step`."""

    def __init__(self, crew: Crew, budgets: ArrayLike) -> None:
        self.crew = crew
        self.budget = vector("budget", budgets, least=0)
        self.left = self.budget.copy()
        self.time = 0
        self.collected = np.zeros((crew.workers, len(self.budget)))
        self.earned = np.zeros_like(self.collected)
        spread = crew.fatigue_spread * (crew.workers > 1)
        self._max_fatigue = crew.fatigue * np.linspace(1 - spread, 1 + spread, crew.workers)[:, None]
        self.fatigue = self._fatigue()

    def _fatigue(self) -> Floats:
        crew = self.crew
        load = self.collected / (crew.yield_mean * crew.horizon)
        return self._max_fatigue * expit(crew.fatigue_steepness * (load - crew.fatigue_midpoint) - 0.5)

    @property
    def release(self) -> Floats:
        """What this step shares among those who work."""
        return self.left / max(1, self.crew.horizon - self.time)

    @property
    def unspent(self) -> Floats:
        """The fraction of the budget that is left."""
        return np.divide(self.left, self.budget, out=np.zeros_like(self.left), where=self.budget > 0)

    def base_pay(self, working: ArrayLike) -> Floats:
        """The base pay for each of `working` workers, cut so that the budget is never overspent."""
        return np.minimum(self.crew.base_pay * (1 - self.unspent), (self.left - self.release) / np.maximum(working, 1))

    def step(self, works: Bools, luck: Floats) -> Floats:
        """Advance every episode, and return the rewards. `luck` is standard normal."""
        crew = self.crew
        yields = np.maximum(crew.yield_mean * (1 + crew.yield_spread * luck), 0) * works
        total = yields.sum(axis=0)
        rate = np.divide(self.release, total, out=np.zeros_like(total), where=total > 0)
        pay = yields * rate + works * self.base_pay(works.sum(axis=0))
        rewards = np.where(works, pay - self.fatigue, crew.rest_reward)
        self.left = np.maximum(self.left - pay.sum(axis=0), 0)
        self.collected += yields
        self.earned += pay
        self.time += 1
        self.fatigue = self._fatigue()
        return rewards

    def observe(self) -> NDArray[np.float32]:
        """What each worker sees, as (workers, episodes, features), all of order one.

        The state is P2's (every fatigue, the unspent fraction) with the budget's size and the step. The other
        features follow from those. Money is in logs, because a worker compares pay and fatigue by ratio.
        """
        crew = self.crew

        def scaled(money: Floats) -> NDArray[np.float32]:
            return np.log((money / crew.fatigue).astype(np.float32) + np.float32(1e-4)) / 2 + 1

        fatigue = scaled(self.fatigue)
        pay = scaled(self.release / crew.workers)
        observations = np.empty((*fatigue.shape, crew.observation_size), dtype=np.float32)
        shared = np.column_stack(
            [
                2 * self.unspent - 1,
                scaled(self.budget / (crew.workers * crew.horizon)),
                np.full(len(pay), 2 * self.time / crew.horizon - 1),
                pay,
                fatigue.T / np.sqrt(crew.workers),
            ]
        )
        observations[..., 3:] = shared.astype(np.float32)
        observations[..., 0] = fatigue
        observations[..., 1] = 2 * (pay - fatigue)
        observations[..., 2] = 4 * (fatigue - fatigue.mean(axis=0))
        return observations
