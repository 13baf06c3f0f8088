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
    """Let a crew work at each of some budgets.

    Args:
        crew: One owner's workers.
        policy: How they choose whether to work.
        budgets: What the owner offers its workers in an episode.
        episodes: How many to play at each budget.
        seed: Every budget gets the same draws from it: common random numbers.

    Returns:
        What each worker collected and earned, at each budget and in each episode.

    Example:
        from fedpact.workers import Crew, collect, threshold_policy

        print(collect(Crew(workers=5), threshold_policy, [1.0, 3.0], episodes=20, seed=0).samples)
    """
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
    """Find the worker budget that brings a number of samples: P2's OBSA.

    It bisects. Supply has small dips, but a bisection only needs one end below the target and one above.

    Args:
        crew: One owner's workers.
        policy: How they choose whether to work.
        target: The mean number of samples wanted.
        seed: Every budget that is tried gets the same draws from it.
        episodes: How many to play at each budget.
        tolerance: How far from `target` the mean may be, as a fraction of it.
        most_steps: After this many bisections, the nearest budget so far is the answer.

    Returns:
        The budget, what it brings, and why the search ended.

    Example:
        from fedpact.workers import Crew, obsa, threshold_policy

        found = obsa(Crew(workers=5), threshold_policy, target=60, episodes=20)
        print(found.budget, found.status)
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
