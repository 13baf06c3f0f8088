"""A mean over seeds, with its interval."""

from collections.abc import Iterable

import numpy as np
from scipy import special

from fedpact.errors import InputError
from fedpact.records import Record

MOST_SEEDS = 10_000


class Estimate(Record):
    """`low` and `high` bound Student's 95% interval for the mean. One seed gives none."""

    mean: float
    low: float | None = None
    high: float | None = None


def estimate(values: Iterable[float]) -> Estimate:
    """The mean of independent values, ± t·s/√n with Student's t for 95% and n − 1 degrees of freedom."""
    found = np.fromiter(values, float)
    if len(found) < 2:
        return Estimate(mean=found.mean())
    half = special.stdtrit(len(found) - 1, 0.975) * found.std(ddof=1) / np.sqrt(len(found))
    return Estimate(mean=found.mean(), low=found.mean() - half, high=found.mean() + half)


def seeds_from(first: int, count: int) -> range:
    """`count` consecutive seeds. A count outside 1 to `MOST_SEEDS` is an `InputError`."""
    if not 1 <= count <= MOST_SEEDS:
        raise InputError(f"`seeds=` is {count}. Give 1 to {MOST_SEEDS:,}.")
    return range(first, first + count)
