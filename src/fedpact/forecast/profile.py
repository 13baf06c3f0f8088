"""A federation, reduced to the four numbers that its accuracy is fitted to."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fedpact.basics import Floats
from fedpact.scenario import Scenario


class Profile(NamedTuple):
    """With weights w for the updates, of which there are n samples and noise d each:

    samples  1/Σ(w²/n): fewer than the total, if some owners count for little
    owners   1/Σw²
    noise    √Σ(w·d)², the deviation on each coordinate of a round's joined update
    steps    Σw·(local steps)
    """

    samples: Floats
    owners: Floats
    noise: Floats
    steps: Floats


def profile_of(
    scenario: Scenario, samples: ArrayLike, sigma: ArrayLike | None = None, steps: ArrayLike | None = None
) -> Profile:
    """Owners are on the last axis. One with no samples counts for nothing, and no `sigma` means no noise."""
    training, section = scenario.training, scenario.privacy
    sizes = np.asarray(samples, dtype=float)
    local_steps = np.asarray(training.local_steps if steps is None else steps, dtype=float)
    weights, held, deviation = sizes, np.maximum(sizes, 1e-300), np.zeros(())
    if section and sigma is not None:
        deviation = np.asarray(sigma, dtype=float)
        weights = sizes / np.maximum(deviation, 1e-100) ** 2 if training.weighting == "noise" else sizes
        if section.unit == "record":
            step = training.learning_rate * section.clip / section.sample_rate
            deviation = deviation * step * np.sqrt(local_steps) / np.maximum(sizes, 1)
    weights = weights / weights.sum(axis=-1, keepdims=True)
    return Profile(
        1 / (weights**2 / held).sum(axis=-1),
        1 / (weights**2).sum(axis=-1),
        np.sqrt(((weights * deviation) ** 2).sum(axis=-1)),
        (weights * local_steps).sum(axis=-1),
    )
