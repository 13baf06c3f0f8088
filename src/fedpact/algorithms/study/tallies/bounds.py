"""The 95% interval of a share that has both a sampling error and noise."""

import numpy as np
from numpy.typing import ArrayLike

from fedpact.arrays import Floats

Z = 1.959963984540054


def share_bounds(shares: ArrayLike, count: ArrayLike, noise_variance: ArrayLike) -> tuple[Floats, Floats]:
    """Wilson's: each p within Z deviations of a share, where the variance is p(1 − p)/count and the noise's."""
    found, pull = np.clip(np.asarray(shares), 0, 1), Z**2 / np.asarray(count)
    reach = np.sqrt(pull * found * (1 - found) + pull**2 / 4 + (1 + pull) * Z**2 * np.asarray(noise_variance))
    low, high = ((found + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
    return low.clip(0, found), high.clip(found, 1)
