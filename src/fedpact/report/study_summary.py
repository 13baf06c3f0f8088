"""A study's summary, as a clinical paper's first table and as histograms."""

from collections.abc import Iterator, Sequence

from fedpact.report import drawing
from fedpact.report.document import Block, Panels, ReportSection
from fedpact.report.formatting import listing, number
from fedpact.report.study_numbers import NOISY, decimals_for, fixed, group_name, group_tables, with_span
from fedpact.studies.results import Measure, StudyResult, SummaryCell
from fedpact.studies.summary_dates import date_of

_LINES: dict[Measure, str] = {
    "mean": "mean",
    "deviation": "SD",
    "median": "median",
    "lower quartile": "lower quartile",
    "upper quartile": "upper quartile",
    "share": "%",
    "gaps": "missing",
    "outside": "out of range",
}
_COUNTS = ("count", "gaps", "outside")
_INDENT = " "
_MOST_GROUPS_DRAWN = 5
_Line = dict[str | None, SummaryCell]
"""One line of the table, by group."""
_Lines = dict[tuple[Measure, str | None], _Line]


def _by_column(cells: Sequence[SummaryCell]) -> dict[str | None, _Lines]:
    found = dict[str | None, _Lines]()
    for cell in cells:
        found.setdefault(cell.column, {}).setdefault((cell.measure, cell.level), {})[cell.group] = cell
    return found


def _groups(study: StudyResult) -> list[str | None]:
    return list(dict.fromkeys([None, *(cell.group for cell in study.summary)]))


def summary_sections(study: StudyResult, by: str | None, own: StudyResult | None = None) -> Iterator[ReportSection]:
    """An owner's `own` table goes beside the joint one."""
    if not study.summary:
        return
    groups, owns = _groups(study), _by_column(own.summary if own else ())
    rows, shown, unseen = list[list[str]](), list[SummaryCell](), list[SummaryCell]()
    for column, lines in _by_column(study.summary).items():
        decimals = _decimals(lines)
        rows += [[column, *[""] * len(groups) * (2 if own else 1)]] if column is not None else []
        for name, key in _wanted(column, lines, study.counted):
            line, yours = lines[key], owns.get(column, {}).get(key, {})
            if key[0] in ("gaps", "outside") and all(map(_may_be_none, [*line.values(), *yours.values()])):
                unseen += line.values() if key[0] == "gaps" else []
                continue
            shown += line.values()
            rows.append([name])
            for group in groups:
                rows[-1] += [_joint(line.get(group), decimals), *([_bare(yours.get(group), decimals)] if own else [])]
    names = [group_name(by, group) for group in groups]
    headers = [header for name in names for header in ([name, "Yours"] if own else [name])]
    blocks: list[Block] = [
        *group_tables(["Column", *headers], rows),
        " ".join(_footnotes(study, shown, unseen)),
        *_notes([*shown, *(cell for cell in study.summary if cell.measure == "count")]),
    ]
    if own:
        blocks.append(
            "Each “Yours” is the column on its left, for all rows of your file alone. It is exact, was worked out on "
            "this machine, and was never sent. No noise protects it, so guard this page as you do your rows."
        )
    yield ReportSection("Summary table", blocks)
    if panels := histograms(study, by):
        yield ReportSection("Histograms", [panels], in_terminal=False)


def _wanted(column: str | None, lines: _Lines, counted: str) -> Iterator[tuple[str, tuple[Measure, str | None]]]:
    if column is None:
        yield from ((counted.capitalize(), key) for key in lines if key[0] == "count")
        return
    for measure, name in _LINES.items():
        for key in lines:
            if key[0] == measure:
                yield _INDENT + (name if key[1] is None else f"{key[1]}, {name}"), key


def _may_be_none(cell: SummaryCell) -> bool:
    return cell.estimate is not None and (cell.mostly_noise or (cell.estimate if cell.low is None else cell.low) <= 0)


def _decimals(lines: _Lines) -> int:
    """The same for all of a column's numbers: enough to tell the ends of its narrowest interval apart."""
    cells = [cell for (measure, _), line in lines.items() if measure == "mean" for cell in line.values()]
    widths = [cell.high - cell.low for cell in cells if cell.low is not None and cell.high is not None]
    return decimals_for(3 * min(filter(None, widths), default=abs(cells[0].estimate or 0) / 30 if cells else 0))


