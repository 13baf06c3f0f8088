"""Find what the others would bring, for each line that one owner might take.

Arrays have a row for each owner and a column for each line, and column 0 is staying out. For owner i and its line ℓ, a
search gives

    W(ℓ) = the most of  worth(ℓ and the others' lines) − the others' costs

Nothing in row i of the costs may reach that result. The price lists are truthful however rough it is otherwise.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fedpact.arrays import Bools, Floats, Ints

MOST_COMBINATIONS = 150_000
Worth = Callable[[Floats], Floats]
"""Of the sum of some owners' terms, on the last axis."""
_POINTS = 13  # tried along a chain at each of its narrowing looks
_MOST_POLISHED = 10  # owners
_AT_ONCE = 20_000
_MOST_KEPT = 50_000


class Search(Protocol):
    """It is made for one table of costs."""

    def best_of_others(self, owner: int) -> Floats:
        """W for each of the owner's lines."""


def worth_of_all(terms: Floats, counts: Sequence[int], worth: Worth) -> Floats | None:
    """The worth of every choice of lines, with an axis for each owner. None if there are too many."""
    if len(counts) > math.log2(MOST_COMBINATIONS) or math.prod(counts) > MOST_COMBINATIONS:
        return None
    found = np.empty(math.prod(counts))
    for start in range(0, len(found), _AT_ONCE):
        lines = np.unravel_index(np.arange(start, min(start + _AT_ONCE, len(found))), counts)
        found[start : start + _AT_ONCE] = worth(
            np.sum([row[line] for row, line in zip(terms, lines, strict=True)], axis=0)
        )
    return found.reshape(counts)


@dataclass(frozen=True)
class ExactSearch:
    """Tries every choice of the others' lines."""

    worth: Floats
    costs: Floats

    def best_of_others(self, owner: int) -> Floats:
        """W for each of the owner's lines."""
        theirs = np.zeros(())
        for other, count in enumerate(self.worth.shape):
            if other != owner:
                theirs = np.add.outer(theirs, self.costs[other, :count])
        found = np.full(self.costs.shape[1], -np.inf)
        count = self.worth.shape[owner]
        found[:count] = (np.moveaxis(self.worth, owner, 0) - theirs).reshape(count, -1).max(axis=1)
        return found


@dataclass(frozen=True)
class Chain:
    """Moves of one owner to a more useful line, from the cheapest for its use to the dearest.

    Without one owner's moves it is just the chain of the others, as an owner's moves depend on its own costs alone.
    """

    owners: Ints
    lines: Ints
    changes: Floats
    """What each move adds to the terms, and in the last column to the costs."""

    @classmethod
    def of(cls, terms: Floats, costs: Floats, uses: Floats) -> "Chain":
        """Each owner's moves follow the lower hull of its lines' costs against their `uses`."""
        every, at = np.arange(len(costs)), np.zeros(len(costs), dtype=np.int64)
        last_rate, moves = np.full(len(costs), -np.inf), []
        for _ in range(costs.shape[1]):
            more = uses - uses[every, at, None]
            with np.errstate(divide="ignore", invalid="ignore"):
                rates = np.where(more > 0, (costs - costs[every, at, None]) / more, np.inf)
            best, rate = rates.argmin(axis=1), rates.min(axis=1)
            moving = np.flatnonzero(rate < np.inf)
            last_rate = np.maximum(last_rate, rate)  # rounding must not put an owner's moves out of order
            moves.append((last_rate[moving], moving, at[moving], best[moving]))
            at[moving] = best[moving]
            if not len(moving):
                break
        rate, owners, before, after = (np.concatenate(column) for column in zip(*moves, strict=True))
        order = np.lexsort((np.arange(len(rate)), owners, rate))
        owners, before, after = owners[order], before[order], after[order]
        changes = np.column_stack(
            [terms[owners, after] - terms[owners, before], costs[owners, after] - costs[owners, before]]
        )
        return cls(owners, after, changes)

    def lines_after(self, members: Bools, moves: int) -> Ints:
        """Each owner's line after so many moves of the `members`."""
        lines = np.zeros(len(members), dtype=np.int64)
        for move in np.flatnonzero(members[self.owners])[:moves]:
            lines[self.owners[move]] = self.lines[move]
        return lines


