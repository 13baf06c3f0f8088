"""A study's survival curves, with their bands, the numbers at risk and the test between groups."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fedpact.contract import StudyTerms
from fedpact.report import charts, drawing
from fedpact.report.document import Block, Chart, ReportSection, ReportTable
from fedpact.report.formatting import number
from fedpact.report.study_numbers import NOISY, decimals_for, fixed, group_name, group_tables, p_words, with_span
from fedpact.studies.formula import parse_formula
from fedpact.studies.results import CurvePoint, CurveSummary, StudyResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Curves = Mapping[str | None, Sequence[CurvePoint]]
_MOST_TIMES = 7


def _curves(study: StudyResult) -> _Curves:
    found = dict[str | None, list[CurvePoint]]()
    for point in study.curves:
        found.setdefault(point.group, []).append(point)
    return found


def _times(curves: _Curves) -> list[float]:
    """A few round ones, from 0."""
    longest = max(point.time for points in curves.values() for point in points)
    return drawing.round_ticks(0, max(longest, 0), _MOST_TIMES)


def _at(points: Sequence[CurvePoint], time: float) -> CurvePoint | None:
    """On the straight line between two points, as it is drawn. None beyond the curve's end."""
    times = [point.time for point in points]
    if time > times[-1]:
        return None
    keys = ("survival", "low", "high", "at_risk")
    found = {key: float(np.interp(time, times, [getattr(point, key) for point in points])) for key in keys}
    following = next(point for point in points if point.time >= time)
    return following.model_copy(update={**found, "time": time, "at_risk": round(found["at_risk"])})


def time_column(terms: StudyTerms) -> str:
    """The column with each row's length of follow-up."""
    return parse_formula(terms.formula or "").time or terms.time_column or "time"


def log_rank_words(study: StudyResult, by: str | None) -> Iterator[str]:
    """The test, or why there is none."""
    if not (test := study.log_rank):
        return
    if test.chi_square is None or test.p_value is None:
        yield f"The curves by “{by}” could not be compared. {test.note or ''}".strip()
        return
    degrees = f"{test.degrees} degree{'s' * (test.degrees != 1)} of freedom"
    words = f"The log-rank test between the curves by “{by}” gives χ² = {test.chi_square:,.1f} on {degrees}"
    yield f"{words}, {p_words(test.p_value)}. {test.note or ''}".strip()


def curves_sections(study: StudyResult, terms: StudyTerms) -> Iterator[ReportSection]:
    """The picture, and its figures as tables."""
    if not (study.curves or study.medians):
        return
    by, time, curves = terms.by, time_column(terms), _curves(study)
    headers = ["Group", study.counted.capitalize(), "Events", f"Median {time} (95% interval)"]
    rows = [
        [group_name(by, m.group), _count(m.count), _count(m.events), _median(m, m.group in curves)]
        for m in study.medians
    ]
    blocks: list[Block] = [*curves_chart(study, terms), ReportTable(headers, rows, is_result=True)]
    blocks += [
        f"“{group_name(by, one.group)}”: {one.note}" for one in study.medians if one.note and one.group not in curves
    ]
    if doubt := max((one.count_error or 0 for one in study.medians), default=0):
        blocks.append(f"The noise on those counts, and on the numbers at risk, is up to ±{1.96 * doubt:,.0f}.")
    blocks += log_rank_words(study, by)
    if curves:
        rows = [[number(at), *(_survival(_at(points, at)) for points in curves.values())] for at in _times(curves)[1:]]
        words = "The percentage with no event yet at each time, with its 95% interval."
        words += " These and the numbers at risk are read off the lines between the curves' points."
        words += f" {NOISY} Mostly noise." * any(cell.endswith(NOISY) for row in rows for cell in row)
        blocks += [*group_tables([time, *(group_name(by, group) for group in curves)], rows), words]
    yield ReportSection("Survival", blocks)


