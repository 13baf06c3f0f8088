"""A data set in its three parts, which never overlap."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.basics import Ints


@dataclass(frozen=True, eq=False)
class Examples:
    features: NDArray[Any]
    labels: NDArray[Any]

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Ints | slice) -> "Examples":
        return Examples(self.features[rows], self.labels[rows])

    def fingerprint(self) -> str:
        digest = hashlib.sha256(np.ascontiguousarray(self.features).data)
        digest.update(np.ascontiguousarray(self.labels).data)
        return digest.hexdigest()


@dataclass(frozen=True, eq=False)
class Dataset:
    """`publisher` is for validation and pilots, and `test` for the reported result alone."""

    owners: Examples
    publisher: Examples
    test: Examples
    classes: tuple[str, ...]
    pixel_range: float = 1.0
