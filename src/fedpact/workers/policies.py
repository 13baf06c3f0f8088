"""How workers decide whether to work."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from fedpact.arrays import Floats
from fedpact.workers.crew import Crew, Episodes

Policy = Callable[[Episodes], Floats]
"""Gives the chance that each worker works at this step: (workers, episodes)."""

Weights = Mapping[str, NDArray[np.float32]]
LAYERS = 3


def threshold_policy(episodes: Episodes) -> Floats:
    """The k least tired work, for the largest k at which the pay makes up for the k-th one's fatigue.

    Args:
        episodes: The state of the episodes that are being played.

    Returns:
        The chance that each works in this step, as (workers, episodes).

    Example:
        from fedpact.workers import Crew, Episodes, threshold_policy

        print(threshold_policy(Episodes(Crew(workers=5), budgets=[3.0])))
    """
    order = np.argsort(episodes.fatigue, axis=0, kind="stable")
    counts = np.arange(1, episodes.crew.workers + 1)[:, None]
    gain = episodes.release / counts + episodes.base_pay(counts) - np.take_along_axis(episodes.fatigue, order, 0)
    chances = np.empty_like(gain)
    # The gain falls with k, so those with a positive one are the first k.
    np.put_along_axis(chances, order, gain > episodes.crew.rest_reward, 0)
    return chances


def random_policy(episodes: Episodes) -> Floats:
    """Every worker works with probability one half, whatever the state.

    Args:
        episodes: The state of the episodes that are being played.

    Returns:
        The chance that each works in this step, as (workers, episodes).

    Example:
        from fedpact.workers import Crew, Episodes, random_policy

        print(random_policy(Episodes(Crew(workers=5), budgets=[3.0])))
    """
    return np.full(episodes.fatigue.shape, 0.5)


@dataclass(frozen=True, eq=False)
class NetworkPolicy:
    """A small network for each worker, stacked. Its two outputs are the log odds of working, and a value."""

    weights: Weights

    @classmethod
    def untrained(cls, crew: Crew, networks: int, rng: np.random.Generator, hidden: int = 32) -> "NetworkPolicy":
        """Normal weights and zero biases. The last layer is small, so each worker starts near even odds."""
        sizes = [crew.observation_size, hidden, hidden, 2]
        weights = {}
        for layer in range(LAYERS):
            gain = 0.01 if layer == LAYERS - 1 else 1
            fan_in = min(sizes[layer], 8 if layer == 0 else hidden)
            spread = gain / np.sqrt(fan_in)
            weights[f"weight{layer}"] = rng.normal(0, spread, (networks, *sizes[layer : layer + 2]))
            weights[f"bias{layer}"] = np.zeros((networks, 1, sizes[layer + 1]))
        return cls({name: value.astype(np.float32) for name, value in weights.items()})

    def logits(self, observations: NDArray[np.float32]) -> NDArray[np.float32]:
        """The log odds of working, as (networks, episodes), from (networks, episodes, features)."""
        for layer in range(LAYERS):
            observations = observations @ self.weights[f"weight{layer}"]
            observations += self.weights[f"bias{layer}"]
            if layer < LAYERS - 1:
                np.maximum(observations, 0, out=observations)
        return observations[..., 0]

    def __call__(self, episodes: Episodes) -> Floats:
        return expit(self.logits(episodes.observe()))


@dataclass(frozen=True, eq=False)
class Trained:
    """A learned policy and its learning curve: each update's mean reward, as a fraction of the pay on offer."""

    policy: NetworkPolicy
    rewards: tuple[float, ...]
