"""Hold an owner's reply at the untrained model against what its appraisal claimed.

There, rows with right labels pull one way and rows with random labels another. Where a reply lies between the two, for
the mix of classes that was claimed, is the agreement that it shows.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats, Ints
from fedpact.contract import Appraisal
from fedpact.data.dataset import Dataset, Examples
from fedpact.data.partition import folds

_FEWEST_ROWS, _MOST_ROWS = 30, 600
MeanReply = Callable[[Ints, Ints], NDArray[Any]]
"""The reply, with no noise, for the inputs of some of `claim_rows` and the labels of as many others."""


def claim_rows(data: Dataset) -> Examples | None:
    """Those of the publisher's that claims are measured by. None if it has too few."""
    rows = data.publisher.take(slice(_MOST_ROWS))
    return rows if rows.person_count >= _FEWEST_ROWS else None


class ClaimMeter:
    """For replies that are a mean over rows."""

    def __init__(self, data: Dataset, rows: Examples, reply: MeanReply) -> None:
        self._shares, self._strata = data.encoder.target.stratum_shares, data.strata(rows.labels)
        # Two halves, so that the luck of few rows does not pass for signal.
        halves = folds(self._strata, 2, np.random.default_rng(0), rows.persons)
        self._right, self._random = zip(*(self._pulls(half, reply) for half in halves), strict=True)

    def _pulls(self, half: Ints, reply: MeanReply) -> tuple[NDArray[Any], NDArray[Any]]:
        """For each stratum: the reply from its own rows, and from all rows if they had its labels."""
        sample = reply(half[:1], half[:1])
        right, random = np.zeros((2, len(self._shares), len(sample)), sample.dtype)
        for stratum in range(len(self._shares)):
            if len(own := half[self._strata[half] == stratum]):
                right[stratum], random[stratum] = reply(own, own), reply(half, np.resize(own, len(half)))
        return right, random

    def agreement(
        self, reply: NDArray[Any], claim: Appraisal, deviation: float, samples: float
    ) -> tuple[float, float] | None:
        """What a `reply` from so many `samples` shows, with its standard error. None if the publisher cannot tell."""
        mix = np.array(claim.mix or self._shares, self._right[0].dtype)
        randoms: list[Floats] = [(mix @ random).astype(np.float64) for random in self._random]
        signals = [mix @ right - random for right, random in zip(self._right, randoms, strict=True)]
        shared, length = float(signals[0] @ signals[1]), float(np.linalg.norm(signals[0] + signals[1])) / 2
        if not shared > 0.1 * length**2:
            return None
        found = sum(float((reply - random) @ signal) for random, signal in zip(randoms, signals[::-1], strict=True)) / 2
        luck = float(np.linalg.norm(signals[0] - signals[1])) / 2 / length
        error = np.hypot(deviation * length / shared, luck * np.sqrt(len(self._strata) / samples) / 2)
        return found / shared, float(error)
