"""A statistic whose vector is a few entries in a table. The table has a slot for all rows, and one for each group."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.algorithms.study.statistic import StudyStatistic
from fedpact.arrays import Floats, Ints
from fedpact.data.dataset import Examples
from fedpact.data.persons import PersonGroups
from fedpact.errors import SettingError
from fedpact.federation.statistic import Query, UnfitError
from fedpact.studies.summary_columns import Grouping

_FOR_ALL = 0.2  # the share of a row's squared length that goes to the slot of all rows, beside its group's
_FARTHEST = 1e200
Entries = Iterator[tuple[Ints, Floats]]
"""Each gives every row one place in its slot, and the number that it adds there."""


def slot_weights(grouping: Grouping) -> Floats:
    """All rows come first, then each group, and last the rows that are in none."""
    return np.sqrt([_FOR_ALL, *[1 - _FOR_ALL] * (len(grouping.names) + 1)] if grouping.names else [1.0])


def by_slot(total: Floats, noise: float, grouping: Grouping) -> tuple[Floats, Floats]:
    """Each slot's sums, and the noise on them. Least squares make the groups add up to all rows."""
    weights = slot_weights(grouping)
    sums, variances = total.reshape(len(weights), -1) / weights[:, None], weights**-2
    if noise and grouping.names:
        signs = np.where(np.arange(len(weights)), -1, 1)
        sums = sums - np.outer(signs * variances / variances.sum(), signs @ sums)
        variances = variances - variances**2 / variances.sum()
    return sums, noise * np.sqrt(variances)


def numbers_in(query: Query, name: str, *shape: int | None) -> Floats:
    """One of its arrays, which is refused unless it has plain numbers."""
    found = query.array(name, *shape)
    if found.dtype.kind not in "fiub" or not (np.abs(found.astype(np.float64)) <= _FARTHEST).all():
        raise UnfitError(f"its {name} had a number that is out of range")
    return found.astype(np.float64)


class SlottedStatistic(StudyStatistic):
    """A row's entries have distinct places, and squares that add up to at most 1. The slots' weights keep that so."""

    @abstractmethod
    def slot_size(self, query: Query) -> int:
        """It raises `UnfitError` for a query that it cannot answer."""

    @abstractmethod
    def entries(self, features: NDArray[Any], slots: Ints, query: Query) -> Entries:
        """For rows that are in these `slots`."""

    @cached_property
    def grouping(self) -> Grouping:
        """That of the contract."""
        return Grouping.of(self.terms, self.variables)

    def weights(self, query: Query) -> Floats:
        """Of each slot. A first look has no groups."""
        return slot_weights(Grouping() if numbers_in(query, "look") else self.grouping)

    def size(self, query: Query) -> int:
        try:
            return len(self.weights(query)) * self.slot_size(query)
        except SettingError:
            raise UnfitError("its study does not fit the columns") from None

    def vectors(self, rows: Examples, query: Query) -> NDArray[Any]:
        vectors = np.zeros((len(rows), self.size(query)))
        with np.errstate(all="ignore"):
            for places, values in self._placed(rows, query):
                vectors[np.arange(len(rows)), places] += values
        return vectors

    @np.errstate(all="ignore")
    def total(self, rows: Examples, query: Query, site: str) -> Floats:
        total = np.zeros(self.size(query))
        weights = 1.0 if rows.persons is None else PersonGroups.of(rows.persons).weights
        for places, values in self._placed(rows, query) if len(rows) else ():
            total += np.bincount(places, values * weights, len(total))
        return total

    def _placed(self, rows: Examples, query: Query) -> Entries:
        weights, size, everyone = self.weights(query), self.slot_size(query), np.zeros(len(rows), dtype=np.int64)
        for slots in [everyone, 1 + self.grouping.places(rows.features)] if len(weights) > 1 else [everyone]:
            starts, scales = slots * size, weights[slots]
            for places, values in self.entries(rows.features, slots, query):
                yield starts + places, values * scales
