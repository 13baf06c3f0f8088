"""An ONNX input for each column, read as `Column` reads it. What the graph cannot read stops it."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedpact.data.columns import Column
from fedpact.data.dates import ISO, example_of
from fedpact.exports.graph import DOUBLE, ML, TEXT, Graph, Wire, side_by_side, tensor
from fedpact.exports.patterns import category_patterns, either, in_any_case, literal, padded
from fedpact.tables import category_places, readings_of
from fedpact.tables.cells import MISSING
from fedpact.tables.gaps import FAR_FUTURE, FILL, Gaps, usual_codes

_GROUPS = 5  # of thousands
_POINT = rf"(?:\d{{1,18}}|[1-9]\d{{0,2}}(?:,\d{{3}}){{1,{_GROUPS}}})(?:\.\d+)?(?:e[-+]\d\d)?"
_COMMA = rf"(?:\d{{1,18}}|[1-9]\d{{0,2}}(?:\.\d{{3}}){{1,{_GROUPS}}})(?:,\d+)?"
_TIME = r"(?:[T ](?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.0+)?)?Z?)?"


def takes_text(column: Column) -> bool:
    """Otherwise its input takes doubles."""
    return column.categories is not None or bool(column.date or column.unit)


def what_it_takes(column: Column) -> str:
    """For people."""
    if column.categories is not None:
        return "A category. An empty text is a gap." if column.categories else "Any text. It is not used."
    if column.date:
        forms = dict.fromkeys(map(example_of, (ISO, _full_form(column.date) or ISO)))
        return f"A date such as {' or '.join(forms)}, with or without a time. An empty text is a gap."
    if column.unit == "%":
        return "A percentage such as 45%, or a fraction such as 0.45. An empty text is a gap."
    if column.unit:
        return f"A number, with or without {column.unit}. An empty text is a gap."
    return f"{'A duration in days' if column.duration else 'A number'}. NaN is a gap."


def column_input(graph: Graph, column: Column, decimal: str | None) -> Wire:
    """Each row's number, or its place among the categories, as a double. NaN and −1 are gaps."""
    cells = graph.input(column.name, TEXT if takes_text(column) else DOUBLE, about=what_it_takes(column))
    why = f"The column {column.name} has a cell that is not read. It takes: {what_it_takes(column)}"
    if not takes_text(column):
        return _without_codes(cells.refusing(cells.op("IsInf"), why), column)
    texts, _, places = graph.node("Unique", [cells], results=3, sorted=0)  # each spelling is read once
    if column.categories is not None:
        return places.pick(_places(texts, column))
    is_gap = _fits(texts, in_any_case({*MISSING, "<NA>", "NaT", *(column.gaps.words if column.gaps else ())}))
    amounts, is_read = _days(texts, column.date) if column.date else _amounts(texts, column.unit or "", decimal)
    return places.pick(_without_codes(is_gap.where(np.nan, amounts).refusing(~(is_read | is_gap), why), column))


def features_of(cells: Wire, columns: Sequence[Column]) -> Wire:
    """What `Schema.inputs` gives, from the `column_input` of all `columns` side by side."""
    blocks = []
    for place, column in enumerate(columns):
        cell = cells.column([place])
        if column.categories:
            blocks.append(cell.op("Equal", np.arange(column.width, dtype=float)).cast(DOUBLE))
        elif column.categories is None:
            blocks += [cell, cell.op("IsNaN").cast(DOUBLE)] if column.marks_missing else [cell]
    return side_by_side(blocks)


def _fits(texts: Wire, pattern: str) -> Wire:
    return texts.op("RegexFullMatch", pattern=padded(pattern))


def _places(texts: Wire, column: Column) -> Wire:
    names = column.categories or ()
    rules = category_patterns(names, column.gaps.words if column.gaps else ())
    places: Any = -1.0
    for (pattern, _), place in zip(rules[::-1], category_places([text for _, text in rules[::-1]], names), strict=True):
        places = texts.op("RegexFullMatch", pattern=pattern).where(float(place), places)
    return places


def _among(amounts: Wire, codes: Any) -> Wire:
    keys, ones = tensor(np.unique(codes), float), tensor(np.ones(len(np.unique(codes))), np.int64)
    none = tensor([0], np.int64)
    return amounts.op("LabelEncoder", domain=ML, keys_tensor=keys, values_tensor=ones, default_tensor=none) > 0


def _without_codes(amounts: Wire, column: Column) -> Wire:
    """As `Gaps.among` finds them."""
    gaps, dates = column.gaps or Gaps(), bool(column.date)
    whole = amounts.op("Floor") if dates else amounts
    worded = [] if takes_text(column) else [number for word in gaps.words for number in readings_of(word).values()]
    if codes := [*gaps.codes, *worded]:
        amounts = _among(whole, codes).where(np.nan, amounts)
    if gaps.plausible:
        is_far = amounts > float(FAR_FUTURE) if dates else ~(amounts.op("Abs") < FILL)
        is_outside = (amounts < gaps.plausible[0]) | (amounts > gaps.plausible[1])
        amounts = (is_outside & (is_far | _among(whole, usual_codes(dates=dates)))).where(np.nan, amounts)
    return amounts


