"""Noise that a cohort shares, where the publisher sees only the sum of its messages.

Each owner divides its clipped update by the deviation of the noise that it would add alone, so that noise of variance 1
gives it its tier's ε. In a cohort of k, with at most t colluding, it adds only 1/(k − t) of that variance. The shares
of any k − t honest owners then make up the whole.
"""

from typing import Any

import numpy as np


def noise_share(cohort: Any, colluders: int) -> Any:
    """The variance that each owner of a `cohort` of that size adds."""
    return 1 / np.maximum(1, cohort - colluders)


def sum_variance(cohort: Any, colluders: int) -> Any:
    """The variance of the noise in their sum. One trusted curator would need 1, and local noise has `cohort`."""
    return cohort * noise_share(cohort, colluders)
