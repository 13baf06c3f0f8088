"""An owner's randomness for one round: its batches and its noise."""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from fedpact.basics import Floats


class Chance:
    """Seeded randomness. Each (seed, owner, round) has its own stream, so a run can resume anywhere."""

    def __init__(self, *key: int) -> None:
        self._bits = np.random.SFC64(np.random.SeedSequence(key[0], spawn_key=key[1:]))

    def words(self, count: int) -> NDArray[np.uint64]:
        return self._bits.random_raw(count)

    def uniform(self, *shape: int) -> Floats:
        return (self.words(math.prod(shape)) >> np.uint64(11)).reshape(shape) * 2.0**-53

    def add_noise(self, values: torch.Tensor, deviation: float) -> None:
        """Add Normal(0, deviation²) to a vector, in place."""
        halves = self.words((len(values) + 1) // 2).view(np.int32)[: len(values)]
        inside_one = torch.from_numpy(halves).to(values.device, torch.float32).mul_(2.0**-31 * (1 - 2.0**-24))
        values.add_(inside_one.erfinv_(), alpha=deviation * math.sqrt(2))
