"""How each column of a table is read. The publisher's rows settle that, never an owner's."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Bools, Floats, Ints
from fedpact.batches import new_array
from fedpact.data.dates import date_forms, days_of
from fedpact.errors import InputError
from fedpact.features.extracting import extract
from fedpact.features.extractor import Extractor
from fedpact.records import Record, omitted_if
from fedpact.tables import Cell, Table, as_text, is_missing, mostly_numbers, plain_name, readings_of, unit_of

MOST_CATEGORIES = 100
MOST_INPUTS = 2 * 10**9  # rows times inputs
_FEW = 20
_TRUTHS = ("true", "false")
MAGNITUDES = ("k", "m", "b", "mn", "bn")
_LATEST_SHORT_YEAR = 27_000  # days since 1970: in 2043
_COLUMNS_AT_ONCE = 16  # so that each line of the processor's cache is written once


class Column(Record):
    """A table's column. It has an input for each of its `categories`, and all are zero for any other text."""

    name: str
    categories: tuple[str, ...] | None = None
    marks_missing: bool = False
    """Whether a second input tells that the number is missing."""
    text: int = omitted_if(0)
    """For free text: how many features the extractor gives."""
    date: str | None = omitted_if(None)
    """For dates: the form that they are written in."""
    unit: str | None = omitted_if(None)
    """What may stand beside a number. The first release stated none, and took any currency's sign."""
    above_one: bool = omitted_if(False)
    """Whether its numbers are no fractions, so that 45% could stand for 45 as well as for 0.45."""

    @property
    def width(self) -> int:
        """How many inputs it gives."""
        return self.text or (1 + self.marks_missing if self.categories is None else len(self.categories))

    @property
    def is_numeric(self) -> bool:
        """Whether its cells are written as numbers."""
        return self.categories is None and not self.text and not self.date

    @classmethod
    def fit(cls, name: str, cells: Sequence[Cell], stated: str | None = None, *, as_released: bool = False) -> "Column":
        """`stated` is "number", "date" or "category". A run that began in the first release reads `as_released`."""
        filled = [cell for cell in dict.fromkeys(cells) if not is_missing(cell)]
        gaps = len(filled) < len(set(cells))
        if not (filled or stated or as_released):
            return cls(name=name, categories=())
        if stated in (None, "date") and not as_released and (form := _date_form(name, filled, stated)):
            return cls(name=name, date=form, marks_missing=gaps)
        if as_released and _are_numbers([_without_sign(cell) for cell in filled]):
            return cls(name=name, marks_missing=gaps)
        if not as_released and stated != "category" and (unit := _unit(name, filled, stated)) is not None:
            return cls(name=name, unit=unit, marks_missing=gaps, above_one=unit != "%" and _mostly_above_one(filled))
        texts = list(map(as_text, cells))
        spelling = _first_spellings(texts)
        common = Counter(texts if as_released else map(spelling.__getitem__, texts)).most_common(MOST_CATEGORIES)
        categories = sorted(text for text, count in common if count > 1 or stated)
        if (
            all(map(is_missing, categories))
            and not as_released
            and not stated
            and mostly_numbers(filled)
            and not _has_codes(filled[:2000])
        ):
            return cls(name=name, unit="", marks_missing=gaps)  # a few numbers and a slip, which `tabulate` names
        return cls(name=name, categories=categories)

    def unit_fault(self, unit: str) -> str | None:
        """What is wrong with a cell that has this unit."""
        if unit == self.unit or _singular(unit) == _singular(self.unit or "") or (self.unit is None and is_money(unit)):
            return None
        if self.unit:
            return f"is not in {self.unit}, as the publisher's rows are. Convert it."
        return "is not a finite number. Write one such as 0.25."


def _first_spellings(texts: list[str]) -> dict[str, str]:
    first: dict[str, str] = {}
    return {
        text: first.setdefault(text.lower() if text.lower() in _TRUTHS else plain_name(text), text)
        for text in sorted(set(texts), key=lambda text: (len(text), text))
    }


def _singular(unit: str) -> str:
    """`days` is `day`, but `ms` is not `m`."""
    return unit.removesuffix("s") if len(unit) > 3 else unit


def is_money(unit: str) -> bool:
    """Whether it looks like a currency's sign or code."""
    return unicodedata.category(unit[-1]) == "Sc" or bool(re.fullmatch("[A-Z]{3}", unit))


def _without_sign(cell: Cell) -> Cell:
    bare, unit = unit_of(cell)
    return bare if unit and is_money(unit) else cell


