"""What a budget buys from a crew, and OBSA, the search for the budget that buys a target."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fedpact.arrays import Floats, vector
from fedpact.workers.crew import Crew, Episodes
from fedpact.workers.policies import Policy

_VALUES_AT_ONCE = 400_000  # observations in one step


@dataclass(frozen=True, eq=False)
class Harvest:
    """Totals of whole episodes, as (workers, budgets, episodes)."""

    collected: Floats
    earned: Floats
    rewards: Floats

    @property
    def samples(self) -> Floats:
        """For each budget, the mean over episodes of what all workers collect."""
        return self.collected.sum(axis=0).mean(axis=1)

    @property
    def error(self) -> Floats:
        """The standard error of `samples`."""
        return self.collected.sum(axis=0).std(axis=1) / np.sqrt(self.collected.shape[2])

    @property
    def spent(self) -> Floats:
        """For each budget, the mean over episodes of what all workers are paid."""
        return self.earned.sum(axis=0).mean(axis=1)


def collect(crew: Crew, policy: Policy, budgets: ArrayLike, episodes: int, seed: int | tuple[int, ...]) -> Harvest:
    """Play `episodes` at each budget. One seed gives every budget the same draws: common random numbers."""
    offers = vector("budget", budgets, least=0)
    totals = []
    size = max(1, _VALUES_AT_ONCE // (crew.workers * crew.observation_size * episodes))
    for part in np.split(offers, range(size, len(offers), size)):
        rng = np.random.default_rng(seed)
        shape = (crew.workers, episodes)
        state = Episodes(crew, np.repeat(part, episodes))
        rewards = np.zeros_like(state.earned)
        for _ in range(crew.horizon):
            works = np.tile(rng.random(shape), len(part)) < policy(state)
            rewards += state.step(works, np.tile(rng.standard_normal(shape), len(part)))
        totals.append(np.stack([state.collected, state.earned, rewards]).reshape(3, crew.workers, -1, episodes))
    return Harvest(*np.concatenate(totals, axis=2))


@dataclass(frozen=True)
class BudgetSearch:
    """OBSA's nearest try. "free" means that the workers bring the target unpaid."""

    budget: float
    samples: float
    spent: float
    steps: int
    status: Literal["reached", "free", "beyond capacity", "step limit"]


def obsa(
    crew: Crew,
    policy: Policy,
    target: float,
    seed: int | tuple[int, ...] = 0,
    episodes: int = 300,
    tolerance: float = 0.002,
    most_steps: int = 30,
) -> BudgetSearch:
    """Bisect on the budget until the mean of the samples is within `tolerance` of `target`, relatively.

    Supply has small dips, but a bisection only needs one end below the target and one above.
    """

    def attempt(budget: float, steps: int) -> BudgetSearch:
        harvest = collect(crew, policy, [budget], episodes, seed)
        samples = float(harvest.samples[0])
        status = "reached" if abs(samples - target) <= tolerance * target else "step limit"
        return BudgetSearch(budget, samples, float(harvest.spent[0]), steps, status)  # type: ignore[arg-type]

    vector("target", [target], least=0)
    high = crew.budget_range[1]
    least, most = attempt(0.0, 0), attempt(high, 0)
    if least.samples >= target:
        return replace(least, status="free")
    if most.samples < target * (1 - tolerance):
        return replace(most, status="beyond capacity")
    low = crew.budget_range[0] * 1e-6
    tries = [least, most]
    for step in range(1, most_steps + 1):
        tries.append(attempt(float(np.sqrt(low * high)), step))  # budgets span orders of magnitude
        if tries[-1].status == "reached":
            return tries[-1]
        low, high = (tries[-1].budget, high) if tries[-1].samples < target else (low, tries[-1].budget)
    return replace(min(tries, key=lambda tried: abs(tried.samples - target)), steps=most_steps)
