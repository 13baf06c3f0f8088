"""Where the publisher has no rows: each column's shape from private histograms, and rows imagined from those.

The first histogram divides each stated range evenly. Each later one is finer where the last found rows.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.algorithms.boosting.guide import Guide
from fedpact.algorithms.boosting.own_model import links_for
from fedpact.arrays import Floats
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.federation.algorithm import OpenRound
from fedpact.federation.statistic import Query, Statistic, UnfitError
from fedpact.models.trees.bins import GAP, MOST_BINS, BinnedColumn, columns_of
from fedpact.models.trees.ensemble import Ensemble

STEPS = 3
_PIECES = 24
_IMAGINED = 3000  # rows
_SPIKE = 0.35  # of the rows
_AT_THE_ENDS = 0.5  # of a column from 0 to 1. With more there it is taken for a mark, whatever noise lies between.
_VAGUE = 0.05  # of the rows: the noise in a bin at which that cannot be told, so that any such column is a mark
_EVENLY = 0.1  # the part of the edges that is spread over all of a range


def _columns(encoder: Encoder, edges: Floats) -> list[BinnedColumn]:
    """The inputs, and last the label, as if it were one more feature. `edges` has a row for each."""
    label = BinnedColumn(math.prod(encoder.shape), len(encoder.classes))
    columns = zip([*columns_of(encoder), label], edges, strict=True)
    return [column if column.categories else replace(column, edges=row) for column, row in columns]


class Histograms(Statistic):
    """For each column and the label, a mark in the row's bin."""

    rows = "training"

    def _asked(self, query: Query) -> list[BinnedColumn]:
        encoder = self.metadata.encoder
        edges = query.array("edges", len(list(columns_of(encoder))) + 1, _PIECES - 1)
        if not (edges[:, 1:] >= edges[:, :-1]).all():
            raise UnfitError("its edges were not sorted")
        return _columns(encoder, edges)

    def size(self, query: Query) -> int:
        return sum(column.size for column in self._asked(query))

    def vectors(self, rows: Examples, query: Query) -> NDArray[Any]:
        *columns, label = self._asked(query)
        features, labels = (
            rows.features.reshape(len(rows), math.prod(self.metadata.encoder.shape)),
            rows.labels[:, None],
        )
        marks = [column.bins(features)[:, None] == np.arange(column.size) for column in columns]
        last = labels + 1 if label.categories else replace(label, first=0).bins(labels)[:, None]
        return np.hstack([*marks, last == np.arange(label.size)]) / math.sqrt(len(columns) + 1)