def _are_numbers(cells: Sequence[Cell]) -> bool:
    """Among few values, "3+" makes them all categories. Among many, it is a slip that `tabulate` names."""
    count = sum(bool(readings_of(cell)) for cell in cells[:2000])
    return bool(cells) and (2 * count > len(cells[:2000]) if len(cells) > _FEW else count == len(cells))


def _unit(name: str, filled: list[Cell], stated: str | None) -> str | None:
    """The one unit of a column of numbers, "" if it has none, and None if it is no such column."""
    parts = [unit_of(cell) for cell in filled[:2000]]
    spelling = {_singular(unit): unit for unit in sorted({unit for _, unit in parts})}
    units = Counter(spelling[_singular(unit)] for _, unit in parts if unit)
    if not stated:
        if not _are_numbers([bare for bare, _ in parts]) or _has_codes(filled[:2000]):
            return None
        if len(filled) <= _FEW and (len(units) > 1 or 0 < units.total() < len(parts)) and not all(map(is_money, units)):
            return None
    if not units and 2 * sum(as_text(cell).endswith("%") for cell in filled[:2000]) > len(parts):
        return "%"
    if units.total() < len(parts) and any(unit.lower() in MAGNITUDES for unit in units):
        units["no unit"] = len(parts)
    if "no unit" in units or (len(units) > 1 and units.most_common(2)[1][1] > 1):
        raise InputError(
            f"The column {name} has numbers in {' and in '.join(list(units)[:3])}. Convert them to one unit, or set "
            f'training.read_as.{name} = "category".'
        )
    return next(
        (unit for unit, count in units.most_common(1) if stated or 2 * count > len(parts) or is_money(unit)), ""
    )


def _mostly_above_one(cells: Sequence[Cell]) -> bool:
    sizes = [min(map(abs, readings_of(unit_of(cell)[0]).values()), default=0) for cell in cells[:200]]
    return 2 * sum(size > 1 for size in sizes) > len(sizes)


def _has_codes(cells: Sequence[Cell]) -> bool:
    """Among numbers that are mostly not whole, a 05 is a number too."""
    fractions = sum(any(value % 1 for value in readings_of(cell).values()) for cell in cells)
    return any(_is_code(cell) and not (2 * fractions > len(cells) and str(cell).isdecimal()) for cell in cells)


def _is_code(cell: Cell) -> bool:
    """007 and HIV1 are names, and so is a whole number with more digits than a float holds."""
    if not isinstance(cell, str):
        return False
    unit = unit_of(cell)[1]
    is_prefixed = bool(unit) and unit[-1].isalpha() and cell.startswith(unit) and not re.match(r"[A-Z]{3} \d", cell)
    return is_prefixed or bool(re.fullmatch(r"0\d+|\d{20,}", cell))


def _date_form(name: str, filled: list[Cell], stated: str | None) -> str | None:
    texts = list(map(as_text, filled))
    forms = date_forms(texts)
    if stated and not forms:
        forms = ["%Y%m%d"] if all(re.fullmatch(r"\d{8}", text) for text in texts) else ["iso"]
    if forms[1:] and any(days_of(text, forms[0]) != days_of(text, forms[1]) for text in texts):
        raise InputError(
            f"The column {name} has dates such as {texts[0]!r}, in which the day or the month could come first. Write "
            f'them as 2030-01-31, or set training.read_as.{name} = "category".'
        )
    if forms and "%y" in forms[0] and (late := [t for t in texts if (days_of(t, forms[0]) or 0) > _LATEST_SHORT_YEAR]):
        raise InputError(f"The column {name} has dates such as {late[0]!r}, with no century. Write them as 1968-03-15.")
    return forms[0] if forms else None


def is_prose(cells: Sequence[Cell]) -> bool:
    """Whether a column holds free text: several words in a cell, and mostly not the same ones."""
    texts = [cell for cell in cells[:5000] if isinstance(cell, str) and not is_missing(cell)]
    if 2 * len(set(texts)) <= len(texts) or 2 * sum(" " in text for text in texts) <= len(texts):
        return 2 * len(set(texts)) > len(texts) and 2 * sum(
            len(re.findall(r"[\u0e00-\u9fff]", t)) > 8 for t in texts
        ) > len(texts)
    return 2 * sum(len(re.findall(r"[^\W\d_]{2,}", text)) >= 3 for text in texts) > len(texts)