class LineWorths:
    """The worth of each of an owner's lines beside some others' terms. Many bids meet the same ones, so it is kept."""

    def __init__(self, terms: Floats, worth: Worth) -> None:
        self.terms, self.of_sums = terms, worth
        self._known: dict[tuple[int, bytes], Floats] = {}

    def beside(self, others: Floats, owner: int) -> Floats:
        """A row for each row of `others`, and a column for each line."""
        if len(self._known) > _MOST_KEPT:
            self._known.clear()
        keys = [(owner, row.tobytes()) for row in others]
        if new := [place for place, key in enumerate(keys) if key not in self._known]:
            found = self.of_sums(others[new, None] + self.terms[owner])
            self._known.update(zip((keys[place] for place in new), found, strict=True))
        return np.array([self._known[key] for key in keys])


class ChainSearch:
    """Tries the others' lines at each point of a few chains, one for each measure of a line's use.

    In a small market, each of the others is then moved in turn to its best line.
    """

    def __init__(self, worths: LineWorths, costs: Floats, measures: Sequence[Floats], scale: float = 1.0) -> None:
        self._worths, self._terms, self._costs, self._scale = worths, worths.terms, costs, scale
        self._chains = [Chain.of(worths.terms, costs, uses) for uses in measures]

    def best_of_others(self, owner: int) -> Floats:
        """W for each of the owner's lines."""
        return self.best_beside(self._terms[owner], np.arange(len(self._costs)) != owner)[0]

    def best_beside(self, given: Floats, members: Bools, *, with_lines: bool = False) -> tuple[Floats, Ints | None]:
        """For each row of `given` terms: the most that the `members` make of it, and perhaps their lines for that."""
        parts = [chain.changes[members[chain.owners]] for chain in self._chains]
        totals = np.zeros((len(parts), 1 + max(map(len, parts)), given.shape[1] + 1))
        for total, part in zip(totals, parts, strict=True):
            np.cumsum(part, axis=0, out=total[1 : 1 + len(part)])
        found, points = self._best_points(given, totals, np.array([len(part) for part in parts]))
        polished = len(members) <= _MOST_POLISHED and members.any()
        if not (polished or with_lines):
            return found.max(axis=0), None
        starts = [(chain, points[chain, row]) for row, chain in enumerate(found.argmax(axis=0))]
        known = {start: self._chains[start[0]].lines_after(members, start[1]) for start in set(starts)}
        lines = np.array([known[start] for start in starts])
        return self._polished(given, members, lines) if polished else (found.max(axis=0), lines)

    def _best_points(self, given: Floats, totals: Floats, lengths: Ints) -> tuple[Floats, Ints]:
        """For each chain and each row of `given`: the best result, and after how many moves."""
        low = np.zeros((len(totals), len(given), 1), dtype=np.int64)
        high, chains = low + lengths[:, None, None], np.arange(len(totals))[:, None, None]
        while True:
            widest = int((high - low).max())
            points = low + ((high - low) * np.linspace(0, 1, min(_POINTS, widest + 1))).round().astype(np.int64)
            sums = totals[chains, points]
            found = self._scale * self._worths.of_sums(sums[..., :-1] + given[:, None]) - sums[..., -1]
            best = found.argmax(axis=-1, keepdims=True)
            if widest < _POINTS:
                return found.max(axis=-1), np.take_along_axis(points, best, -1)[..., 0]
            low = np.take_along_axis(points, (best - 1).clip(min=0), -1)
            high = np.take_along_axis(points, (best + 1).clip(max=_POINTS - 1), -1)

    def _polished(self, given: Floats, members: Bools, lines: Ints) -> tuple[Floats, Ints]:
        others, found = np.flatnonzero(members), np.zeros(len(given))
        for _ in range(2):
            before = lines.copy()
            for other in others:
                lines[:, other] = 0
                rest = given + self._terms[others, lines[:, others]].sum(axis=1)
                paid = self._costs[others, lines[:, others]].sum(axis=1, keepdims=True) + self._costs[other]
                results = self._scale * self._worths.beside(rest, int(other)) - paid
                lines[:, other], found = results.argmax(axis=1), results.max(axis=1)
            if (lines == before).all():
                break
        return found, lines
