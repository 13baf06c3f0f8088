"""A federation, reduced to the four numbers that its accuracy is fitted to.

Stored sales and pilots depend on what these numbers mean, so no formula here may change.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fedpact.arrays import Floats
from fedpact.contract import TrainingSettings
from fedpact.privacy import Noise
from fedpact.privacy.sharing import noise_share

COUNT, SAMPLES, WEIGHT, SQUARES = range(4)
PROFILE_TERMS = 8
_LEAST_NOISE = 1e-50  # weights go by one over the noise, and must have a finite square where there is none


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


def profile_sums(
    training: TrainingSettings,
    noise: Noise | None,
    samples: ArrayLike,
    sigma: Any = None,
    steps: Any = None,
    traits: Floats | None = None,
) -> Floats:
    """The `PROFILE_TERMS` sums over owners that give a profile. They take the owners' place on the last axis.

    Owners have `noise`, but each with its `sigma` and `steps`. One with no samples counts for nothing, and no `sigma`
    means no noise. With `traits`, which has a row for each owner, the sums of those by the owners' weights follow.
    """
    sizes = np.asarray(samples, dtype=float)
    local_steps: Any = np.asarray(training.local_steps if steps is None else steps, dtype=float)
    if noise is None or sigma is None:
        deviation = np.zeros(())
        weights = training.raw_weights(sizes, None, deviation)
    else:
        each = replace(noise, sigma=np.asarray(sigma, dtype=float), local_steps=local_steps)  # type: ignore[arg-type]
        deviation = each.mechanism.deviation(np.maximum(sizes, 1))
        weights = training.raw_weights(sizes, np.maximum(sigma, _LEAST_NOISE), np.maximum(deviation, _LEAST_NOISE))
    squares = weights**2
    sums = side_by_side(
        (sizes > 0).sum(axis=-1),
        sizes.sum(axis=-1),
        weights.sum(axis=-1),
        (sizes**2).sum(axis=-1),
        (squares / np.maximum(sizes, 1e-300)).sum(axis=-1),
        squares.sum(axis=-1),
        ((weights * deviation) ** 2).sum(axis=-1),
        (weights * local_steps).sum(axis=-1),
    )
    return sums if traits is None else np.concatenate([sums, weights @ traits], axis=-1)


def side_by_side(*columns: Any) -> Floats:
    """The `columns` on a new last axis. For one purchase, `np.stack` would take longer than all else."""
    table = np.empty((*np.broadcast(*columns).shape, len(columns)))
    for place, column in enumerate(columns):
        table[..., place] = column
    return table


def profile_of_sums(training: TrainingSettings, sums: Floats) -> Profile:
    """The profile of the federation that has these `profile_sums`."""
    count, _, weight, _, per_sample, squares, variance, steps = np.moveaxis(sums[..., :PROFILE_TERMS], -1, 0)
    noise = np.sqrt(variance * shared_variance(training, count)) / weight
    return Profile(weight**2 / per_sample, weight**2 / squares, noise, steps / weight)


def shared_variance(training: TrainingSettings, owners: Any) -> Any:
    """The variance of the noise among so many `owners`, as a share of what they would add under local noise."""
    if not training.secure:
        return 1.0
    share = noise_share(training.participation * owners, training.secure.colluders, training.owners_per_person)
    return share / training.open_weight(1 / share)
