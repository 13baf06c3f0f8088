"""A table's columns as small whole numbers, which is all that a tree looks at."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats
from fedpact.data.encoder import Encoder

MOST_BINS = 128
GAP = 0
"""The bin of a missing number, and of a category that the publisher does not know."""

Binned = NDArray[np.uint8]
"""As (columns, rows)."""

_ROWS_AT_ONCE = 8192  # so that reading by column stays in the cache


@dataclass(frozen=True, eq=False)
class BinnedColumn:
    """A number is in the bin after as many `edges` as lie below it. A category is in the bin after its place."""

    first: int
    """Its place among a row's features."""
    categories: int = 0
    edges: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def size(self) -> int:
        """How many bins it has."""
        return 1 + (self.categories or len(self.edges) + 1)

    def bins(self, features: NDArray[Any]) -> NDArray[Any]:
        """Of each row, by that row alone."""
        if self.categories:
            marks = features[:, self.first : self.first + self.categories] > 0
            return np.where(marks.any(axis=1), marks.argmax(axis=1) + 1, GAP)
        values = features[:, self.first].astype(np.float64)
        return np.where(np.isnan(values), GAP, np.searchsorted(self.edges, values) + 1)


def columns_of(encoder: Encoder) -> Iterator[BinnedColumn]:
    """Those that a tree can split, with no edges yet. Free text is left to the linear term."""
    if encoder.columns is None:
        yield from map(BinnedColumn, range(math.prod(encoder.shape)))
        return
    first = 0
    for column in encoder.columns:
        if column.width and not column.text:
            yield BinnedColumn(first, min(len(column.categories or ()), MOST_BINS - 1))
        first += column.width


def binned(columns: Sequence[BinnedColumn], features: NDArray[Any]) -> Binned:
    """Each row's bin in each of `columns`."""
    flat = features.reshape(len(features), math.prod(features.shape[1:]))
    bins = np.empty((len(columns), len(flat)), np.uint8)
    for start in range(0, len(flat), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        for place, column in enumerate(columns):
            bins[place, rows] = column.bins(flat[rows])
    return bins
