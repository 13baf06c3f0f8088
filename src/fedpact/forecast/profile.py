"""A federation, reduced to the four numbers that its accuracy is fitted to."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fedpact.basics import Floats
from fedpact.contract import TrainingSettings
from fedpact.privacy import Noise
from fedpact.privacy.sharing import noise_share


class Profile(NamedTuple):
    """With weights w for the updates, of which there are n samples and noise d each:

    samples  1/Σ(w²/n): fewer than the total, if some owners count for little
    owners   1/Σw²
    noise    √Σ(w·d)², the deviation on each coordinate of a round's joined update; less where noise is shared
    steps    Σw·(local steps)
    """

    samples: Floats
    owners: Floats
    noise: Floats
    steps: Floats


def profile_of(
    training: TrainingSettings, noise: Noise | None, samples: ArrayLike, sigma: Any = None, steps: Any = None
) -> Profile:
    """Owners are on the last axis, and have `noise` but for their own `sigma` and `steps`.

    One with no samples counts for nothing, and no `sigma` means no noise.
    """
    sizes = np.asarray(samples, dtype=float)
    local_steps: Any = np.asarray(training.local_steps if steps is None else steps, dtype=float)
    deviation = np.zeros(())
    if noise is None:
        sigma = None
    elif sigma is not None:
        each = replace(noise, sigma=np.asarray(sigma, dtype=float), local_steps=local_steps)  # type: ignore[arg-type]
        deviation = each.mechanism.deviation(np.maximum(sizes, 1))
    weights = training.weights(sizes, sigma, deviation)
    variance = ((weights * deviation) ** 2).sum(axis=-1)
    if training.secure:
        cohort = training.participation * np.count_nonzero(sizes, axis=-1)
        share = noise_share(cohort, training.secure.colluders)
        variance = variance * share / training.open_weight(1 / share)
    return Profile(
        1 / (weights**2 / np.maximum(sizes, 1e-300)).sum(axis=-1),
        1 / (weights**2).sum(axis=-1),
        np.sqrt(variance),
        (weights * local_steps).sum(axis=-1),
    )