@dataclass(frozen=True, eq=False)
class Shapes:
    """What the last histogram showed. `knots` are each column's least value, its edges and its greatest value."""

    knots: Floats
    counts: Floats
    """Those of all bins, one column after the other, as shares of the contract's samples."""

    @classmethod
    def asked(cls, round_: OpenRound, encoder: Encoder) -> "Shapes":
        """Where nobody answers, the stated ranges have to do."""
        knots = np.array([np.linspace(*ends, _PIECES + 1) for ends in _stated_ranges(encoder)])
        columns = _columns(encoder, knots[:, 1:-1])
        shapes = cls(knots, np.concatenate([np.full(column.size, 1 / column.size) for column in columns]))
        for _ in range(STEPS):
            pairs = zip(shapes.knots, shapes._shares(encoder), columns, strict=True)
            knots = np.array([row if c.categories else _finer(row, shares[1:], _PIECES) for row, shares, c in pairs])
            if (mean := round_.ask(Query("histograms", {"edges": knots[:, 1:-1].copy()})).mean) is not None:
                shapes = cls(knots, mean * math.sqrt(len(knots)))
        return shapes

    @property
    def size(self) -> float:
        """The persons who train, as a share of the contract's samples."""
        return max(float(self.counts.sum()) / len(self.knots), 0.02)

    @property
    def _is_vague(self) -> bool:
        """Only noise makes a count negative."""
        below = self.counts[self.counts < 0]
        return bool(np.square(below).sum() > len(below) * (_VAGUE * self.size) ** 2)

    def _shares(self, encoder: Encoder) -> list[Floats]:
        sizes = [column.size for column in _columns(encoder, self.knots[:, 1:-1])]
        return [_nearest_shares(counts / self.size) for counts in np.split(self.counts, np.cumsum(sizes)[:-1])]

    def guide(self, encoder: Encoder, power: float | None, *, trees: bool) -> Guide:
        """Rows whose columns are drawn one by one, with the constant model and the scaling that fit them."""
        rng, shares = np.random.default_rng(0), self._shares(encoder)
        columns, features = _columns(encoder, self.knots[:, 1:-1]), np.zeros((_IMAGINED, math.prod(encoder.shape)))
        finer, marks = [], []
        for column, stated, knots, share in zip(columns, encoder.columns or (), self.knots, shares, strict=False):
            bins = _drawn(share, rng)
            if column.categories:
                features[:, column.first : column.first + column.categories] = bins[:, None] == 1 + np.arange(
                    column.categories
                )
                finer.append(column)
                continue
            if stated.truths and (self._is_vague or share[1] + share[-1] > _AT_THE_ENDS * share[1:].sum()):
                marks.append(column.first)
            # A piece that still holds so many rows is one value, such as 0, and is not divided further.
            is_spike = share > _SPIKE
            values = np.where(
                is_spike[bins], np.interp(bins - 0.9, np.arange(len(knots)), knots), _within(knots, bins, rng)
            )
            features[:, column.first] = np.where(bins == GAP, np.nan, values)
            features[:, column.first + 1 : column.first + stated.width] = bins[:, None] == GAP
            spikes = np.flatnonzero(is_spike[1:])
            around = np.append(knots[spikes], knots[spikes + 1])
            edges = np.append(_finer(knots, (share * ~is_spike)[1:], MOST_BINS - 1 - len(around)), around)
            finer.append(replace(column, edges=np.unique(edges)[1:-1]))
        bins = 1 + _drawn(shares[-1][1:] + 1e-9, rng)
        rows = Examples(features, bins - 1 if encoder.classes else _within(self.knots[-1], bins, rng))
        scaled = encoder.fitted(rows.features, rows.labels)
        # As among public rows, a mark of 0 or 1 keeps its size. Scaled up, a rare one would outweigh every other input.
        scale = tuple(1.0 if place in marks else spread for place, spread in enumerate(scaled.scale))
        scaled = scaled.model_copy(update={"scale": scale})
        link = links_for(scaled, rows, power)[-1 if trees else 0]  # only trees can tame a logarithm that does not fit
        if ends := encoder.target.stated_range:
            link = replace(link, limits=tuple(scaled.target.encode(np.array(ends)).tolist()))  # type: ignore[call-arg]
        start = Ensemble.constant(scaled, link, finer, link.constant_scores(rows.labels))
        return Guide(start, rows, np.repeat(start.intercept[:, None], _IMAGINED, axis=1), imagined=True)


def _stated_ranges(encoder: Encoder) -> Iterator[tuple[float, float]]:
    assert encoder.centre
    for column in columns_of(encoder):
        centre, reach = encoder.centre[column.first], encoder.scale[column.first]
        yield centre - reach, centre + reach
    yield encoder.target.label_ends


def _nearest_shares(counts: Floats) -> Floats:
    """Those that are not negative and add up to 1. All lose one amount, which empties bins of noise alone."""
    falling = np.sort(counts)[::-1]
    return (counts - ((np.cumsum(falling) - 1) / np.arange(1, len(counts) + 1)).max()).clip(min=0)


def _finer(knots: Floats, shares: Floats, pieces: int) -> Floats:
    """New knots that follow the rows. A value that many rows share needs just one piece, so width counts too."""
    widths = np.diff(knots) / (knots[-1] - knots[0])
    weights = np.sqrt(shares) * widths**0.3
    reached = np.cumsum(np.append(0, (1 - _EVENLY) * weights / (weights.sum() or 1) + _EVENLY * widths))
    return np.interp(np.linspace(0, reached[-1], pieces + 1), reached, knots)


def _drawn(shares: Floats, rng: np.random.Generator) -> NDArray[np.intp]:
    """Bins in just these proportions, in a random order."""
    places = (rng.permutation(_IMAGINED) + 0.5) / _IMAGINED * shares.sum()
    return np.searchsorted(np.cumsum(shares), places)


def _within(knots: Floats, bins: NDArray[np.intp], rng: np.random.Generator) -> Floats:
    return np.interp(bins - rng.random(len(bins)), np.arange(len(knots)), knots)