def _count(count: int | None) -> str:
    return "–" if count is None else f"{count:,}"


def _median(curve: CurveSummary, is_drawn: bool) -> str:
    if curve.median is None:
        return "not reached" if is_drawn else "–"
    decimals = decimals_for(curve.median / 10)
    low, high = ("not reached" if end is None else fixed(end, decimals) for end in (curve.low, curve.high))
    return f"{fixed(curve.median, decimals)} ({low} to {high})"


def _survival(point: CurvePoint | None) -> str:
    if point is None:
        return "–"
    return with_span(*(fixed(100 * x, 1) for x in (point.survival, point.low, point.high))) + NOISY * point.mostly_noise


def curves_chart(study: StudyResult, terms: StudyTerms) -> Iterator[Chart]:
    """Each group's curve, or that of all where there are no groups or too many."""
    curves = _curves(study)
    groups: _Curves = {group: points for group, points in curves.items() if group is not None}
    drawn: Mapping[str | None, Sequence[CurvePoint]] = (
        groups if 0 < len(groups) <= len(charts.COLOURS) else {g: p for g, p in curves.items() if g is None}
    )
    if not drawn:
        return
    caption = f"Kaplan–Meier {'curves' if len(drawn) > 1 else 'curve'}. A band is the 95% interval at each time."
    caption += " The groups are too many to draw." * (len(groups) > len(charts.COLOURS))
    caption += " A faint line is mostly noise." * any(point.mostly_noise for one in drawn.values() for point in one)
    test = study.log_rank.p_value if study.log_rank and drawn is groups else None
    draw = partial(_draw, drawn, _times(curves), terms, test)
    yield Chart(caption, draw, 3.9 + 0.22 * len(drawn), width=6.5, name="curves")


def _draw(curves: _Curves, times: Sequence[float], terms: StudyTerms, test: float | None, axes: "Axes") -> None:
    grid = axes.figure.add_gridspec(2, height_ratios=[13, len(curves)])
    axes.set_subplotspec(grid[0])
    entries = {}
    for index, (group, points) in enumerate(curves.items()):
        x, colour, dash = [p.time for p in points], charts.colour(index), charts.DASHES[index % len(charts.DASHES)]
        axes.fill_between(x, [p.low for p in points], [p.high for p in points], color=colour, alpha=0.16, linewidth=0)
        axes.plot(x, [p.survival for p in points], color=colour, alpha=0.35, linestyle=dash)
        clear = [math.nan if p.mostly_noise else p.survival for p in points]
        (entries[group_name(terms.by, group)],) = axes.plot(x, clear, color=colour, linestyle=dash)
    axes.set_xticks(times, list(map(number, times)))
    axes.set_ylim(0, 1.02)
    axes.set_xlabel(charts.short(time_column(terms), 60))
    axes.set_ylabel("With no event yet")
    axes.yaxis.set_major_formatter("{x:.0%}")
    if test is not None:
        axes.text(0.03, 0.04, f"Log-rank {p_words(test)}", transform=axes.transAxes, size=9.5)
    if len(entries) > 1:
        charts.legend(axes, entries)
    _draw_at_risk(curves, times, axes.figure.add_subplot(grid[1], sharex=axes))


def _draw_at_risk(curves: _Curves, times: Sequence[float], axes: "Axes") -> None:
    for row, points in enumerate(curves.values()):
        for time in times:
            point = _at(points, time)
            axes.text(time, row, _count(point.at_risk if point else None), ha="center", va="center", size=9.5)
    axes.set_yticks(range(len(curves)), ["All" if group is None else charts.short(group, 16) for group in curves])
    axes.set_ylim(len(curves) - 0.5, -0.5)
    axes.set_title("Number at risk", loc="left", size=9.5, weight="bold")
    axes.tick_params(length=0, labelbottom=False, labelsize=9.5, pad=12)
    axes.spines[:].set_visible(False)
    axes.grid(visible=False)
