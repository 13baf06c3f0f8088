"""The mean of a summary's releases, as the cells of its table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fedpact.algorithms.study.summary.binning import Binning, range_edges
from fedpact.algorithms.study.summary.figures import Figure, Tally, count_figure, joint_count
from fedpact.algorithms.study.summary.ranks import exact_quartiles
from fedpact.algorithms.study.summary.statistic import ColumnSums, SummaryQuery
from fedpact.arrays import Bools, Floats
from fedpact.studies.results import Measure, SummaryCell
from fedpact.studies.summary_dates import date_of
from fedpact.studies.variables import Variable

_LOCATIONS: tuple[Measure, ...] = ("mean", "deviation", "lower quartile", "median", "upper quartile")
_SEEN, _SURE = 2.0, 3.5  # deviations of the noise, by which rows outside the range are kept, and reported


@dataclass(frozen=True)
class SummaryTable:
    """`binnings` and `brackets` go by the query's columns of numbers. Only exact sums have brackets."""

    asked: SummaryQuery
    binnings: Sequence[Binning]
    brackets: Floats | None
    by_person: bool

    def cells(
        self, order: Sequence[Variable], groups: Sequence[str], sums: Floats, noises: Floats
    ) -> list[SummaryCell]:
        """The groups' sizes come first, and then each column: for all rows, and for each group."""
        names = [None, *groups]
        read = [self.asked.read(sums[slot], float(noises[slot])) for slot in range(len(names))]
        live = [self._live(column, found) for column, found in enumerate(read[0][1])]
        cells, tallies = list[SummaryCell](), list[list[Tally]]()
        for name, (rows, columns) in zip(names, read, strict=True):
            kept = [
                replace(one, counts=one.counts * used, variances=one.variances * used)
                for one, used in zip(columns, live, strict=True)
            ]
            total = joint_count([rows, *kept])
            cells.append(SummaryCell(column=None, group=name, measure="count", **count_figure(*total)._asdict()))
            tallies.append([Tally(one, *total) for one in kept])
        for variable in order:
            column = self.asked.variables.index(variable)
            for slot, name in enumerate(names):
                for measure, figure, more in self._figures(column, slot, tallies[slot][column], tallies[0][column]):
                    fields = {**figure._asdict(), **more}
                    if variable.is_date and measure in _LOCATIONS:
                        fields |= _as_date(measure, figure)
                    cells.append(SummaryCell(column=variable.name, group=name, measure=measure, **fields))
        return cells

    def _outside(self, column: int, size: int) -> Bools:
        """Marks the bins below the stated range, and those above it."""
        variable, binning = self.asked.variables[column], self.binnings[column]
        start, end = range_edges(variable.low, variable.high, binning.is_whole)
        return _between(binning.edges, np.array([-np.inf, end]), np.array([start, np.inf]), size)

    def _live(self, column: int, overall: ColumnSums) -> Bools:
        """Bins that only pad the query would add only noise, as would those outside the range if no row is seen."""
        live = np.ones(len(overall.counts), dtype=bool)
        if column < len(self.binnings):
            live[1:-2] = np.diff(self.binnings[column].edges) > 0
            seen = overall.counts > _SEEN * np.sqrt(overall.variances)
            for side in self._outside(column, len(live)):
                live &= ~side | seen[side].any()
        return live

    def _figures(
        self, column: int, slot: int, tally: Tally, overall: Tally
    ) -> Iterator[tuple[Measure, Figure, Mapping[str, Any]]]:
        variable, each = self.asked.variables[column], np.eye(len(tally.counts), dtype=bool)
        yield "count", tally.count(~each[-1]), {}
        yield "gaps", tally.count(each[-1]), {}
        if variable.categories:
            for level, figure in zip(variable.categories, tally.shares(each[:-1]), strict=True):
                yield "share", figure, {"level": level}
            return
        binning = self.binnings[column]
        written: Callable[..., str] = date_of if variable.is_date else "{:,.12g}".format
        outside = np.asarray(self._outside(column, len(each)).any(axis=0))
        if outside @ overall.counts > _SURE * np.sqrt(overall.noise(outside)) + 1e-6:
            note = f"They lie outside {written(variable.low)} to {written(variable.high)}, and count like the others."
            yield "outside", tally.count(outside)._replace(note=note), {}
        figures = tally.moments(binning, variable.low, variable.high)
        if self.brackets is None or tally.refusal:
            figures += tally.quartiles(binning, figures[1].estimate or 0.0)
        else:
            exact = exact_quartiles(self.brackets[column, slot], tally.known, self.by_person)
            figures += [Figure(*ends, noise_share=0.0) for ends in exact]
        for measure, figure in zip(_LOCATIONS, figures, strict=True):
            yield measure, figure, {}
        ends = [None, *binning.bars.tolist(), None]
        bins = _between(binning.edges, np.r_[-np.inf, binning.bars], np.r_[binning.bars, np.inf], len(each))
        is_used = bins @ (overall.sums.variances + overall.sums.counts**2) > 0
        for place, figure in enumerate(tally.shares(bins)):
            start, end = ends[place : place + 2]
            if start is not None and end is not None:
                last = end - 1 if binning.is_whole else end
                level = written(start) if last == start else f"{written(start)} to {written(last)}"
            elif is_used[place]:
                level = f"{written(ends[-2])} and above" if end is None else f"below {written(end)}"
            else:
                continue
            yield "bin", figure, {"level": level, "start": start, "end": end, "is_date": variable.is_date}


def _between(edges: Floats, starts: Floats, ends: Floats, size: int) -> Bools:
    """For each start and end: marks the cells, of so many, whose bins lie between them."""
    cells = np.zeros((len(starts), size), dtype=bool)
    cells[:, : len(edges) + 1] = (np.r_[-np.inf, edges] >= starts[:, None]) & (np.r_[edges, np.inf] <= ends[:, None])
    return cells


def _as_date(measure: Measure, figure: Figure) -> dict[str, Any]:
    if measure == "deviation":
        return {"note": figure.note or "In days."}
    return {"is_date": True, "date": None if figure.estimate is None else date_of(figure.estimate)}
