"""A summary's one statistic. A row marks its bin or category in each column, and adds the powers of its numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.algorithms.study.tallies.statistic import Entries, SlottedStatistic, numbers_in
from fedpact.arrays import Floats, Ints
from fedpact.federation.statistic import Arrays, Query, UnfitError
from fedpact.studies.summary_columns import described
from fedpact.studies.variables import Variable

POWERS = 4
_MOST_EDGES = 150
_FOR_COUNT, _FOR_NUMBERS, _FOR_CATEGORIES = 0.5, 2.0, 1.0


def column_weights(variables: Sequence[Variable]) -> Floats:
    """First that of the count of rows. Their squares add up to 1."""
    parts = np.array([_FOR_COUNT, *(_FOR_CATEGORIES if one.categories else _FOR_NUMBERS for one in variables)])
    return np.sqrt(parts / parts.sum())


@dataclass(frozen=True)
class ColumnSums:
    """One column in one slot. The last of its `counts` is of the gaps."""

    counts: Floats
    variances: Floats
    sums: Floats
    """Of the powers of its clipped numbers, and last of +1 for each whole number and −1 for each other."""
    sum_variances: Floats


@dataclass(frozen=True)
class SummaryQuery:
    """A number is taken as u = (number − centre) / radius, clipped at ±1.

    Its powers get `shares` of its squared length. Its bin's mark gets all that they cannot use anywhere in that bin,
    which is nearly everything where most rows lie.
    """

    all_variables: Sequence[Variable]
    look: bool
    """A look leaves out the groups and the columns of categories."""
    edges: Floats
    """As (columns of numbers, slots or 1, edges). A bin holds its lower edge."""
    clips: Floats
    """Each column's centre and radius."""
    shares: Floats

    def arrays(self) -> Arrays:
        """As it is sent."""
        return {"look": np.array(int(self.look)), "edges": self.edges, "clips": self.clips, "shares": self.shares}

    @classmethod
    def checked(cls, query: Query, variables: Sequence[Variable], slots: int) -> "SummaryQuery":
        """It raises `UnfitError` for one that could make a vector longer than 1."""
        count = sum(not variable.categories for variable in variables)
        edges, clips = numbers_in(query, "edges", count, None, None), numbers_in(query, "clips", count, 2)
        shares = numbers_in(query, "shares", POWERS + 1)
        if edges.shape[1] not in (1, slots) or edges.shape[2] > _MOST_EDGES or (np.diff(edges) < 0).any():
            raise UnfitError("its edges were too many, or out of order")
        if (clips[:, 1] <= 0).any() or (shares < 0).any() or shares.sum() > 0.99:
            raise UnfitError("its clips or its shares were out of range")
        return cls(variables, bool(numbers_in(query, "look")), edges, clips, shares)

    @cached_property
    def variables(self) -> list[Variable]:
        """Those that it asks about. The numbers come first."""
        numbers = [one for one in self.all_variables if not one.categories]
        return numbers + [one for one in self.all_variables if one.categories and not self.look]

    @cached_property
    def starts(self) -> Ints:
        """Of each variable in a slot, and last the slot's size. The count of rows is at 0."""
        for_numbers = self.edges.shape[2] + 1 + len(self.shares)
        return np.cumsum([1, *(1 + (len(one.categories or ()) or for_numbers) for one in self.variables)])

    @np.errstate(over="ignore")
    def _clipped(self, column: int, numbers: Floats) -> Floats:
        return np.asarray(((numbers - self.clips[column, 0]) / self.clips[column, 1]).clip(-1, 1))

    def _marks(self, column: int) -> Floats:
        """What a row adds to its bin, or last to the gaps, for each row of the column's edges."""
        ends = np.ones((self.edges.shape[1], self.edges.shape[2] + 2))
        ends[:, 1:-1] = self._clipped(column, self.edges[column]) ** 2
        farthest = np.maximum(ends[:, :-1], ends[:, 1:])
        used = self.shares[-1] + sum(self.shares[power] * farthest ** (power + 1) for power in range(POWERS))
        return np.column_stack([np.sqrt(1 - used), np.ones(len(ends))])

    def entries(self, features: NDArray[Any], slots: Ints) -> Entries:
        """For rows that are in these `slots`."""
        weights, ones = column_weights(self.variables), np.ones(len(features), dtype=np.int64)
        yield 0 * ones, weights[0] * ones
        for column, variable in enumerate(self.variables):
            values, start, weight = variable.values(features), self.starts[column], weights[column + 1]
            known = ~np.isnan(values)
            if variable.categories:
                yield start + np.where(known, values, len(variable.categories)).astype(np.int64), weight * ones
                continue
            edges, gaps = self.edges[column], self.edges.shape[2] + 1
            own, bins = slots * (len(edges) > 1), gaps * ones
            for slot in np.flatnonzero(np.bincount(own)):
                chosen = known & (own == slot)
                bins[chosen] = np.searchsorted(edges[slot], values[chosen], side="right")
            yield start + bins, weight * self._marks(column)[own, bins]
            clipped = np.where(known, self._clipped(column, values), 0)
            for place in np.flatnonzero(self.shares):
                power = (
                    clipped ** (place + 1) if place < POWERS else np.where(values == values.round(), 1.0, -1) * known
                )
                yield (start + gaps + 1 + place) * ones, weight * np.sqrt(self.shares[place]) * power

    def read(self, sums: Floats, noise: float, slot: int = 0) -> tuple[ColumnSums, list[ColumnSums]]:
        """One slot's `sums`, as the count of its rows and as each variable."""
        found, weights = [], column_weights(self.variables)
        for column, (part, weight) in enumerate(zip(np.split(sums, self.starts[:-1]), weights, strict=True), -1):
            scales, cut = np.full(len(part), weight), len(part)
            if 0 <= column < len(self.edges):
                marks, cut = self._marks(column)[slot * (self.edges.shape[1] > 1)], cut - len(self.shares)
                scales *= np.concatenate([marks, np.sqrt(np.where(self.shares, self.shares, 1))])
            values, variances = part / scales, (noise / scales) ** 2
            counts = values[:cut] if noise else values[:cut].round(9)
            found.append(ColumnSums(counts, variances[:cut], values[cut:], variances[cut:]))
        return found[0], found[1:]


class SummarySums(SlottedStatistic):
    """The columns and the groups are the contract's. A query can only move the bins and the clips."""

    def _checked(self, query: Query) -> SummaryQuery:
        return SummaryQuery.checked(query, described(self.terms, self.variables), len(self.weights(query)))

    def slot_size(self, query: Query) -> int:
        return int(self._checked(query).starts[-1])

    def entries(self, features: NDArray[Any], slots: Ints, query: Query) -> Entries:
        return self._checked(query).entries(features, slots)
