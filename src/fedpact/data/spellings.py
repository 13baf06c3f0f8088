"""The numbers of cells that are not written as numbers: dates, durations, and words for true and false.

A cell's number follows from that cell, the public schema and what is stated of its file. Other rows are looked at only
for a word to whoever holds them.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np

from fedpact.arrays import Floats
from fedpact.data.dates import WrittenDate, written_date
from fedpact.data.durations import DAY, SECONDS_IN, could_be_minutes, seconds_of
from fedpact.errors import InputError
from fedpact.tables import Faults, Table, column_key, is_missing, readings_of, unit_of
from fedpact.tables.categories import truth_of
from fedpact.tables.layouts import WORKBOOKS
from fedpact.tables.units import currencies_among, unit_key


def date_days(table: Table, column: str, form: str, faults: Faults) -> Floats:
    """A column's days since 1970. `form` is that of the publisher's dates."""
    texts = table.texts(column)
    dates = {text: written_date(text) for text in dict.fromkeys(texts) if not is_missing(text)}
    days, bad, assumed = dict[str, float](), dict[str, str](), dict[bool, tuple[str, str]]()
    for text, date in dates.items():
        if date is None:
            serial = " If it is a spreadsheet's day number, format the column as dates." * bool(readings_of(text))
            bad[text] = f"is not a date. Write one such as 2030-01-31.{serial}"
        elif not date.days:
            bad[text] = "has no century. Write a date such as 1968-03-15."
        elif (only := date.only) is not None:
            days[text] = only
        elif (order := table.date_order or date.usual_order(form)) and order in date.days:
            days[text] = date.days[order]
            assumed.setdefault(date.has_points, (text, order))
        else:
            bad[text] = f"could be {' or '.join(dict.fromkeys(map(_in_words, date.days.values())))}. {_mend(table)}"
    for points, (text, order) in assumed.items():
        shown = {date.shown: other for other, date in dates.items() if date and date.has_points == points}
        row = texts.index(text)
        read = f"{table.where(row, column)}: {text!r} is read as {_in_words(days[text])}"
        if other := shown.get("month" if order == "day" else "day"):
            words = f"{read}, though {other!r} there does not have the {order} first. {_mend(table)}"
            _misread(column, words, faults)
            if sum(map(_against(dates, order).__contains__, texts)) == 1:
                faults.lone.add(column)
        elif not (table.date_order or order in shown or (points and "." in form)):
            faults.guesses[column] = f"{read}, but no date there shows that the {order} comes first. {_mend(table)}"
            if sum(bool((date := dates.get(text)) and date.is_open) for text in texts) == 1:
                faults.lone.add(column)
    return _numbers(table, column, texts, days, bad, faults)


def _misread(column: str, words: str, faults: Faults) -> None:
    """No private row is left out for what another holds."""
    if faults.refuses:
        raise InputError(words)
    faults.misreads[column] = words


def _against(dates: Mapping[str, WrittenDate | None], order: str) -> set[str]:
    return {text for text, date in dates.items() if date and date.shown not in (None, order)}


def _in_words(days: float) -> str:
    day = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(min(max(days, -700_000), 2_900_000))
    return f"{day.day} {day:%B %Y}"


def _mend(table: Table) -> str:
    key = f' Or state what comes first, as {table.section}.date_order = "day" or "month".'
    return "Write dates as 2030-01-31." + key * bool(table.section)


def duration_days(table: Table, column: str, form: str, faults: Faults) -> Floats:
    """A column's durations in days. `form` tells whether the publisher's are hours and minutes alone."""
    texts, days, bad = table.texts(column), dict[str, float](), dict[str, str]()
    is_workbook = table.path.suffix.lower() in WORKBOOKS  # pandas saves a duration there with no format
    for text in set(texts):
        if (seconds := seconds_of(text, hours_first=form == "h:mm")) is not None:
            days[text] = seconds / DAY
        elif is_workbook and (number := readings_of(text).get(".")) is not None:
            days[text] = number
            faults.guesses[column] = (
                f"{table.path}, column {column} has plain numbers, which are read as days, as Excel counts them. Give "
                "them the format [h]:mm:ss."
            )
        elif not is_missing(text):
            cause = "could be hours and minutes, or minutes and seconds" if could_be_minutes(text) else "is no duration"
            bad[text] = f"{cause}. Write one such as 01:30:00 or 3 days."
    return _numbers(table, column, texts, days, bad, faults)


def _numbers(
    table: Table, column: str, texts: list[str], numbers: Mapping[str, float], bad: Mapping[str, str], faults: Faults
) -> Floats:
    for row, text in enumerate(texts) if bad else ():
        if text in bad:
            faults.add(row, f"{table.where(row, column)}: {text[:80]!r} {bad[text]}")
    return np.array([numbers.get(text, np.nan) for text in texts], dtype=float)


def currencies_in(table: Table, column: str) -> list[str]:
    """A sign for each currency that stands in the column's cells, or that a workbook shows beside them."""
    shown = table.shown_signs.get(table.keys.index(column_key(column)), {}) if table.shown_signs else ()
    return currencies_among([*(unit_of(text)[1] for text in table.column(column).with_signs()), *shown])


def name_currencies(table: Table, column: str, unit: str | None, faults: Faults) -> None:
    """Tell `faults` of a column of numbers with two currencies. `unit` is that of the publisher's."""
    if unit and not table.shown_signs:  # a cell in another unit is a bad row
        return
    if len(signs := currencies_among([unit or "", *currencies_in(table, column)])) > 1:
        words = f"has amounts in {signs[1]}, where others are in {signs[0]}. Convert them to one currency."
        _misread(column, f"{table.path}, column {column} {words}", faults)
        if table.column(column).readings().has_a_lone_unit:
            faults.lone.add(column)


def with_numbers(table: Table, column: str, unit: str | None, faults: Faults, *, truths: bool) -> Table:
    """`table`, with numbers for the column's words.

    Those are true and false with `truths`, durations where `unit` is one of time, and `73 kg` under `weight_kg`.
    """
    name_currencies(table, column, unit, faults)
    if truths:
        if {text.upper() for text in table.column(column).spellings() if truth_of(text) is not None} == {"F"}:
            faults.guesses[column] = (
                f"{table.path}, column {column}: 'F' is read as false, which is 0. If it means another thing, such as "
                "female, write the publisher's 0 or 1 for it."
            )
            if sum(text.upper() == "F" for text in table.texts(column)) == 1:
                faults.lone.add(column)
        return _respelled(table, column, truth_of)
    if unit and (size := SECONDS_IN.get(unit)):

        def length(text: str) -> float | None:
            seconds = None if unit_key(unit_of(text)[1]) == unit_key(unit) else seconds_of(text)
            return None if seconds is None else seconds / size

        return _respelled(table, column, length)
    if not unit and (named := re.search(r"_[(\[]?([^\d_)\]]{1,8})[)\]]?$", column_key(column))):

        def amount(text: str) -> float | None:
            bare, beside = unit_of(text)
            found = set(readings_of(bare).values()) if unit_key(beside.casefold()) == unit_key(named[1]) else set()
            return found.pop() if len(found) == 1 else None

        return _respelled(table, column, amount)
    return table


def _respelled(table: Table, column: str, number_of: Callable[[str], float | None]) -> Table:
    numbers = {text: number for text in table.column(column).with_signs() if (number := number_of(text)) is not None}
    if not numbers:
        return table
    stored, place = list(table.stored), table.keys.index(column_key(column))
    stored[place] = stored[place].with_numbers(numbers)
    return replace(table, stored=stored)
