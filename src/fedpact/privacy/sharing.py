"""Noise that a cohort shares, where the publisher sees only the sum of its messages.

Each owner divides its clipped update by the deviation of the noise that it would add alone, so that noise of variance 1
gives it its tier's ε. In a cohort of k, with at most t colluding, it adds only 1/(k − t) of that variance. The shares
of any k − t honest owners then make up the whole.

A person may be at m of the owners. The honest shares must then make up a variance of m, so that the sum is what adding
m releases with local noise would give.

A peer that an owner has not confirmed may be the publisher. An owner who has confirmed c members counts on the shares
of c − t of them, and adds the rest itself. It never needs more than all of its own noise.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np


def noise_share(cohort: Any, colluders: int, owners_per_person: int = 1) -> Any:
    """The variance that each owner of a `cohort` of that size adds, if it has confirmed all the others."""
    return np.minimum(1, owners_per_person / np.maximum(1, cohort - colluders))


def noise_share_with(confirmed: int, cohort: int, colluders: int, owners_per_person: int = 1) -> float:
    """The variance that an owner adds who has `confirmed` so many of the cohort's other members."""
    share = float(noise_share(cohort, colluders, owners_per_person))
    return max(share, min(1.0, owners_per_person - max(0, confirmed - colluders) * share))


def sum_variance(cohort: Any, colluders: int, owners_per_person: int = 1, confirmed: Sequence[int] = ()) -> Any:
    """The variance of the noise in their sum. One trusted curator would need 1, and local noise has `cohort`.

    `confirmed` has a count for each member, unless each has confirmed all the others.
    """
    if confirmed:
        return sum(noise_share_with(count, cohort, colluders, owners_per_person) for count in confirmed)
    return cohort * noise_share(cohort, colluders, owners_per_person)


def noise_ratio(confirmed: Sequence[int], colluders: int, owners_per_person: int = 1) -> float:
    """The deviation of a sum whose members have `confirmed` so many, as a multiple of that with all confirmed."""
    terms = len(confirmed), colluders, owners_per_person
    return float(sum_variance(*terms, confirmed) / sum_variance(*terms)) ** 0.5
