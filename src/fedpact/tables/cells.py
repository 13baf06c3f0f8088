"""One cell: its text, whether it is missing, and the numbers that it could mean."""

import math
import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from functools import lru_cache

import numpy as np

from fedpact.tables.text import UNDECODED

Cell = str | float
Row = tuple[int, Sequence[Cell]]
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"})
_SPREADSHEET_ERRORS = frozenset({"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!"})
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")  # no library takes a text that holds one
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))[.,]00?")
_SAVED_BY_NUMPY = re.compile(r"-?\d\.\d{6,}e[+-]\d\d")
_WITH_UNIT = re.compile(
    r"([-−(]?)\s*([^\d\s.,+(−-][^\d+(−-]{0,5}?)?\s*([-−+(]?[.,]?\d(?:[\d.,'’\s]*\d)?\)?)\s*([^\d\s%).,][^\d)]{0,11}[23]?)?(\)?)"
)
_PLAIN_SIGNS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans("٫٬", ".'")  # full width, Arabic
_ACCOUNTING_ZERO = re.compile(r"([$€£¥])\s*-|-\s+([$€£¥])")
_SCALE = re.compile(
    r"\b(k|m|mn|bn|mio|tsd|[kmgt]b|cents?|ct|pence|(hundred|thousand|million)s?|[kmt](eur|usd|gbp|chf))\b"
    r"|^p$|(?<!\d)1?00+s?\b|¢|%"
)
_SPELLINGS = {
    mark: re.compile(
        rf"[+-]?(?:[1-9]\d{{0,2}}(?:[{group}\s'’]\d{{2,3}})*[{group}\s'’]\d{{3}}|\d+|(?=\{mark}\d))"
        rf"(?:\{mark}\d*)?(?:[eE][+-]?\d+)?"
    )
    for mark, group in ((".", ","), (",", "."))
}


def as_cell(value: object) -> Cell:
    """A value from a file or a data frame as a finite float, or else as trimmed text. None and NaN are empty."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    elif isinstance(value, np.float32 | np.float16):
        value = float(str(value))  # its shortest digits, as they are printed
    elif isinstance(value, Decimal) and value.is_finite():
        value = int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, int | float) and not isinstance(value, bool):
        if isinstance(value, int) and abs(value) > 2**53:  # a float would lose the last digits of a long code
            return str(value)
        if math.isfinite(value):
            return float(value) + 0.0  # −0 equals 0, so a cache would let one cell decide how another is read
        return "" if math.isnan(value) else str(value)
    if isinstance(value, datetime) and value == value:  # as a CSV file has it
        return str(value).removesuffix(" 00:00:00")
    is_empty = value is None or type(value).__name__ in ("NAType", "NaTType")  # pandas is slow to import
    text = "" if is_empty else str(value).strip()
    return text if text.isascii() else _HALF_A_CHARACTER.sub(UNDECODED, unicodedata.normalize("NFC", text))


def column_key(header: Cell) -> str:
    """`Unit Cost ($)` and `unit_cost` are one column."""
    return re.sub(r"[\s_-]+", "_", str(header).strip().casefold())


def as_text(cell: Cell) -> str:
    """A cell as it would be typed: the number 3.0 is `3`."""
    return cell if isinstance(cell, str) else repr(cell).removesuffix(".0")


def plain_name(text: str) -> str:
    """The one spelling of a name that is a whole number. A program that took `6` for a number may write `6.0`."""
    if _SAVED_BY_NUMPY.fullmatch(text) and float(text).is_integer():
        return str(int(float(text)))
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


@lru_cache(maxsize=2**16)
def unit_of(cell: Cell) -> tuple[Cell, str]:
    """A number's own text and the unit or currency beside it: `83.6 kg` gives `83.6` and `kg`. Any other has none."""
    if isinstance(cell, str) and (zero := _ACCOUNTING_ZERO.fullmatch(cell)):
        return "0", zero[1] or zero[2]
    if isinstance(cell, float) or len(cell) > 60 or readings_of(cell) or not (parts := _WITH_UNIT.fullmatch(cell)):
        return cell, ""
    sign, before, number, after, closing = (part or "" for part in parts.groups())
    if re.search("^[-–—]|[-–—]$", before or after):  # it may be a minus
        return cell, ""
    if before in ("$", "£", "¥", "₹") and re.fullmatch(r"[-−+(]?[1-9]\d{0,2},\d{3}\)?", number):
        number = number.replace(",", "")  # these are not written with a decimal comma and three decimals
    bare = f"{sign}{number}{closing}"
    return (bare, (before or after).strip()) if bool(before) != bool(after) and readings_of(bare) else (cell, "")


def is_scale(unit: str) -> bool:
    """Whether a unit makes its numbers larger or smaller, as `thousands` and `cents` do."""
    return bool(_SCALE.search(unit.lower()))


def is_missing(cell: Cell) -> bool:
    """Whether a cell is blank, or holds a usual mark for no value such as `NA` or `?`."""
    return isinstance(cell, str) and cell.casefold() in MISSING


def is_spreadsheet_error(cell: Cell) -> bool:
    """Whether it is what a formula that failed leaves, such as `#REF!`."""
    return isinstance(cell, str) and cell.upper() in _SPREADSHEET_ERRORS


def mostly_numbers(cells: Sequence[Cell]) -> bool:
    """Whether more than half of the filled cells, among the first 2,000, can be read as numbers."""
    filled = [cell for cell in cells[:2000] if not is_missing(cell)]
    return 2 * sum(bool(readings_of(cell)) for cell in filled) > len(filled)


def customary_mark(text: str, delimiter: str) -> str | None:
    """What a number that could be two usually has for its decimal mark, between these separators.

    `1,234` has a decimal comma between semicolons and none between commas. `1.234` has a decimal point unless it stands
    between semicolons.
    """
    return {";": ",", ",": "."}.get(delimiter) if "," in text else None if delimiter == ";" else "."


@lru_cache(maxsize=2**16)
def readings_of(cell: Cell) -> dict[str, float]:
    """The cell's value under each decimal mark that fits it."""
    if isinstance(cell, float):
        return {".": cell, ",": cell}
    if len(cell) > 400:
        return {}
    text = re.sub(r"^\((.*)\)$", r"-\1", cell.translate(_PLAIN_SIGNS)).replace("−", "-").replace("–", "-")
    scale = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").strip()
    found = {}
    for mark, spelling in _SPELLINGS.items():
        if spelling.fullmatch(text):
            value = float(re.sub(rf"[^\d{mark}eE+-]", "", text).replace(",", ".")) / scale
            if math.isfinite(value):
                found[mark] = value
    return found
