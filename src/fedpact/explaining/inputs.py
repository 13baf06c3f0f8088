"""A table's columns among a model's features, so that a column is changed as a whole."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats
from fedpact.data.columns import Column
from fedpact.models.predictor import Predictor

USUAL_ROWS = 50

UsualValues = tuple[tuple[float | None, ...], ...]
"""For each column, `USUAL_ROWS` values that are spread as its own are. None is a gap."""


@dataclass(frozen=True)
class InputColumn:
    """Its values are its numbers, or its categories' places. NaN is a gap, an unknown category or any free text."""

    column: Column
    place: slice

    def values(self, features: NDArray[Any]) -> Floats:
        """One for each row."""
        block = features[:, self.place].astype(np.float64)
        if self.column.categories:
            return np.where(block.any(axis=1), block.argmax(axis=1), np.nan)
        return np.full(len(block), np.nan) if self.column.text else block[:, 0]

    def features(self, values: Floats) -> Floats:
        """Its part of the rows that have these `values`. Free text is empty."""
        width = self.column.width
        if self.column.categories or self.column.text:
            return np.asarray(values[:, None] == np.arange(width), np.float64)
        return np.column_stack([values, np.isnan(values)][:width])

    def written(self, value: float) -> str:
        """For a reader."""
        column = self.column
        if math.isnan(value):
            return "(text)" if column.text else "(other)" if column.categories else "(missing)"
        if column.categories:
            return column.categories[int(value)] or "(blank)"
        if column.date:
            return str(np.datetime64(math.floor(value), "D"))
        if column.unit == "%":
            return f"{100 * value:z.6g}%"
        return f"{value:z.10g}" + " days" * bool(column.duration)

    def spread(self, features: NDArray[Any], count: int) -> Floats:
        """`count` evenly spaced quantiles, gaps last. They are rounded, so that none is a row's exact amount."""
        values = np.sort(self.values(features))
        picked = values[((np.arange(count) + 0.5) * len(values) / count).astype(int)]
        known = picked[np.isfinite(picked)]
        if self.column.categories or not known.any():
            return picked
        reach = float(np.ptp(known)) or math.inf
        digits = [2 - math.floor(math.log10(min(abs(value) or 1, reach))) for value in known.tolist()]
        picked[np.isfinite(picked)] = list(map(round, known.tolist(), digits))
        return picked


def input_columns(model: Predictor) -> list[InputColumn]:
    """Empty for images, and for other arrays unless trees read them as a table."""
    encoder = model.metadata.encoder
    columns = encoder.columns or ()
    if not columns and model.metadata.is_ensemble and len(encoder.shape) == 1 and not encoder.extractor:
        columns = tuple(Column(name=f"feature {place}") for place in range(encoder.shape[0]))
    ends = accumulate(column.width for column in columns)
    return [InputColumn(c, slice(end - c.width, end)) for c, end in zip(columns, ends, strict=True) if c.width]


def usual_values(columns: Sequence[InputColumn], features: NDArray[Any], rng: np.random.Generator) -> UsualValues:
    """Each column is shuffled by itself, so the rows that they make are nobody's, and can be stored."""
    shuffled = (rng.permutation(column.spread(features, USUAL_ROWS)).tolist() for column in columns)
    return tuple(tuple(value if math.isfinite(value) else None for value in values) for values in shuffled)


def usual_rows(columns: Sequence[InputColumn], usual: UsualValues) -> Floats:
    """Their features."""
    return np.hstack([c.features(np.array(values, np.float64)) for c, values in zip(columns, usual, strict=True)])
