"""A summary's releases: four looks find each column's bulk, two its tails, and the others are the table."""

import math
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, ClassVar

import numpy as np

from fedpact.algorithms.study.part import StudySetting, Total
from fedpact.algorithms.study.summary.binning import Binning, Sighting
from fedpact.algorithms.study.summary.figures import joint_count
from fedpact.algorithms.study.summary.ranks import cuts_of, narrowed, wanted_ranks
from fedpact.algorithms.study.summary.statistic import POWERS, ColumnSums, SummaryQuery, SummarySums, column_weights
from fedpact.algorithms.study.summary.table import SummaryTable
from fedpact.algorithms.study.tallies.locating import FOR_WHOLENESS, LOOKS, Whereabouts, are_whole
from fedpact.algorithms.study.tallies.releases import ROUNDS_ALONE, UNFINISHED, AveragingPart
from fedpact.algorithms.study.tallies.statistic import by_slot
from fedpact.arrays import Floats
from fedpact.contract import StudyTerms
from fedpact.federation.statistic import Arrays
from fedpact.studies.results import SummaryCell
from fedpact.studies.summary_columns import Grouping, described

_ALL_LOOKS = LOOKS + 2
_TABLE_SHARES = np.array([0.42, 0.28, 0.02, 0.02, 0.0])
_LOOK_SHARES = np.array([0.0] * POWERS + [FOR_WHOLENESS])
_NO_SHARES = np.zeros(POWERS + 1)


