"""Group labels, so that a regression can be appraised like a classification."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats, Ints
from fedpact.data.dataset import Dataset

THIRDS = (1 / 3, 2 / 3)


def strata_of(labels: NDArray[Any], data: Dataset) -> Ints:
    """Each label's class, or its third among the publisher's labels."""
    return labels if data.encoder.classes else np.searchsorted(np.quantile(data.publisher.labels, THIRDS), labels)


def stratum_shares(data: Dataset) -> Floats:
    """Among the publisher's rows. None is zero."""
    return np.array(data.encoder.class_shares if data.encoder.classes else (1 / 3,) * 3)
