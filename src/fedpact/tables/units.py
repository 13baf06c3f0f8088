"""Whether the unit beside a number is that of its column."""

import re
import unicodedata
from collections.abc import Iterable

from fedpact.money import is_currency

MAGNITUDES = ("k", "m", "b", "mn", "bn")
_OTHER_SIGNS = {
    **{"US$": "$", "C$": "CA$", "AU$": "A$", "Euro": "€", "euro": "€", "円": "¥", "元": "CN¥", "원": "₩", "Rs": "₹"},
    **{"zł": "PLN", "Kč": "CZK", "Fr": "CHF", "₽": "RUB", "руб": "RUB", "₺": "TRY", "฿": "THB", "kr": "kr"},
}


def unit_fault(known: str | None, unit: str) -> str | None:
    """What is wrong with a cell in `unit`, in a column whose public rows have `known`. With none, any currency does."""
    if unit_key(unit) == unit_key(known or "") or (not known and currency_of(unit)):
        return None
    if known:
        return f"is not in {known}, as the publisher's rows are. Convert it."
    return f"is not a finite number: {unit!r} stands beside it. Write the number alone, in the publisher's unit."


def unit_key(unit: str) -> str:
    """One for all spellings of a unit. `days` is `day` and `USD` is `$`, but `ms` is not `m`."""
    return currency_of(unit) or (unit.removesuffix("s") if len(unit) > 3 else unit)


def is_money(unit: str) -> bool:
    """Whether it looks like a currency's sign or code."""
    return unicodedata.category(unit[-1]) == "Sc" or bool(re.fullmatch("[A-Z]{3}", unit))


def currency_of(unit: str) -> str | None:
    """The English sign of the currency that `unit` names. None for any other unit, and for cents."""
    sign = unicodedata.normalize("NFKC", unit).rstrip(".")
    if re.fullmatch("[A-Z]{3}", sign) and is_currency(sign):
        from babel import numbers  # slow to load

        return numbers.get_currency_symbol(sign, "en")
    is_sign = re.fullmatch(r"(?![KM]\W)[A-Z]{0,2}[^¢]", sign) and unicodedata.category(sign[-1]) == "Sc"
    return _OTHER_SIGNS.get(sign, sign if is_sign else None)


def currencies_among(units: Iterable[str]) -> list[str]:
    """One of `units` for each currency that they name."""
    found: dict[str | None, str] = {}
    for unit in units:
        found.setdefault(currency_of(unit), unit)
    return [unit for currency, unit in found.items() if currency]
