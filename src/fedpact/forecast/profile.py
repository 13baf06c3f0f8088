"""A federation, reduced to the four numbers that its accuracy is fitted to."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fedpact.arrays import Floats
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
    sizes, weights, deviation, local_steps = _owners(training, noise, samples, sigma, steps)
    weights = weights / weights.sum(axis=-1, keepdims=True)
    variance = ((weights * deviation) ** 2).sum(axis=-1)
    return Profile(
        1 / (weights**2 / np.maximum(sizes, 1e-300)).sum(axis=-1),
        1 / (weights**2).sum(axis=-1),
        np.sqrt(variance * shared_variance(training, np.count_nonzero(sizes, axis=-1))),
        (weights * local_steps).sum(axis=-1),
    )


def shared_variance(training: TrainingSettings, owners: Any) -> Any:
    """The variance of the noise among so many `owners`, as a share of what they would add under local noise."""
    if not training.secure:
        return 1.0
    share = noise_share(training.participation * owners, training.secure.colluders)
    return share / training.open_weight(1 / share)


COUNT, SAMPLES, WEIGHT, SQUARES = range(4)
PROFILE_TERMS = 8


def profile_terms(
    training: TrainingSettings, noise: Noise | None, samples: ArrayLike, sigma: Any = None, steps: Any = None
) -> Floats:
    """For each owner, on a new last axis, numbers whose sums over a federation give its profile."""
    sizes, weights, deviation, local_steps = _owners(training, noise, samples, sigma, steps)
    first = [sizes > 0, sizes, weights, sizes**2]
    rest = [weights**2 / np.maximum(sizes, 1e-300), weights**2, (weights * deviation) ** 2, weights * local_steps]
    return np.stack(np.broadcast_arrays(*first, *rest), axis=-1)


def profile_of_sums(training: TrainingSettings, sums: Floats) -> Profile:
    """`profile_of`, from the sums of `profile_terms`."""
    count, _, weight, _, per_sample, squares, variance, steps = np.moveaxis(sums[..., :PROFILE_TERMS], -1, 0)
    noise = np.sqrt(variance * shared_variance(training, count)) / weight
    return Profile(weight**2 / per_sample, weight**2 / squares, noise, steps / weight)


def _owners(
    training: TrainingSettings, noise: Noise | None, samples: ArrayLike, sigma: Any, steps: Any
) -> tuple[Floats, Floats, Floats, Floats]:
    """Each one's samples, weight, deviation and local steps."""
    sizes = np.asarray(samples, dtype=float)
    local_steps: Any = np.asarray(training.local_steps if steps is None else steps, dtype=float)
    deviation = np.zeros(())
    if noise is None:
        sigma = None
    elif sigma is not None:
        each = replace(noise, sigma=np.asarray(sigma, dtype=float), local_steps=local_steps)  # type: ignore[arg-type]
        deviation = each.mechanism.deviation(np.maximum(sizes, 1))
    return sizes, training.raw_weights(sizes, sigma, deviation), deviation, local_steps