def tabulate(
    table: Table,
    columns: Sequence[Column],
    extractor: Extractor | None = None,
    *,
    keep: bool = True,
    faults: dict[int, str] | None = None,
) -> Floats:
    """The table as numbers, with NaN where one is missing. Without an `extractor`, free text gives zeros.

    A bad cell raises, or with `faults` is named there by its row.
    """
    for column in columns:
        if not table.has(column.name):
            raise InputError(f"{table.path} has no column {column.name!r}, which the model takes. Add it.")
    width, numeric = sum(column.width for column in columns), [c.name for c in columns if c.is_numeric]
    if len(table) * width > MOST_INPUTS:
        raise InputError(
            f"{table.path} gives {width:,} inputs for each of {len(table):,} rows, and the limit is {MOST_INPUTS:,} in "
            "all. List columns with many categories in training.ignore_columns."
        )
    inputs, start, waiting = new_array((len(table), width), np.float64), 0, list[Floats]()

    def write_waiting() -> None:
        nonlocal start
        if waiting:
            block = np.column_stack(waiting)
            inputs[:, start : start + block.shape[1]] = block
            start += block.shape[1]
            waiting.clear()

    for column in columns:
        if column.categories is None and not column.text:
            numbers = (
                _days(table, column, faults)
                if column.date
                else table.column_numbers(column.name, numeric, unit_fault=column.unit_fault, faults=faults)
            )
            if column.unit == "%":
                _refuse_bare_percentages(table, column, numbers, faults)
            elif column.above_one:
                _refuse_percentages(table, column, faults)
            waiting += [numbers, np.isnan(numbers)][: column.width]
            if len(waiting) >= min(_COLUMNS_AT_ONCE, width // 10):
                write_waiting()
            continue
        write_waiting()
        own, texts = inputs[:, start : start + column.width], table.texts(column.name)
        own[:] = extract(extractor, texts, keep=keep) if column.text and extractor else 0
        if column.categories:
            places = category_places(texts, column.categories)
            own[np.flatnonzero(places >= 0), places[places >= 0]] = 1
        start += column.width
    write_waiting()
    return inputs


def category_places(texts: list[str], categories: Sequence[str]) -> Ints:
    """−1 for a text that is none of them."""
    known = name_places(categories)
    found = {text: known.get(text, known.get(plain_name(text), -1)) for text in set(texts)}
    return np.fromiter(map(found.__getitem__, texts), np.int64, len(texts))


def name_places(names: Sequence[str]) -> dict[str, int]:
    """Each name's place, under its own spelling and under those that a spreadsheet may give it."""
    places = {name: place for place, name in enumerate(names)}
    truths = {
        spell(name): place
        for name, place in places.items()
        if name.lower() in _TRUTHS
        for spell in (str.lower, str.upper, str.title)
    }
    # The first release named a category of bytes as Python prints it.
    of_bytes = {name[2:-1]: place for name, place in places.items() if name.startswith("b'")}
    return of_bytes | truths | {plain_name(name): place for name, place in places.items()} | places


def _refuse_bare_percentages(table: Table, column: Column, numbers: Floats, faults: dict[int, str] | None) -> None:
    """Beside 45%, a spreadsheet's 0.45 is the same amount, but 45 is a hundred times as much."""
    large = np.flatnonzero(np.abs(numbers) > 1)
    for row, cell in zip(large.tolist(), table.take(large).cells(column.name), strict=True):
        if not (text := as_text(cell)).endswith("%"):
            table.bad_cell(row, column.name, f"{text!r} stands among percentages. Write it with its % sign.", faults)


def _refuse_percentages(table: Table, column: Column, faults: dict[int, str] | None) -> None:
    for row in table.column(column.name).percentages().tolist():
        fault = "this is a percentage, in a column of plain numbers. Write it as the others are, with no % sign."
        table.bad_cell(row, column.name, fault, faults)


def unknown_categories(features: NDArray[Any], columns: Sequence[Column]) -> Iterator[tuple[Column, Bools]]:
    """For each column of categories, the rows of what `tabulate` gave that have none of them."""
    for column, end in zip(columns, accumulate(column.width for column in columns), strict=True):
        if column.categories:
            yield column, np.asarray(features[:, end - column.width : end].max(axis=1, initial=0) == 0)


def _days(table: Table, column: Column, faults: dict[int, str] | None) -> Floats:
    texts = table.texts(column.name)
    days = {text: np.nan if is_missing(text) else days_of(text, column.date or "") for text in set(texts)}
    for row, text in enumerate(texts) if None in days.values() else ():
        if days[text] is None:
            table.bad_cell(row, column.name, f"{text[:80]!r} is not a date. Write one such as 2030-01-31.", faults)
    return np.array([days[text] for text in texts], dtype=float)
