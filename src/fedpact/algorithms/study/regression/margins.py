"""A first look: a histogram of each of the formula's columns, and a count of the rows that are left out.

Stated ranges say little about where the rows lie. Rows that are made up from these histograms say enough to start from.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedpact.arrays import Bools, Floats, Ints
from fedpact.federation.statistic import Arrays, Query, UnfitError
from fedpact.studies.design import RegressionDesign
from fedpact.studies.variables import Values, Variable

_BINS = 28
_FINE_BINS = 8  # halving towards 0, where amounts crowd
_FOR_COUNTS = 0.1  # the share of a person's squared length, for each of its two counts
_CROWDED = 0.8


class Counts(NamedTuple):
    """Of those who are used, of their rows, and of the rows that are left out. `error` is the noise on the last two."""

    persons: float
    rows: float
    left_out: float
    error: float


@dataclass(frozen=True)
class MarginQuery:
    """`edges` has a row for each of the design's variables. A person counts for at most `most_rows` rows."""

    design: RegressionDesign
    edges: Floats
    most_rows: float

    @classmethod
    def first(cls, design: RegressionDesign, most_rows: float) -> "MarginQuery":
        """Over each variable's range."""
        return cls(design, np.array([_first_edges(variable) for variable in design.variables]), most_rows)

    def arrays(self) -> Arrays:
        """As it is sent."""
        return {"edges": self.edges, "scales": np.array([self.most_rows])}

    @classmethod
    def checked(cls, query: Query, design: RegressionDesign) -> "MarginQuery":
        """It raises `UnfitError` for a query of another shape."""
        edges, (most_rows,) = query.array("edges", len(design.variables), _BINS + 1), query.array("scales", 1)
        if not 1 <= most_rows < 1e100:
            raise UnfitError("its cap on a person's rows was out of range")
        return cls(design, edges.astype(float), float(most_rows))

    def _levels(self, variable: Variable) -> Sequence[int] | None:
        """Its possible values, if it is taken as categories."""
        if variable.categories:
            return range(len(variable.categories))
        return variable.whole_values if variable in self.design.discrete else None

    @property
    def _lengths(self) -> list[int]:
        """The last cell is for gaps. A time has its bins twice: for the censored, and for events."""
        time = self.design.outcome.time
        return [len(self._levels(one) or range(_BINS * (1 + (one == time)))) + 1 for one in self.design.variables]

    @property
    def size(self) -> int:
        """The length of a person's vector. With a time, its last number is +1 if that is whole, and else −1."""
        return 3 + sum(self._lengths) + bool(self.design.outcome.time)

    @property
    def _each(self) -> float:
        return float(np.sqrt((1 - 2 * _FOR_COUNTS) / (len(self.design.variables) + bool(self.design.outcome.time))))

    def total(self, values: Values, complete: Bools, persons: Ints) -> Floats:
        """A person's histograms are the means of those of its complete rows."""
        held, used = np.bincount(persons), np.bincount(persons, complete)
        capped = 1 / np.maximum(self.most_rows, held)
        counts = np.array([np.count_nonzero(used), used @ capped, (held - used) @ capped])
        weights, histograms = complete / np.maximum(1, used[persons]), []
        for variable, edges, length in zip(self.design.variables, self.edges, self._lengths, strict=True):
            found = values[variable.name]
            if levels := self._levels(variable):
                cells = np.where(np.isin(found, levels), found - levels[0], np.nan)
            else:
                cells = np.where(np.isnan(found), np.nan, (found[:, None] > edges[1:-1]).sum(axis=1))
            if variable == self.design.outcome.time:
                cells += _BINS * self.design.outcome.values(values)
            histograms.append(np.bincount(np.nan_to_num(cells, nan=length - 1).astype(int), weights, length))
        if time := self.design.outcome.time:
            histograms.append(np.array([weights @ np.where(values[time.name] == values[time.name].round(), 1, -1)]))
        return np.concatenate([counts * np.sqrt(_FOR_COUNTS), np.concatenate(histograms) * self._each])

    def counts(self, total: Floats, noise: float) -> Counts:
        """What a `total` says of how many there are."""
        scale = np.array([1, self.most_rows, self.most_rows, self.most_rows]) / np.sqrt(_FOR_COUNTS)
        return Counts(*(np.append(total[:3], noise) * scale).tolist())

    def _histograms(self, total: Floats, noise: float) -> list[Floats]:
        """A little noise in a far bin would pass for a wide spread, so it is cut. No category is taken for empty."""
        found, noise = [], noise / self._each
        parts = np.split(total[3:] / self._each, np.cumsum(self._lengths))[:-1]
        for variable, counts in zip(self.design.variables, parts, strict=True):
            least = max(noise, 0.5)
            if self._levels(variable):
                kept = np.maximum(counts, least)
            else:
                clear = counts > min(2.5 * noise, counts[:-1].max() / 3)
                if variable == self.design.outcome.time and not clear[_BINS:-1].any():
                    clear[_BINS:-1] = True  # rare events may fill no bin above the noise, and a start needs some
                kept = np.where(clear, counts, 0)[:-1].clip(1e-9)
                # A tail that sinks below the noise is taken to go on halving.
                for at in range(1, _BINS) if noise and variable != self.design.outcome.time else ():
                    if not clear[at:].any():
                        kept[at] = min(kept[at - 1] / 2, max(counts[at], 0) + noise / 2, 2.5 * noise)
                kept = np.append(kept, max(counts[-1], least))
            found.append(kept / kept.sum())
        return found

    def closer(self, total: Floats, noise: float) -> "MarginQuery | None":
        """With finer bins wherever most rows fell into two inner ones. None if there is no such variable."""
        edges = self.edges.copy()
        for place, (variable, shares) in enumerate(
            zip(self.design.variables, self._histograms(total, noise), strict=True)
        ):
            if len(shares) == _BINS + 1 and not self._levels(variable):
                pairs = shares[1 : _BINS - 2] + shares[2 : _BINS - 1]
                if pairs.max() > _CROWDED and np.count_nonzero(shares[:-1] > 0.02) <= 3:
                    at = int(pairs.argmax())
                    edges[place] = np.linspace(edges[place, at], edges[place, at + 4], _BINS + 1)
        return None if np.array_equal(edges, self.edges) else MarginQuery(self.design, edges, self.most_rows)

    def made_up(self, total: Floats, noise: float, count: int, rng: np.random.Generator) -> Values:
        """So many rows whose columns have these histograms, and are independent but for a time and its event."""
        values, outcome, had_event = dict[str, Floats](), self.design.outcome, None
        for variable, edges, shares in zip(
            self.design.variables, self.edges, self._histograms(total, noise), strict=True
        ):
            # Evenly spaced draws keep a rare category from being missed by chance.
            cells = np.searchsorted(shares.cumsum()[:-1], (rng.permutation(count) + 0.5) / count)
            if levels := self._levels(variable):
                found = (levels[0] + cells).astype(float)
            else:
                bins = cells % _BINS
                found = edges[bins] + rng.random(count) * np.diff(edges)[bins]
                if variable == outcome.time and total[-1] / self._each > self.counts(total, noise).persons / 2:
                    # A piece of time that ends just after many tied times would bias every hazard ratio.
                    found = np.minimum(np.ceil(found), np.floor(edges[bins + 1]))
                found = np.round(found) if _seems_whole(variable, found) else found
                had_event = cells >= _BINS if variable == outcome.time else had_event
            values[variable.name] = np.where(cells == len(shares) - 1, np.nan, found)
        if had_event is not None and (levels := self._levels(outcome.variable)):
            other = next(level for level in levels if level != outcome.event)
            values[outcome.variable.name] = np.where(had_event, outcome.event or 0.0, other)
        return values


def _seems_whole(variable: Variable, numbers: Floats) -> bool:
    """Whether a column with a range such as 0 to 1 has its rows at the whole numbers, as a mark does."""
    is_short = len(variable.whole_values or range(_BINS)) <= _BINS // 4
    return is_short and bool((np.abs(numbers - np.round(numbers)) < (variable.high - variable.low) / 20).mean() > 0.9)


def _first_edges(variable: Variable) -> Floats:
    low, high = variable.low, variable.high
    if not 0 <= low < high / 100:
        return np.linspace(low, high, _BINS + 1)
    even = np.linspace(low, high, _BINS - _FINE_BINS + 1)
    return np.concatenate([[low], low + (even[1] - low) / 2.0 ** np.arange(_FINE_BINS, 0, -1), even[1:]])
