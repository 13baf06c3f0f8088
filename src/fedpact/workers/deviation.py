"""Judge a policy by what one worker gains from leaving it.

Total reward would mislead: workers who rest at random earn more than in equilibrium, as they stop competing.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from fedpact.arrays import Floats, Ints
from fedpact.workers.actors import MarkovGame
from fedpact.workers.crew import Crew, Episodes
from fedpact.workers.learning import train
from fedpact.workers.policies import NetworkPolicy, Policy
from fedpact.workers.settings import Learning
from fedpact.workers.supply import collect

_BEST_RESPONSE = Learning(updates=400)


@dataclass(frozen=True, eq=False)
class Deviation:
    """`gains[w, b]` is worker `workers[w]`'s gain at `budgets[b]`, as a share of its gross pay."""

    workers: Ints
    budgets: Floats
    gains: Floats
    errors: Floats


def deviation_gain(
    crew: Crew,
    policy: Policy,
    learning: Learning = _BEST_RESPONSE,
    episodes: int = 2000,
) -> Deviation:
    """Freeze the others, and train a best response for the least, the middle and the most tiring worker.

    A learned policy's own network, made less sure of itself, is the response's start. The gain is measured on
    fresh episodes with common random numbers. It is a lower bound, as a better response may exist.
    """
    workers = np.unique([0, crew.workers // 2, crew.workers - 1])
    start = None
    if isinstance(policy, NetworkPolicy):
        weights = {name: value[workers] for name, value in policy.weights.items()}
        weights["weight2"][..., 0] /= 2
        weights["bias2"][..., 0] /= 2
        start = NetworkPolicy(weights)
    responses = train(MarkovGame(crew, policy, workers), learning, start).policy
    budgets = np.geomspace(*crew.budget_range, 6)
    seed = learning.seed + 1
    before = collect(crew, policy, budgets, episodes, seed)
    gains, errors = [], []
    for index, worker in enumerate(workers):
        response = NetworkPolicy({name: value[[index]] for name, value in responses.weights.items()})
        after = collect(crew, _replacing(policy, worker, response), budgets, episodes, seed)
        gain = (after.rewards[worker] - before.rewards[worker]) / before.earned[worker].mean(axis=1, keepdims=True)
        gains.append(gain.mean(axis=1))
        errors.append(gain.std(axis=1) / np.sqrt(episodes))
    return Deviation(workers, budgets, np.array(gains), np.array(errors))


def _replacing(policy: Policy, worker: int, response: NetworkPolicy) -> Policy:
    def mixed(episodes: Episodes) -> Floats:
        observations = episodes.observe()
        chances = expit(policy.logits(observations)) if isinstance(policy, NetworkPolicy) else policy(episodes)
        chances[worker] = expit(response.logits(observations[[worker]]))[0]
        return chances

    return mixed
