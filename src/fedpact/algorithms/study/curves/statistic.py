"""The curves' one statistic: how many had the event in each piece of time, and how many left in it."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedpact.algorithms.study.tallies.locating import FOR_WHOLENESS
from fedpact.algorithms.study.tallies.statistic import Entries, SlottedStatistic, numbers_in
from fedpact.arrays import Floats, Ints
from fedpact.contract import StudyTerms
from fedpact.federation.statistic import Query, UnfitError
from fedpact.studies.formula import parse_formula
from fedpact.studies.outcome import OutcomeColumn
from fedpact.studies.variables import Variables

LOOK_WEIGHT = math.sqrt(1 - FOR_WHOLENESS)
_MOST_PIECES = 500


def survival_outcome(terms: StudyTerms, variables: Variables) -> OutcomeColumn:
    """It raises `SettingError` unless the study has an event and its time."""
    return OutcomeColumn.of(terms, parse_formula(terms.formula or ""), variables)


class PieceCounts(NamedTuple):
    """One slot. A row that leaves within a piece is split: the part of the piece that it saw goes to `late`.

    So those at risk in a piece are all who reach it, less the `early` ones. A look splits none, and has no `late`.
    """

    events: Floats
    early: Floats
    late: Floats
    beyond: float
    """Those who are followed past the last piece."""
    signs: float
    """In a look: the count of times that are whole numbers, less that of the others."""

    @classmethod
    def of(cls, sums: Floats) -> "PieceCounts":
        """From a slot's sums."""
        events, early, late = sums[:-2].reshape(3, -1)
        return cls(events, early, late, float(sums[-2]), float(sums[-1]))

    @property
    def reaching(self) -> Floats:
        """Each piece, and last what lies beyond them."""
        return np.append(self.events + self.early + self.late, self.beyond)[::-1].cumsum()[::-1]

    @property
    def at_risk(self) -> Floats:
        """In each piece."""
        return self.reaching[:-1] - self.early

    @property
    def risk_cells(self) -> Floats:
        """How many noised cells each of those is the sum of."""
        return np.arange(3 * len(self.events), 0, -3, dtype=np.float64)


def cell_slopes(by_events: Floats, by_risk: Floats) -> Floats:
    """A figure's slopes by each cell, from those by each piece's events and by its number at risk."""
    so_far = by_risk.cumsum(axis=-1)
    return np.concatenate([by_events + so_far, so_far - by_risk, so_far, so_far[..., -1:]], axis=-1)


class CurveSums(SlottedStatistic):
    """The event, the time and the groups are the contract's. A query can only move the ends of the pieces."""

    @cached_property
    def _outcome(self) -> OutcomeColumn:
        return survival_outcome(self.terms, self.variables)

    def slot_size(self, query: Query) -> int:
        edges = numbers_in(query, "edges", None)
        if not 0 < len(edges) <= _MOST_PIECES or (np.diff(edges, prepend=0) <= 0).any() or not self._outcome.time:
            raise UnfitError("its pieces of time were too many, or out of order")
        return 3 * len(edges) + 2

    def entries(self, features: NDArray[Any], slots: Ints, query: Query) -> Entries:
        outcome, ends = self._outcome, numbers_in(query, "edges", None)
        values = {one.name: one.values(features) for one in (outcome.variable, outcome.time) if one}
        times, events, count = outcome.times(values), outcome.values(values), len(ends)
        known = ~np.isnan(times + events)
        times = np.where(known, times, 0)
        pieces = np.searchsorted(ends, times)
        is_within, has_left, own = pieces < count, (pieces < count) & (events != 1), np.minimum(pieces, count - 1)
        places = np.where(is_within, pieces + count * has_left, 3 * count)
        if numbers_in(query, "look"):
            yield places, known * LOOK_WEIGHT
            signs = np.where(times == times.round(), 1.0, -1.0)
            yield np.full(len(times), 3 * count + 1), known * signs * math.sqrt(FOR_WHOLENESS)
            return
        starts = np.append(0, ends)[own]
        seen = np.where(has_left, ((times - starts) / (ends[own] - starts)).clip(0, 1), 0)
        yield places, known * (1 - seen)
        yield 2 * count + own, known * seen