def _written(cell: SummaryCell, value: float, decimals: int) -> str:
    if cell.is_date:
        return date_of(value)
    return (
        fixed(100 * value, 1) if cell.measure == "share" else fixed(value, 0 if cell.measure in _COUNTS else decimals)
    )


def _bare(cell: SummaryCell | None, decimals: int) -> str:
    return "–" if cell is None or cell.estimate is None else _written(cell, cell.estimate, decimals)


def _joint(cell: SummaryCell | None, decimals: int) -> str:
    text = _bare(cell, decimals)
    if cell is None or cell.estimate is None:
        return text
    ends = [_written(cell, end, decimals) for end in (cell.low, cell.high) if end is not None]
    if len(ends) == 1:
        text += f" ({'up to' if cell.low is None else 'from'} {ends[0]})"
    elif ends and (cell.low != cell.high or cell.measure not in _COUNTS):
        text = with_span(text, *ends)
    return text + NOISY * cell.mostly_noise


def _footnotes(study: StudyResult, shown: Sequence[SummaryCell], unseen: Sequence[SummaryCell]) -> Iterator[str]:
    yield "In brackets are 95% intervals."
    if any(cell.measure == "deviation" for cell in shown):
        yield "SD is the standard deviation."
    if any(cell.measure == "share" for cell in shown):
        yield "Percentages are of the known values."
    if not study.exact:
        yield "Counts are noised, so they need not add up."
    if any(cell.mostly_noise and cell.estimate is not None for cell in shown):
        yield f"{NOISY} Mostly noise: this figure says little."
    if unseen:
        names = listing(list(dict.fromkeys(f"“{cell.column}”" for cell in unseen)), 12)
        most = max(cell.high or 0 for cell in unseen)
        hidden = f"No missing values stand out in {names}, though the noise could hide about {most:,.0f} in each."
        yield hidden if most else f"No values are missing in {names}."


def _notes(cells: Sequence[SummaryCell]) -> Iterator[str]:
    """Each once, with the cells that it is for."""
    found = dict[str, dict[str, set[Measure]]]()
    for cell in cells:
        if cell.note:
            place = f"“{cell.column or 'the count'}”" + f" ({cell.group})" * (cell.group is not None)
            found.setdefault(cell.note, {}).setdefault(place, set()).add(cell.measure)
    for note, places in found.items():
        names = [
            place if len(measures) > 1 or measures & {"count", "share"} else f"{place}, {_LINES[min(measures)]}"
            for place, measures in places.items()
        ]
        yield f"{listing(names)}: {note}"


def histograms(study: StudyResult, by: str | None) -> Panels | None:
    """One for each number and group. Those of one column share their scale."""
    groups, pictures, has_noise = _groups(study), [], False
    for column, lines in _by_column(study.summary).items():
        bins = [line for (measure, _), line in lines.items() if measure == "bin"]
        series = {
            group: cells
            for group in (groups if len(groups) <= 1 + _MOST_GROUPS_DRAWN else [None])
            if (cells := [line[group] for line in bins if group in line and line[group].estimate is not None])
        }
        top = max((cell.high or cell.estimate or 0 for cells in series.values() for cell in cells), default=0)
        for group, cells in series.items():
            title = f"{column}" + f" ({group_name(by, group)})" * (group is not None)
            bars = [drawing.Bar(c.estimate or 0, c.low, c.high, _edge(c), c.mostly_noise) for c in cells]
            pictures.append((f"Histogram of {title}", drawing.histogram(title, bars, top)))
            has_noise |= any(cell.mostly_noise for cell in cells)
    caption = (
        "Each bar is a share of the known values, with its 95% interval. The outer bars hold all that lies beyond."
    )
    return Panels(caption + " A hollow bar is mostly noise." * has_noise, pictures) if pictures else None


def _edge(cell: SummaryCell) -> str:
    return "" if cell.start is None else date_of(cell.start) if cell.is_date else number(cell.start)
