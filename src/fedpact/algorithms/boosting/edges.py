"""Choose where a column's bins end."""

from dataclasses import replace

import numpy as np

from fedpact.algorithms.boosting.growing import fewest_rows
from fedpact.arrays import Floats
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.models.trees.bins import MOST_BINS, BinnedColumn, columns_of

_MOST_EDGES = MOST_BINS - 2
_MOST_ROWS = 20_000


def columns_from_rows(encoder: Encoder, rows: Examples) -> tuple[BinnedColumn, ...]:
    """With edges from the publisher's `rows`."""
    flat = rows.features.reshape(len(rows), -1)[:: -(-len(rows) // _MOST_ROWS)]
    apart = fewest_rows(len(rows), rows.persons)
    return tuple(
        column if column.categories else replace(column, edges=_edges(flat[:, column.first].astype(np.float64), apart))
        for column in columns_of(encoder)
    )


def _edges(values: Floats, apart: int) -> Floats:
    """Evenly spaced between quantiles that are so many rows `apart`, so that they do not spell the rows out."""
    known = np.sort(values[np.isfinite(values)])
    distinct = np.unique(known)
    if len(distinct) < 2:
        return np.zeros(0)
    whole = bool((distinct == distinct.round()).all())
    if whole and distinct[-1] - distinct[0] <= _MOST_EDGES:
        return np.arange(distinct[0], distinct[-1]) + 0.5
    knots = np.unique(np.quantile(known, np.linspace(0, 1, max(2, len(known) // apart + 1)), method="nearest"))
    if len(distinct) <= len(knots) + 1 <= _MOST_EDGES:
        return distinct[:-1] / 2 + distinct[1:] / 2
    places = np.linspace(0, len(knots) - 1, _MOST_EDGES + 1)
    spaced = np.interp(places, np.arange(len(knots)), knots)
    edges = spaced[:-1] / 2 + spaced[1:] / 2
    return np.unique(np.floor(edges) + 0.5 if whole else edges)
