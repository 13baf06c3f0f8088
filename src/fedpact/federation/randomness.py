"""An owner's randomness for one release: its sample of rows and its noise."""

import hmac
import math
from collections.abc import Sequence
from os import urandom
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray
from scipy.special import ndtri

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
        return self.normals([self], count)[0].astype(np.float64)

    @classmethod
    def normals(cls, sources: Sequence["RandomSource"], count: int) -> NDArray[Any]:
        """A row of `count` standard normal draws from each of `sources`, by Box and Muller's method."""
        half = (count + 1) // 2
        words = np.stack([source.words(half) for source in sources]).view(np.int32)
        radius, angle = words[:, :half].astype(np.float32), words[:, half:].astype(np.float32)
        np.abs(radius, out=radius)
        radius += 0.5
        radius *= 2.0**-31
        np.log(radius, out=radius)
        radius *= -2
        np.sqrt(radius, out=radius)
        angle *= math.pi * 2.0**-31
        draws = words.view(np.float32)  # the words are used up, and their memory is in the cache
        np.multiply(np.cos(angle), radius, out=draws[:, :half])
        np.multiply(np.sin(angle, out=angle), radius, out=draws[:, half:])
        return draws[:, :count]


class SystemRandomSource(RandomSource):
    """A real owner's randomness, from the operating system. Nobody can repeat it."""

    def __init__(self) -> None:
        pass

    def words(self, count: int) -> NDArray[np.uint64]:
        """`count` uniform 64-bit integers."""
        return np.frombuffer(urandom(8 * count), dtype=np.uint64)

    @classmethod
    def normals(cls, sources: Sequence[RandomSource], count: int) -> NDArray[Any]:
        """Double precision reaches 8.2 deviations, and the sum of two draws hides the gaps between floats."""
        uniform = np.stack([source.uniform(2, count) for source in sources]).clip(min=2.0**-53)
        return ndtri(uniform).sum(axis=1) / math.sqrt(2)


class SecretRandomSource(SystemRandomSource):
    """As good as the system's to anyone without the `secret`. With it, each `stream` can be repeated."""

    def __init__(self, secret: bytes, *stream: int) -> None:
        key = hmac.digest(secret, " ".join(map(str, stream)).encode(), "sha256")
        self._cipher = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()

    def words(self, count: int) -> NDArray[np.uint64]:
        """`count` uniform 64-bit integers."""
        return np.frombuffer(self._cipher.update(bytes(8 * count)), dtype="<u8")


def secret_for(secret: bytes, *facts: bytes) -> bytes:
    """A secret for just these `facts`. Noise that served two sets of rows would show their difference."""
    for fact in facts:
        secret = hmac.digest(secret, fact, "sha256")
    return secret
