"""One cell: its text, whether it is missing, and the numbers that it could mean."""

import math
import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache

Cell = str | float
Row = tuple[int, list[Cell]]
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"})
_DECORATION = re.compile(r"^(?:[A-Z]{3}|[A-Z]{1,2}(?=\$))|[A-Z]{3}$")
_SPELLINGS = {
    mark: re.compile(
        rf"[+-]?(?:[1-9]\d{{0,2}}(?:[{group}\s'’]\d{{2,3}})*[{group}\s'’]\d{{3}}|\d+|(?=\{mark}\d))"
        rf"(?:\{mark}\d*)?(?:[eE][+-]?\d+)?"
    )
    for mark, group in ((".", ","), (",", "."))
}


def as_cell(value: object) -> Cell:
    """A value from a file or a data frame as a finite float, or else as trimmed text. None and NaN are empty."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        if math.isfinite(value):
            return float(value) + 0.0  # −0 equals 0, so a cache would let one cell decide how another is read
        return "" if math.isnan(value) else str(value)
    if isinstance(value, datetime):  # as a CSV file has it
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else unicodedata.normalize("NFC", str(value).strip())


def column_key(header: Cell) -> str:
    """`Unit Cost ($)` and `unit_cost` are one column."""
    return re.sub(r"[\s_-]+", "_", str(header).strip().casefold())


def as_text(cell: Cell) -> str:
    """A cell as it would be typed: the number 3.0 is `3`."""
    return cell if isinstance(cell, str) else repr(cell).removesuffix(".0")


def is_missing(cell: Cell) -> bool:
    """Whether a cell is blank, or holds a usual mark for no value such as `NA` or `?`."""
    return isinstance(cell, str) and cell.casefold() in MISSING


def mostly_numbers(cells: Sequence[Cell]) -> bool:
    """Whether more than half of the filled cells, among the first 2,000, can be read as numbers."""
    filled = [cell for cell in cells[:2000] if not is_missing(cell)]
    return 2 * sum(bool(readings_of(cell)) for cell in filled) > len(filled)


def lone_number(cell: Cell, decimal: str | None, delimiter: str) -> float | None:
    """A cell's number, with no look at any other cell. None if it is no number, or could be two.

    Unless `decimal` is stated, `1,234` has a decimal comma between semicolons and none between commas, and `1.234` has
    a decimal point unless it stands between semicolons.
    """
    readings = readings_of(cell)
    if len(set(readings.values())) <= 1:
        return next(iter(readings.values()), None)
    by_custom = {";": ",", ",": "."}.get(delimiter) if "," in str(cell) else None if delimiter == ";" else "."
    return readings.get(decimal or by_custom or "")


@lru_cache(maxsize=2**16)
def readings_of(cell: Cell) -> dict[str, float]:
    """The cell's value under each decimal mark that fits it."""
    if isinstance(cell, float):
        return {".": cell, ",": cell}
    text = cell
    if not (text[:1].isdigit() and text[-1:].isdigit()):
        text = "".join(c for c in _DECORATION.sub("", text) if unicodedata.category(c) != "Sc").strip()
        text = re.sub(r"^\((.*)\)$", r"-\1", text).replace("−", "-")
    scale = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").strip()
    found = {}
    for mark, spelling in _SPELLINGS.items():
        if spelling.fullmatch(text):
            value = float(re.sub(rf"[^\d{mark}eE+-]", "", text).replace(",", ".")) / scale
            if math.isfinite(value):
                found[mark] = value
    return found
