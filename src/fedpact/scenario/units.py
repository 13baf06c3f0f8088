"""Units beside a roster's numbers: in a cell, in a header, or in a workbook's format."""

import re
import unicodedata
from collections.abc import Iterator

from fedpact.errors import InputError
from fedpact.money import is_currency, signs_of
from fedpact.tables import Table, column_key, is_scale

_CURRENCY_WORDS = {
    "euro": "EUR",
    "dollar": "$",
    "pound": "£",
    "yen": "JPY",
    "yuan": "CNY",
    "rupee": "RS",
    "zł": "ZŁ",
    "kč": "KČ",
    "kr": "KR",
}


def foreign_sign(sign: str, currency: str) -> str | None:
    """What is wrong with `sign` beside an amount, as the end of a sentence. None if it is the currency's own."""
    if unicodedata.normalize("NFKC", sign).upper().rstrip(".") in signs_of(currency):
        return None
    return f"is not an amount in {currency}, the scenario's currency. Write it in that, or change currency."


def _currencies_in(unit: str) -> Iterator[str]:
    for sign in re.findall(r"\w{0,2}[^\w\s/,.-]|\w+", unit):
        is_code = len(sign) == 3 and (sign.isupper() or sign == unit) and is_currency(sign.upper())
        if is_code or unicodedata.category(sign[-1]) == "Sc":
            yield sign
        elif word := _CURRENCY_WORDS.get(sign.lower().removesuffix("s")):
            yield word


def _first_foreign(unit: str, currency: str | None) -> str | None:
    faults = (foreign_sign(sign, currency) for sign in _currencies_in(unit)) if currency else ()
    return next(filter(None, faults), None)


def refuse_other_currencies(table: Table, currency: str) -> None:
    """For a table with a column that names each row's currency."""
    for row, text in enumerate(table.texts("currency")):
        if fault := _first_foreign(text, currency):
            raise InputError(f"{table.where(row, 'currency')} is {text!r}, so this row's cost {fault}")


def header_notes(table: Table, key: str, currency: str | None) -> list[str]:
    """`Unit cost (€)` must be in `currency`, which counts lack. `Capacity (thousands)` would be misread."""
    unit = table.unit_in_header(key)
    if is_scale(unit) or _first_foreign(unit, currency):
        raise InputError(
            f"{table.path} gives {key} in {unit!r}, whose unit is not the scenario's. Give plain amounts in its "
            "currency, and take the unit out of the header."
        )
    is_understood = not unit or (currency and any(_currencies_in(unit)))
    return [] if is_understood else [f"In {table.path.name}, {key} is read as it stands, without “{unit}”."]


def refuse_shown_units(table: Table, key: str, currency: str | None) -> None:
    """For a column of amounts in `currency`, or else of counts. A workbook keeps a cell's unit in its format."""
    shown = dict(table.shown_signs.get(table.keys.index(column_key(key)), {}))
    for row in table.column(key).percentages()[:1].tolist():
        shown["%"] = int(table.row_numbers[row])
    for unit, number in shown.items():
        where = f"{table.path}, row {number}, column {key}"
        if "%" in unit:
            raise InputError(f"{where} is a percentage. Give the amount itself.")
        if fault := _first_foreign(unit, currency):
            raise InputError(f"{where} is shown in {unit}, and so {fault}")
