"""An owner's randomness for one round: its batches and its noise."""

import math
import os
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedpact.arrays import Floats


class RandomSource:
    """Seeded randomness. Each (seed, round, owner) has its own stream, so a run can resume anywhere."""

    def __init__(self, *key: int) -> None:
        self._bits = np.random.SFC64(np.random.SeedSequence(key[0], spawn_key=key[1:]))

    def words(self, count: int) -> NDArray[np.uint64]:
        """`count` uniform 64-bit integers."""
        return self._bits.random_raw(count)

    def uniform(self, *shape: int) -> Floats:
        """Uniform numbers from 0 up to 1."""
        return (self.words(math.prod(shape)) >> np.uint64(11)).reshape(shape) * 2.0**-53

    def normal(self, count: int) -> Floats:
        """`count` draws from the standard normal distribution."""
        values = torch.zeros(1, count, dtype=torch.float64)
        self.add_noise([self], values, torch.ones(1))
        return values[0].numpy()

    @classmethod
    def add_noise(cls, sources: Sequence["RandomSource"], values: Tensor, deviations: Tensor) -> None:
        """Add Normal(0, deviations[o]²) to row o of `values`, in place, by Box and Muller's method."""
        size = values.shape[1]
        half = (size + 1) // 2
        words = np.stack([source.words(half) for source in sources]).view(np.int32)
        radius, angle = torch.from_numpy(words).to(values.device, torch.float32).split(half, dim=1)
        radius.abs_().add_(0.5).mul_(2.0**-31).log_().mul_(-2 * deviations[:, None] ** 2).sqrt_()
        angle.mul_(math.pi * 2.0**-31)
        values[:, :half].addcmul_(radius, angle.cos())
        values[:, half:].addcmul_(radius[:, : size - half], angle.sin_()[:, : size - half])


class SystemRandomSource(RandomSource):
    """A real owner's randomness, from the operating system. Nobody can repeat it."""

    def __init__(self) -> None:
        pass

    def words(self, count: int) -> NDArray[np.uint64]:
        """`count` uniform 64-bit integers."""
        return np.frombuffer(os.urandom(8 * count), dtype=np.uint64)

    @classmethod
    def add_noise(cls, sources: Sequence[RandomSource], values: Tensor, deviations: Tensor) -> None:
        # Double precision reaches 8.2 deviations, and the sum of two draws hides the gaps between floats.
        uniform = np.stack([source.uniform(2, values.shape[1]) for source in sources]).clip(min=2.0**-53)
        normal = torch.special.ndtri(torch.from_numpy(uniform)).sum(dim=1).to(values.device) / math.sqrt(2)
        values.copy_(values + normal * deviations[:, None])
