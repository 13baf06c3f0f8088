"""Find the numbers and dates of an owner's file that could be two, and what its other cells show of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any

import numpy as np

from fedpact.arrays import Bools, Floats
from fedpact.data.columns import Column
from fedpact.data.dates import needs_order, shown_order
from fedpact.data.dictionary import Dictionary
from fedpact.data.persons import Persons
from fedpact.data.schema import Schema
from fedpact.data.sources import SourceRows
from fedpact.owner.findings import FileFinding, FindingKind, Setting, doubt_if_several, persons_in, to_confirm
from fedpact.tables import Faults, Table

_MAJORITY = 10  # times as many, so that a few slips do not make a file a mixed one


@dataclass(frozen=True)
class _Question:
    """A `setting`, and in `answers` the words for each of its two values."""

    setting: Setting
    kind: FindingKind
    things: str
    answers: Mapping[str, str]
    is_open: Callable[[Table, str], bool]
    """Whether a column has a cell with two readings."""
    showing: Callable[[Table, str, str], Bools]
    """Marks a column's cells that can be read with one value alone."""
    written: Callable[[float], str]


def _showing_mark(table: Table, column: str, mark: str) -> Bools:
    found = table.column(column).readings()
    return np.asarray(found.telling & np.isnan(found.comma if mark == "." else found.point))


def _showing_order(table: Table, column: str, order: str) -> Bools:
    texts = table.texts(column)
    shown = {text: shown_order([text]) for text in set(texts)}
    return np.array([shown[text] == order for text in texts])


