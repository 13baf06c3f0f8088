"""Tell from a column's public cells what it holds: numbers, dates, durations, categories or free text."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from fedpact.data.columns import MOST_CATEGORIES, Column
from fedpact.data.dates import ISO, written_date
from fedpact.data.durations import could_be_minutes, seconds_of
from fedpact.errors import InputError
from fedpact.features.words import word_count
from fedpact.tables import Cell, as_text, is_missing, mostly_numbers, readings_of, unit_of
from fedpact.tables.categories import truth_of, usual_spellings
from fedpact.tables.units import MAGNITUDES, is_money, unit_key

_FEW = 20
_NEARLY_ALL = 0.9
_FEWEST_BARE_DATES = 5  # such as 20300131, which could be amounts


def infer_column(name: str, cells: Sequence[Cell], stated: str | None = None, date_order: str | None = None) -> Column:
    """`stated` is "number", "date" or "category". A column with no categories is no input."""
    filled = [cell for cell in dict.fromkeys(cells) if not is_missing(cell)]
    gaps = len(filled) < len(set(cells))
    if not (filled or stated):
        return Column(name=name, categories=())
    if stated in (None, "date") and (form := _date_form(name, filled, stated, date_order)):
        return Column(name=name, date=form, marks_missing=gaps)
    if stated != "category" and (duration := _duration_form(filled, stated)):
        return Column(name=name, duration=duration, marks_missing=gaps)
    if stated != "category" and (unit := _unit(name, filled, stated)) is not None:
        truths = bool(filled) and all(truth_of(as_text(cell)) is not None for cell in filled)
        above_one = unit != "%" and _mostly_above_one(filled)
        return Column(name=name, unit=unit, marks_missing=gaps, above_one=above_one, truths=truths)
    texts = list(map(as_text, cells))
    spelling = usual_spellings(texts)
    common = Counter(map(spelling.__getitem__, texts)).most_common(MOST_CATEGORIES)
    categories = sorted(text for text, count in common if count > 1 or stated)
    if all(map(is_missing, categories)) and not stated and mostly_numbers(filled) and not _has_codes(filled[:2000]):
        return Column(name=name, unit="", marks_missing=gaps)  # a few numbers and a slip, which is named as it is read
    return Column(name=name, categories=categories)


def _are_numbers(cells: Sequence[Cell]) -> bool:
    """Among few values, "3+" makes them all categories. Among many, it is a slip that is named as it is read."""
    count = sum(bool(readings_of(cell)) for cell in cells[:2000])
    return bool(cells) and (2 * count > len(cells[:2000]) if len(cells) > _FEW else count == len(cells))


def _unit(name: str, filled: list[Cell], stated: str | None) -> str | None:
    """The one unit of a column of numbers, "" if it has none, and None if it is no such column."""
    parts = [unit_of(cell) for cell in filled[:2000]]
    spelling = {unit_key(unit): unit for unit in sorted({unit for _, unit in parts})}
    units = Counter(spelling[unit_key(unit)] for _, unit in parts if unit)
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
    if len(cells) > _FEW:  # and `about 17.5` is a slip
        slips = {cell for cell in cells if isinstance(cell, str) and re.match(r"[^\W\d_]{2,}\.? ", cell)}
        cells = [cell for cell in cells if cell not in slips] if len(slips) < (1 - _NEARLY_ALL) * len(cells) else cells
    fractions = sum(any(value % 1 for value in readings_of(cell).values()) for cell in cells)
    return any(_is_code(cell) and not (2 * fractions > len(cells) and str(cell).isdecimal()) for cell in cells)


def _is_code(cell: Cell) -> bool:
    """007 and HIV1 are names, and so is a whole number with more digits than a float holds."""
    if not isinstance(cell, str):
        return False
    unit = unit_of(cell)[1]
    is_prefixed = bool(unit) and unit[-1].isalpha() and cell.startswith(unit) and not re.match(r"[A-Z]{3} \d", cell)
    return is_prefixed or bool(re.fullmatch(r"0\d+|\d{20,}", cell))


def _date_form(name: str, filled: list[Cell], stated: str | None, order: str | None) -> str | None:
    """None if it is no column of dates. The form tells what comes first, where its dates show that."""
    if not (stated or any(written_date(as_text(cell)) for cell in filled[:5])):
        return None
    texts = list(map(as_text, filled))
    if not stated:
        found, bare = sum(map(bool, map(written_date, texts[:5000]))), all(map(readings_of, texts[:5]))
        if found <= _NEARLY_ALL * len(texts[:5000]) or (bare and found < max(len(texts[:5000]), _FEWEST_BARE_DATES)):
            return None
    dates = {text: date for text in texts if (date := written_date(text)) and date.form != ISO}
    dates = {text: date for text, date in dates.items() if not date.has_points} or dates
    if not dates:
        return ISO
    first, shown = next(iter(dates.values())), {date.shown for date in dates.values() if date.shown}
    if order := order or (min(shown) if len(shown) == 1 else "day" if first.has_points else None):
        return first.form_with(order)
    if text := next((text for text, date in dates.items() if date.is_open), None):
        mend = "" if shown else ', or set training.date_order = "day" or "month"'
        raise InputError(
            f"The column {name} has dates such as {text!r}, in which the day or the month could come first. Write "
            f'them as 2030-01-31{mend}, or set training.read_as.{name} = "category".'
        )
    return ISO


def _duration_form(filled: list[Cell], stated: str | None) -> Literal["h:mm", "h:mm:ss"] | None:
    """None if it is no column of durations. Numbers that all have one unit of time keep that unit."""
    if not any(isinstance(cell, str) and seconds_of(cell, hours_first=True) is not None for cell in filled[:5]):
        return None
    texts = list(map(as_text, filled[:2000]))
    found = [text for text in texts if seconds_of(text, hours_first=True) is not None]
    units = {unit_key(unit_of(text)[1]) for text in found}
    is_few = len(texts) <= _FEW and not stated
    if len(found) < (1 if is_few else _NEARLY_ALL) * len(texts) or (len(units) == 1 and "" not in units):
        return None
    if all(map(could_be_minutes, found)):
        return None if is_few else "h:mm"  # a few such as 1:20 and 1:40 may be ratios
    return "h:mm:ss"


def is_prose(cells: Sequence[Cell]) -> bool:
    """Whether a column holds free text: several words in a cell, and mostly not the same ones."""
    texts = [cell for cell in cells[:5000] if isinstance(cell, str) and not is_missing(cell)]
    return 2 * len(set(texts)) > len(texts) and 2 * sum(word_count(text[:500]) >= 3 for text in texts) > len(texts)