class Summary(AveragingPart):
    """Exact sums need the table but once. Their further releases close in on the quartiles."""

    STATISTICS: ClassVar = {"summary": SummarySums}

    def __init__(self, setting: StudySetting) -> None:
        super().__init__(setting)
        self._variables = described(setting.terms, setting.variables)
        self._numbers = [variable for variable in self._variables if not variable.categories]
        self._grouping = Grouping.of(setting.terms, setting.variables)

    @classmethod
    def rounds_needed(cls, terms: StudyTerms) -> int:
        return ROUNDS_ALONE * bool(terms.describe)

    def query(self) -> Arrays:
        return self._next().arrays()

    def _next(self) -> SummaryQuery:
        if "brackets" in self._state:
            return replace(self._table_query(), edges=cuts_of(self._state["brackets"]), shares=_NO_SHARES)
        if (looks := len(self._kept("look"))) == _ALL_LOOKS or not self._numbers:
            return self._table_query()
        if looks < LOOKS:
            return self._look([sighting.whereabouts.next_edges() for sighting in self._sightings()], _LOOK_SHARES)
        return self._look([sighting.ladder(not self._state["noise"]) for sighting in self._sightings()], _NO_SHARES)

    def _look(self, edges: Any, shares: Floats) -> SummaryQuery:
        clips = np.tile([0.0, 1.0], (len(self._numbers), 1))
        return SummaryQuery(self._variables, True, np.array(edges)[:, None], clips, shares)

    def _table_query(self) -> SummaryQuery:
        binnings = self._binnings()
        edges = np.array([one.edges for one in binnings])[:, None] if binnings else np.zeros((0, 1, 1))
        clips = np.array([(binning.centre, binning.radius) for binning in binnings]).reshape(-1, 2)
        return SummaryQuery(self._variables, False, edges, clips, _TABLE_SHARES)

    def take(self, total: Total) -> None:
        if (asked := self._next()).look:
            self._keep(look=total.values, edges=asked.edges[:, 0], noises=total.noise)
            if len(self._kept("look")) == _ALL_LOOKS:
                self._lay_out()
            return
        if "brackets" not in self._state:
            self._average(total)
        if self._numbers and not total.noise:
            self._close_in(asked, total)

    def _seen(self, looks: slice, shares: Floats) -> list[tuple[ColumnSums, list[ColumnSums]]]:
        kept = list(zip(self._kept("edges"), self._kept("look"), self._kept("noises"), strict=True))
        return [self._look(edges, shares).read(sums, noise) for edges, sums, noise in kept[looks]]

    def _sightings(self) -> list[Sighting]:
        if not (seen := self._seen(slice(LOOKS), _LOOK_SHARES)):
            return [Sighting(Whereabouts.of(one.low, one.high, [], [], 0, 0), 0, False) for one in self._numbers]
        rows, variance = joint_count([part for count, columns in seen for part in (count, *columns)])
        found = []
        for column, variable in enumerate(self._numbers):
            looks = [columns[column] for _, columns in seen]
            gaps, gap_noise = _mean_of([(look.counts[-1], look.variances[-1]) for look in looks])
            known = rows - gaps * (gaps > 2 * gap_noise)
            signs, noise = _mean_of([(look.sums[-1], look.sum_variances[-1]) for look in looks])
            edges, counts = [one[column] for one in self._kept("edges")[:LOOKS]], [look.counts[:-1] for look in looks]
            at = Whereabouts.of(variable.low, variable.high, edges, counts, math.sqrt(looks[-1].variances[0]), known)
            is_whole = are_whole(signs, math.sqrt(noise**2 + variance), known) and abs(at.low) + abs(at.high) < 1e12
            found.append(Sighting(at, known, is_whole))
        return found

    def _lay_out(self) -> None:
        ladders = [columns for _, columns in self._seen(slice(LOOKS, None), _NO_SHARES)]
        weight = column_weights([*self._numbers, *(one for one in self._variables if one.categories)])[1]
        mean_noise = self._noise_after(_ALL_LOOKS) / weight / math.sqrt(_TABLE_SHARES[0])
        binnings = []
        for column, sighting in enumerate(self._sightings()):
            counts, noise = _mean_of([(one[column].counts[:-1], one[column].variances[0]) for one in ladders])
            binnings.append(sighting.binning(counts, noise, mean_noise, len(self._grouping.names) or 1))
        size = max(len(binning.edges) for binning in binnings)
        for column, binning in enumerate(binnings):
            padded = replace(binning, edges=np.pad(binning.edges, (0, size - len(binning.edges)), mode="edge"))
            self._state |= {f"{column} {name}": value for name, value in vars(padded).items()}

    def _binnings(self) -> list[Binning]:
        kept = ([self._state[f"{at} {field.name}"] for field in fields(Binning)] for at in range(len(self._numbers)))
        return [
            Binning(centre, radius, bars, edges, bool(whole), tails > 0)
            for centre, radius, bars, edges, whole, tails in kept
        ]

    def _close_in(self, asked: SummaryQuery, total: Total) -> None:
        sums, _ = by_slot(total.values, 0.0, self._grouping)
        brackets = np.zeros((len(self._numbers), len(sums), *wanted_ranks(1, False).shape, 2))
        brackets += np.array([binning.edges[[0, -1]] for binning in self._binnings()])[:, None, None, None]
        brackets = self._state.get("brackets", brackets).copy()
        for slot, own in enumerate(sums):
            for column, found in enumerate(asked.read(own, 0.0, slot)[1][: len(self._numbers)]):
                ranks = wanted_ranks(round(max(found.counts[:-1].sum(), 0), 6), self.setting.by_person)
                edges = asked.edges[column, slot * (asked.edges.shape[1] > 1)]
                brackets[column, slot] = narrowed(brackets[column, slot], ranks, edges, found.counts)
        self._state["brackets"] = brackets

    def result(self) -> Mapping[str, Any]:
        by_person = self.setting.by_person
        cells = [SummaryCell(column=one.name, group=None, measure="count", note=UNFINISHED) for one in self._variables]
        if mean := self._mean():
            table = SummaryTable(self._table_query(), self._binnings(), self._state.get("brackets"), by_person)
            cells = table.cells(
                self._variables, self._grouping.names, *by_slot(mean.values, mean.noise, self._grouping)
            )
        return {"summary": cells, "counted": "persons" if by_person else "rows"}


def _mean_of(found: list[tuple[Any, float]]) -> tuple[Any, float]:
    """From values with their variances: the mean, and its deviation."""
    return sum(value for value, _ in found) / len(found), math.sqrt(sum(noise for _, noise in found)) / len(found)