def _day(days: float) -> str:
    day = date(1970, 1, 1) + timedelta(int(min(max(days, -700_000), 2_900_000) // 1))
    return f"{day.day} {day:%B %Y}"


_DECIMAL = _Question(
    "decimal",
    "units",
    "numbers",
    {".": "a decimal point", ",": "a decimal comma"},
    lambda table, column: bool(len(table.column(column).readings().two_ways)),
    _showing_mark,
    "{:g}".format,
)
_DATE_ORDER = _Question(
    "date_order",
    "dates",
    "dates",
    {"day": "the day first", "month": "the month first"},
    lambda table, column: needs_order(table.texts(column)),
    _showing_order,
    _day,
)


def two_reading_findings(rows: SourceRows, dictionary: Dictionary) -> Iterator[FileFinding]:
    """At most one about the decimal mark, and one about the order of day and month."""
    assert isinstance(rows.body, Table)
    encoder = dictionary.encoder
    table = Schema.of(encoder).applied_to(rows.body)
    is_a_number = encoder.has_label and not encoder.target.names
    name = encoder.target.time_column or dictionary.label_column
    label = (Column(name=name, unit=encoder.label_unit),) if is_a_number else ()
    columns = [column for column in (*(encoder.columns or ()), *label) if table.has(column.name)]
    usual = {entry.name: entry.usual for entry in dictionary.entries if entry.usual and entry.kind == "number"}
    yield from _settle(_DECIMAL, rows, table, [column for column in columns if column.is_numeric], usual)
    yield from _settle(_DATE_ORDER, rows, table, [column for column in columns if column.date], {})


def _settle(
    question: _Question, rows: SourceRows, table: Table, columns: list[Column], usual: Mapping[str, tuple[float, float]]
) -> Iterator[FileFinding]:
    if not (unsure := [column for column in columns if question.is_open(table, column.name)]):
        return
    stated, (one, other) = getattr(table, question.setting), question.answers
    now = _read(table, unsure)
    read = {value: _read(_with(table, question.setting, value), unsure) for value in (one, other)}
    is_open = np.abs(read[one] - read[other]) > 0
    shown = _shown(question, table, unsure)
    nearer = _nearer_to_usual(read, is_open, [usual.get(column.name) for column in unsure], rows.persons)
    if not any(shown.values()):  # other columns may be from another program, so the publisher's ranges come first
        beside = _shown(question, table, columns)
        shown = beside if nearer is None or beside[nearer] else shown
    likely, unlikely = sorted(shown, key=lambda value: -len(shown[value]))
    proposed: str | None = None
    shows: list[int] | None
    doubted = is_open
    if len(shown[likely]) >= _MAJORITY * len(shown[unlikely]) and len(shown[likely]):
        doubted, shows = is_open & (now != read[likely]), shown[likely]
        proposed = likely if persons_in(shows, rows.persons) > 1 else None
        why = (
            f"Other {question.things} there, as in row {table.row_numbers[shows[0]]}, have {question.answers[likely]}."
        )
    elif shows := shown[unlikely]:
        why = "The file has " + " and ".join(
            f"{question.answers[value]} in row {table.row_numbers[places[0]]}" for value, places in shown.items()
        )
    elif proposed := nearer:
        shows, why = None, f"With {question.answers[proposed]} your numbers are like the publisher's."
        doubted = is_open & (now != read[proposed]) if stated or table.usual_decimal else is_open
    elif stated:
        return
    else:
        shows, why = None, "Nothing in the file shows which."
    if not len(places := np.argwhere(doubted)):
        return
    row, place = places[0].tolist()
    name, cell = unsure[place].name, (row, place)
    fate = "its row is left out" if np.isnan(now[cell]) else f"is read as {question.written(now[cell])}"
    either = " or ".join(question.written(values[cell]) for values in read.values())
    seen = (
        f"{table.where(row, name)}: {table.take([row]).texts(name)[0][:80]!r} could mean two {question.things}, "
        f"{either}, and {fate}. That holds for {int(doubted.any(axis=1).sum()):,} of {len(table):,} rows."
    )
    if proposed:
        mend = to_confirm(question.setting, _typed(proposed))
    elif len(shown[unlikely]):
        why, mend = f"{why.removesuffix('.')}.", "Write them all in one way."
    else:
        ways = ", or ".join(f"{_typed(value)} for {words}" for value, words in question.answers.items())
        mend = f"Give `{question.setting}=` {ways}."
    severity = doubt_if_several(np.flatnonzero(doubted.any(axis=1)).tolist(), rows.persons)
    yield FileFinding(
        severity=severity if shows is None or persons_in(shows, rows.persons) > 1 else "note",
        kind=question.kind,
        column=name,
        message=f"{seen} {why} {mend}",
        setting=question.setting,
        value=proposed,
    )


def _typed(value: str) -> str:
    return value if value.isalpha() else f'"{value}"'


def _with(table: Table, setting: str, value: Any) -> Table:
    return replace(table, **{setting: value})


def _read(table: Table, columns: Sequence[Column]) -> Floats:
    """As training would, with NaN for a bad cell."""
    amounts = np.empty((len(table), len(columns)))
    for place, column in enumerate(columns):
        amounts[:, place] = column.amounts(table, [column.name], faults := Faults(refuses=False))
        amounts[list(faults.by_row), place] = np.nan
    return amounts


def _shown(question: _Question, table: Table, columns: Sequence[Column]) -> dict[str, list[int]]:
    """For each value, the rows that show it."""
    return {
        value: np.flatnonzero(np.any([question.showing(table, c.name, value) for c in columns], axis=0)).tolist()
        for value in question.answers
    }


def _nearer_to_usual(
    read: Mapping[str, Floats], is_open: Bools, ranges: Sequence[tuple[float, float] | None], persons: Persons | None
) -> str | None:
    """The value with which more of the open cells lie in the publisher's ranges, unless one person alone shows it."""
    low, high = np.array([ends or (np.nan, np.nan) for ends in ranges]).T
    inside = {value: is_open & (low <= cells) & (cells <= high) for value, cells in read.items()}
    best, other = sorted(inside, key=lambda value: -int(inside[value].sum()))
    showing = np.flatnonzero((inside[best] & ~inside[other]).any(axis=1)).tolist()
    return best if inside[best].sum() > inside[other].sum() and persons_in(showing, persons) > 1 else None
