"""Hide an owner's message so that only its cohort's sum can be read.

Each pair of owners agrees on a secret by X25519. From that and the request's context, HKDF gives a key for AES in
counter mode. One of the pair adds the key stream to its message and the other subtracts it, modulo 2³² or 2⁶⁴. Owners
who were told different things have different contexts, so their masks do not cancel.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

from fedpact.arrays import Floats
from fedpact.privacy.sharing import noise_share

WORDS: dict[int, np.dtype[Any]] = {32: np.dtype("<u4"), 64: np.dtype("<u8")}
_STEPS_PER_DEVIATION = 256
_CHUNK = 2**16  # bytes of key stream at a time: few enough to stay in the cache
_CHANCE_OF_GARBAGE = 2.0**-40  # that a random sum is short enough to be taken for a real one


def grid_scale(cohort: int, colluders: int) -> float:
    """The grid steps in one unit. An owner's own noise spans so many that rounding after it reveals nothing."""
    return 2.0 ** math.ceil(math.log2(_STEPS_PER_DEVIATION / math.sqrt(noise_share(cohort, colluders))))


def exact_grid(samples: int) -> int:
    """The finest grid, as the power of two of its steps in one unit, on which so many unit vectors fit 64 bits."""
    return 62 - (samples - 1).bit_length()


def word_bits(longest: float, size: int, scale: float) -> int:
    """The narrower word in which a sum of that length fits with room to spare, so that garbage stands out."""
    room = max(4.0, _CHANCE_OF_GARBAGE ** (-1 / size))
    return 32 if longest * scale * room < 2**31 else 64


def to_words(values: Floats, scale: float, bits: int) -> NDArray[Any]:
    """Round values that already have any noise to the grid."""
    return np.rint(values * scale).astype(np.int64).astype(WORDS[bits])


def from_words(total: NDArray[Any], scale: float) -> Floats:
    """A sum of all of a cohort's words, as numbers again."""
    return total.view(total.dtype.str.replace("u", "i")) / scale


def add_masks(words: NDArray[Any], key: X25519PrivateKey, peers: Iterable[bytes], context: bytes) -> None:
    """Mask `words` in place for each of the `peers`' public keys. A `context` must never serve two messages."""
    own, streams = key.public_key().public_bytes_raw(), []
    for peer in peers:
        secret = key.exchange(X25519PublicKey.from_public_bytes(peer))
        pair_key = HKDF(
            hashes.SHA256(), 32, None, b"fedpact mask 1" + context + min(own, peer) + max(own, peer)
        ).derive(secret)
        streams.append(
            (Cipher(algorithms.AES(pair_key), modes.CTR(bytes(16))).encryptor(), np.add if own < peer else np.subtract)
        )
    zeros, buffer = memoryview(bytes(_CHUNK)), bytearray(_CHUNK + 15)
    mask = np.frombuffer(buffer, words.dtype, _CHUNK // words.itemsize)
    for start in range(0, len(words), len(mask)):
        part = words[start : start + len(mask)]
        for stream, combine in streams:
            stream.update_into(zeros[: part.nbytes], buffer)
            combine(part, mask[: len(part)], out=part)