def _replaced(texts: Wire, old: str, new: str, most: int = 1) -> Wire:
    """ONNX can only split and join. Each `old` that is lacking leaves a `new` at the end."""
    parts = texts.graph.node("StringSplit", [texts.op("StringConcat", [old * (most + 1)])], results=2, delimiter=old)[0]
    joined = parts.column(0)
    for place in range(1, most + 1):
        joined = joined.op("StringConcat", [new]).op("StringConcat", parts.column(place))
    return joined


def _words(texts: Wire, count: int) -> Wire:
    """The first few, with 0 for those that are lacking."""
    split = texts.graph.node("StringSplit", [texts.op("StringConcat", [" 0" * count])], results=2)[0]
    return split.op("Slice", [0], [count], [1])


def _amounts(texts: Wire, unit: str, decimal: str | None) -> tuple[Wire, Wire]:
    """The numbers beside a `unit`, and which texts are such."""
    units = list(dict.fromkeys([unit, unit.removesuffix("s") if len(unit) > 3 else unit]))
    sign = either(map(literal, units))

    def fits(number: str) -> Wire:
        before = [] if unit == "%" else [f"-?{sign} ?{number}", f"{sign} ?-{number}"]
        return texts.op("RegexFullMatch", pattern=f" ?{either([f'-?{number}(?: ?{sign})?', *before])} ?")

    point, comma = fits(_POINT), fits(_COMMA)
    is_read = point | comma
    has_two = point & comma & texts.op("RegexFullMatch", pattern=r".*\d[.,]\d.*")
    if decimal == ",":
        has_comma = comma
    elif decimal or unit in ("$", "£", "¥", "₹"):
        has_comma = comma & ~point
    elif unit == "%":  # not in the thousands
        has_comma = comma & texts.op("RegexFullMatch", pattern=".*,.*")
    else:
        has_comma, is_read = comma & ~point, is_read & ~has_two
    bare = is_read.where(texts, ["0"])
    for spelling in units:
        bare = _replaced(bare, spelling, "")
    bare = _replaced(bare, " ", "", 3)
    with_point = _replaced(_replaced(bare, ".", "", _GROUPS), ",", ".")
    numbers = has_comma.where(with_point, _replaced(bare, ",", "", _GROUPS)).cast(DOUBLE)
    if unit != "%":
        return numbers, is_read
    has_sign = texts.op("RegexFullMatch", pattern=".*%.*")
    return has_sign.where(numbers / 100.0, numbers), is_read & (has_sign | ~(numbers.op("Abs") > 1.0))


def _full_form(form: str) -> str | None:
    """That of the publisher's dates, if they have the day and the month before the year."""
    return found[0] + "%Y" if (found := re.match(r"%[dm][-/.]%[dm][-/.]", form)) else None


def _days(texts: Wire, form: str) -> tuple[Wire, Wire]:
    """The days since 1970, and which texts are dates."""
    is_iso = is_read = texts.op("RegexFullMatch", pattern=rf" *\d{{4}}[-/]\d\d[-/]\d\d{_TIME} *")
    if full := _full_form(form):
        mark = literal(full[2])
        is_read = is_iso | texts.op("RegexFullMatch", pattern=rf" *\d\d?{mark}\d\d?{mark}\d{{4}}{_TIME} *")
    spaced = is_read.where(texts, ["1970-01-01"])
    for sign in "-/.:TZ":
        spaced = _replaced(spaced, sign, " ", 3)
    parts = _words(spaced, 6).cast(DOUBLE)
    if full:
        parts = is_iso.upright().where(
            parts, parts.column([2, 1, 0, 3, 4, 5] if full[1] == "d" else [2, 0, 1, 3, 4, 5])
        )
    year, month, day = map(parts.column, range(3))
    days = _first_day(year, month) + day - 1.0
    is_real = (year > 0.0) & (month > 0.0) & (month < 13.0) & (day > 0.0) & (days < _first_day(year, month + 1.0))
    return (days * 86400.0 + parts @ np.array([0, 0, 0, 3600.0, 60, 1])) / 86400.0, is_read & is_real


def _first_day(year: Wire, month: Wire) -> Wire:
    """Years are counted from March, so that a leap day is the last of its year."""

    def whole(number: Wire, divisor: float) -> Wire:
        return ((number + 0.5) / divisor).op("Floor")

    is_early = (month < 3.0).cast(DOUBLE)
    year, month = year - is_early, month + is_early * 12.0 - 3.0
    leap_days = whole(year, 4.0) - whole(year, 100.0) + whole(year, 400.0)
    return year * 365.0 + leap_days + whole(month * 153.0 + 2.0, 5.0) - 719468.0
