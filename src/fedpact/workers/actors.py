"""Actors: they play whole episodes with weights that lag behind the learner's. They need NumPy alone."""

import multiprocessing
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from fedpact.arrays import Floats, Ints
from fedpact.workers.crew import Crew, Episodes
from fedpact.workers.policies import NetworkPolicy, Policy


@dataclass(frozen=True, eq=False)
class Rollout:
    """Arrays are (networks, steps, episodes). Rewards are in units of a worker's fair share of a step's pay."""

    observations: NDArray[np.float32]
    works: NDArray[np.bool_]
    logits: NDArray[np.float32]
    rewards: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class MarkovGame:
    """The game in which networks are trained. By default every worker has one, and all learn in self-play.

    With `deviators`, network k controls worker `deviators[k]` in episodes of its own, and all other workers follow
    the `frozen` policy. Each network then learns a best response to that policy.
    """

    crew: Crew
    frozen: Policy | None = None
    deviators: Ints | None = None

    def rollout(self, networks: NetworkPolicy, budgets: Floats, rng: np.random.Generator) -> Rollout:
        """Play one episode at each budget, sampling the learners' actions from `networks`."""
        crew = self.crew
        reward_scale = budgets / (crew.workers * crew.horizon)
        # An index into (workers, episodes) that selects what `networks` control.
        learners: tuple[Any, Any] = (slice(None), slice(None))
        if self.deviators is not None:
            own_episodes = np.arange(len(self.deviators) * len(budgets)).reshape(-1, len(budgets))
            learners = (self.deviators[:, None], own_episodes)
            budgets = np.tile(budgets, len(self.deviators))
        episodes = Episodes(crew, budgets)
        steps = []
        for _ in range(crew.horizon):
            observations = episodes.observe()
            logits = networks.logits(observations[learners])
            if isinstance(self.frozen, NetworkPolicy):
                chances = expit(self.frozen.logits(observations))
            else:
                chances = self.frozen(episodes) if self.frozen else np.empty(episodes.fatigue.shape)
            chances[learners] = expit(logits)
            works = rng.random(chances.shape) < chances
            rewards = episodes.step(works, rng.standard_normal(works.shape))
            scaled_rewards = (rewards[learners] / reward_scale).astype(np.float32)
            steps.append((observations[learners], works[learners], logits, scaled_rewards))
        return Rollout(*(np.stack(parts, axis=1) for parts in zip(*steps, strict=True)))


def act(game: MarkovGame, networks: NetworkPolicy, episodes: int, seed: np.random.SeedSequence) -> Rollout:
    """Episodes at budgets spread evenly over the logarithm of the crew's range."""
    rng = np.random.default_rng(seed)
    low, high = game.crew.budget_range
    quantiles = (np.arange(episodes) + rng.random()) / episodes
    return game.rollout(networks, low * (high / low) ** quantiles, rng)


def rollouts(jobs: Iterator[Callable[[], Rollout]], lag: int, actors: int) -> Generator[Rollout]:
    """Results of `jobs`, each of which was made `lag` results earlier, and so with older weights.

    With actors, the jobs run in other processes while the learner works, and the first to finish is taken.
    Without, they run here in order, which is repeatable. So they do in a Dask worker, which may start no process.
    """
    if not actors or multiprocessing.current_process().daemon:
        waiting = deque(islice(jobs, lag))
        while True:
            waiting.append(next(jobs))
            yield waiting.popleft()()

    from joblib.externals.loky import ProcessPoolExecutor  # needs no main guard in the user's script

    pool = ProcessPoolExecutor(actors, env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"})
    try:
        running: list[Any] = [pool.submit(job) for job in islice(jobs, max(lag, actors))]
        while True:
            running.append(pool.submit(next(jobs)))
            wait(running, return_when=FIRST_COMPLETED)
            first_done = [future.done() for future in running].index(True)
            yield running.pop(first_done).result()
    finally:
        pool.shutdown()
