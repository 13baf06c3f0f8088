"""The second part of an appraisal's query, for a table: a few columns, each cut into cells."""

import math
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fedpact.arrays import Bools, Floats, Ints
from fedpact.data.columns import unknown_categories
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.forecast.versioned.cells import CELLS, HeldOutCells, factors
from fedpact.models.trees.bins import MOST_BINS, columns_of
from fedpact.records import Record

_MOST_COLUMNS = 6
_PRIOR_ROWS = 5  # a cell's variance counts so many rows at that of all cells


class CutColumn(Record):
    """Categories lie in the cells that `groups` gives, and a number in that after as many `edges` as lie below it."""

    first: Annotated[int, Field(ge=0)]
    """Its place among a row's features."""
    groups: Annotated[tuple[Annotated[int, Field(ge=1, lt=CELLS)], ...], Field(max_length=MOST_BINS)] = ()
    edges: Annotated[tuple[float, ...], Field(max_length=CELLS)] = ()

    def cells(self, flat: NDArray[Any]) -> Ints:
        """Of each row, by that row alone."""
        if self.groups:
            marks = flat[:, self.first : self.first + len(self.groups)] > 0
            return np.where(marks.any(axis=1), np.array(self.groups)[marks.argmax(axis=1)], 0)
        return np.asarray((flat[:, self.first, None] > np.array(self.edges)).sum(axis=1) % CELLS)


class CellsQuery(Record):
    """A row adds to its cell in each of `columns`, both 1 and its residual over `clip`, cut at ±1."""

    columns: Annotated[tuple[CutColumn, ...], Field(min_length=1, max_length=_MOST_COLUMNS)]
    clip: Annotated[float, Field(gt=0)]

    @classmethod
    def fit(cls, encoder: Encoder, rows: Examples, outputs: Floats, residuals: Floats) -> "CellsQuery | None":
        """With the columns whose cells tell most of a model's `outputs`. None if no column varies."""
        flat, centred = _flat(encoder, rows), outputs - outputs.mean(axis=0)

        def told(column: CutColumn) -> float:
            marks = np.eye(CELLS)[column.cells(flat)]
            return float((np.square(centred.T @ marks) / (marks.sum(axis=0) + 1)).sum())

        varying = [column for column in _cut_columns(encoder, flat) if np.ptp(column.cells(flat))]
        columns = sorted(varying, key=told, reverse=True)[:_MOST_COLUMNS]
        return cls(columns=columns, clip=2 * float(residuals.std()) or 1.0) if columns else None

    @property
    def size(self) -> int:
        """How many numbers its answer has."""
        return 2 * CELLS * len(self.columns) + 1

    def fits(self, encoder: Encoder) -> bool:
        """Whether its columns lie within a row's features."""
        return all(column.first + max(1, len(column.groups)) <= math.prod(encoder.shape) for column in self.columns)

    def sums(self, encoder: Encoder, rows: Examples, residuals: Floats, weights: Floats) -> Floats:
        """An owner's answer before noise."""
        totals = self._by_cell(encoder, rows, weights, weights * self._clipped(residuals))
        return np.append(totals, weights[_has_unknown(encoder, rows)].sum()) * factors(len(self.columns))

    def held_out(self, encoder: Encoder, rows: Examples, residuals: Floats, weights: Floats) -> HeldOutCells:
        """From the publisher's `rows`, with the `residuals` of fits that did not see them."""
        cut = self._clipped(residuals)
        counts, sums, squares = self._by_cell(encoder, rows, weights, weights * cut, weights * cut**2)
        means = sums / np.maximum(counts, 1e-9)
        return HeldOutCells(
            shares=(counts / weights.sum()).tolist(),
            residuals=means.tolist(),
            variances=((squares - sums * means + _PRIOR_ROWS * cut.var()) / (counts + _PRIOR_ROWS)).tolist(),
            unknown=np.average(_has_unknown(encoder, rows) | _has_lone_category(encoder, rows), weights=weights),
        )

    def _clipped(self, residuals: Floats) -> Floats:
        return np.asarray(np.nan_to_num(residuals / self.clip).clip(-1, 1))

    def _by_cell(self, encoder: Encoder, rows: Examples, *values: Floats) -> Floats:
        flat = _flat(encoder, rows)
        cells = [column.cells(flat) for column in self.columns]
        return np.array([np.concatenate([np.bincount(places, value, CELLS) for places in cells]) for value in values])


def _flat(encoder: Encoder, rows: Examples) -> NDArray[Any]:
    return rows.features.reshape(len(rows), math.prod(encoder.shape))


def _cut_columns(encoder: Encoder, flat: NDArray[Any]) -> Iterator[CutColumn]:
    """Cells of about equal size. The outer edges are no row's own value, and leave out the farthest."""
    for column in columns_of(encoder):
        if column.categories:
            counts = (flat[:, column.first : column.first + column.categories] > 0).sum(axis=0)
            groups, sizes = np.zeros(len(counts), int), np.zeros(CELLS - 1)
            for place in np.argsort(-counts, kind="stable"):
                groups[place] = sizes.argmin()
                sizes[groups[place]] += counts[place]
            yield CutColumn(first=column.first, groups=(groups + 1).tolist())
        elif len(known := flat[np.isfinite(flat[:, column.first]), column.first].astype(np.float64)):
            edges = np.quantile(known, [0.02, 0.25, 0.5, 0.75, 0.98])
            margin = 0.05 * (edges[-1] - edges[0]) + 1e-6 * np.abs(edges).max() + 1e-30
            yield CutColumn(first=column.first, edges=(edges + margin * np.array([-1, 0, 0, 0, 1])).tolist())


def _has_unknown(encoder: Encoder, rows: Examples) -> Bools:
    """A column in which the publisher has one value, such as its site, tells its model nothing."""
    found = unknown_categories(rows.features, encoder.columns or ())
    marks = [marked for column, marked in found if len(column.categories or ()) > 1]
    return np.asarray(np.any([np.zeros(len(rows), bool), *marks], axis=0))


def _has_lone_category(encoder: Encoder, rows: Examples) -> Bools:
    """Such a row would have had an unknown one, had it been an owner's."""
    lone = np.zeros(len(rows), bool)
    for column in columns_of(encoder) if encoder.columns else ():
        marks = rows.features[:, column.first : column.first + column.categories] > 0
        lone |= marks[:, marks.sum(axis=0) == 1].any(axis=1)
    return lone
