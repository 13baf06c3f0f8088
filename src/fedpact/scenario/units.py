"""Units beside a roster's numbers: in a cell, in a header, or in a workbook's format."""

import re
import unicodedata
from collections.abc import Iterator

from fedpact.errors import InputError
from fedpact.settlement.money import is_currency, signs_of
from fedpact.tables import Table, column_key

_SCALE = re.compile(
    r"\b(k|m|mn|bn|mio|tsd|[kmgt]b|cents?|ct|pence|(hundred|thousand|million)s?)\b|[kmt](eur|usd|gbp|chf)\b|^p$|00|¢|%"
)
_CURRENCY_WORDS = {
    "euro": "EUR",
    "dollar": "$",
    "pound": "£",
    "yen": "JPY",
    "yuan": "CNY",
    "rupee": "RS",
    "franc": "FR",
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


def header_notes(table: Table, key: str, currency: str) -> list[str]:
    """`Unit cost (€)` must be in the scenario's currency, and `Capacity (thousands)` would be misread."""
    unit = table.unit_in_header(key)
    signs = list(_currencies_in(unit))
    if _SCALE.search(unit.lower()) or any(foreign_sign(sign, currency) for sign in signs):
        raise InputError(
            f"{table.path} gives {key} in {unit!r}, whose unit is not the scenario's. Give plain amounts in its "
            "currency, and take the unit out of the header."
        )
    return [f"In {table.path.name}, {key} is read as it stands, without “{unit}”."] if unit and not signs else []


def refuse_shown_units(table: Table, key: str, currency: str | None) -> None:
    """For a column of amounts in `currency`, or else of counts. A workbook keeps a cell's unit in its format."""
    shown = dict(table.shown_signs.get(table.keys.index(column_key(key)), {}))
    for row in table.column(key).percentages()[:1].tolist():
        shown["%"] = int(table.row_numbers[row])
    for unit, number in shown.items():
        where = f"{table.path}, row {number}, column {key}"
        if number < table.row_numbers[0]:  # in a title
            continue
        if "%" in unit:
            raise InputError(f"{where} is a percentage. Give the amount itself.")
        for sign in _currencies_in(unit) if currency else ():
            if fault := foreign_sign(sign, currency or ""):
                raise InputError(f"{where} is shown in {unit}, and so {fault}")
