"""Tell from a column's public cells what it holds: numbers, dates, categories or free text."""

import re
from collections import Counter
from collections.abc import Sequence

from fedpact.data.columns import MOST_CATEGORIES, Column
from fedpact.data.dates import date_forms, days_of
from fedpact.errors import InputError
from fedpact.tables import Cell, as_text, is_missing, mostly_numbers, plain_name, readings_of, unit_of
from fedpact.tables.categories import TRUTHS
from fedpact.tables.units import MAGNITUDES, is_money, singular

_FEW = 20
_LATEST_SHORT_YEAR = 27_000  # days since 1970: in 2043


def infer_column(name: str, cells: Sequence[Cell], stated: str | None = None) -> Column:
    """`stated` is "number", "date" or "category". A column with no categories is no input."""
    filled = [cell for cell in dict.fromkeys(cells) if not is_missing(cell)]
    gaps = len(filled) < len(set(cells))
    if not (filled or stated):
        return Column(name=name, categories=())
    if stated in (None, "date") and (form := _date_form(name, filled, stated)):
        return Column(name=name, date=form, marks_missing=gaps)
    if stated != "category" and (unit := _unit(name, filled, stated)) is not None:
        return Column(name=name, unit=unit, marks_missing=gaps, above_one=unit != "%" and _mostly_above_one(filled))
    texts = list(map(as_text, cells))
    spelling = _first_spellings(texts)
    common = Counter(map(spelling.__getitem__, texts)).most_common(MOST_CATEGORIES)
    categories = sorted(text for text, count in common if count > 1 or stated)
    if all(map(is_missing, categories)) and not stated and mostly_numbers(filled) and not _has_codes(filled[:2000]):
        return Column(name=name, unit="", marks_missing=gaps)  # a few numbers and a slip, which is named as it is read
    return Column(name=name, categories=categories)


def _first_spellings(texts: list[str]) -> dict[str, str]:
    first: dict[str, str] = {}
    return {
        text: first.setdefault(text.lower() if text.lower() in TRUTHS else plain_name(text), text)
        for text in sorted(set(texts), key=lambda text: (len(text), text))
    }


def _are_numbers(cells: Sequence[Cell]) -> bool:
    """Among few values, "3+" makes them all categories. Among many, it is a slip that is named as it is read."""
    count = sum(bool(readings_of(cell)) for cell in cells[:2000])
    return bool(cells) and (2 * count > len(cells[:2000]) if len(cells) > _FEW else count == len(cells))


def _unit(name: str, filled: list[Cell], stated: str | None) -> str | None:
    """The one unit of a column of numbers, "" if it has none, and None if it is no such column."""
    parts = [unit_of(cell) for cell in filled[:2000]]
    spelling = {singular(unit): unit for unit in sorted({unit for _, unit in parts})}
    units = Counter(spelling[singular(unit)] for _, unit in parts if unit)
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
