"""Amounts as whole minor units of a currency."""

import math
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from decimal import ROUND_HALF_EVEN, Decimal
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator

from fedpact.arrays import apportion

_NICKNAMES = {
    "YEN": "JPY",
    "WON": "KRW",
    "RMB": "CNY",
    "NTD": "TWD",
    "NIS": "ILS",
    "UKP": "GBP",
    "STG": "GBP",
    "CFA": "XOF",
}
_LOCAL_SIGNS = {
    "JPY": ["円"],
    "CNY": ["元", "RMB"],
    "KRW": ["원"],
    "INR": ["Rs"],
    "CHF": ["Fr", "SFr"],
    "EUR": ["Euro"],
}


def _code(text: str) -> str:
    if not (len(text) == 3 and text.isascii() and text.isalpha()):
        raise ValueError(f"is {text!r}. Give a three-letter code, such as USD, EUR or JPY.")
    return text.upper()


Currency = Annotated[str, AfterValidator(_code)]


@lru_cache
def decimals_of(currency: str) -> int:
    """The digits after the point in ISO 4217, or 2 for a code that it does not list or gives none, such as gold's."""
    import iso4217  # slow to load

    listed = iso4217.Currency.__members__.get(currency)
    return 2 if listed is None or listed.exponent is None else listed.exponent


def is_currency(code: str) -> bool:
    """Whether ISO 4217 has `code`, or once had."""
    from babel import numbers  # slow to load

    return code in ("USD", "EUR") or numbers.is_currency(code)


def code_meant_by(word: str) -> str | None:
    """The code of a currency that people call by these three letters."""
    return _NICKNAMES.get(word)


@lru_cache(maxsize=8)
def signs_of(currency: str) -> frozenset[str]:
    """What may stand beside an amount in that currency, in upper case."""
    from babel import Locale, UnknownLocaleError, numbers

    signs = {currency, numbers.get_currency_symbol(currency, "en"), *_LOCAL_SIGNS.get(currency, ())}
    with suppress(UnknownLocaleError, ValueError):
        signs.add(numbers.get_currency_symbol(currency, Locale.parse(f"und_{currency[:2]}")))
    signs |= {unicodedata.normalize("NFKC", sign).rstrip(".") for sign in signs}
    signs |= {sign[-1] for sign in signs if sign and unicodedata.category(sign[-1]) == "Sc"}
    return frozenset(map(str.upper, signs | ({f"{currency[:2]}$", f"{currency[0]}$"} if "$" in signs else set())))


def to_minor(amount: float, decimals: int, rounding: str = ROUND_HALF_EVEN) -> int:
    """12.34 as 1234. What is rounded is the float's shortest decimal form, so 2.675 counts as a tie."""
    return int(Decimal(repr(float(amount))).scaleb(decimals).to_integral_value(rounding))


def to_major(minor: int, decimals: int) -> Decimal:
    """1234 as exactly 12.34, for two decimals."""
    return Decimal(minor).scaleb(-decimals)


def payable(amount: float, currency: str, rounding: str = ROUND_HALF_EVEN) -> float:
    """`amount` at a whole number of minor units."""
    decimals = decimals_of(currency)
    return float(to_major(to_minor(amount, decimals, rounding), decimals))


def split_minor(amounts: Sequence[float], decimals: int) -> list[int]:
    """`amounts` in minor units that add up to their rounded sum. Amounts that are all whole stay as they are."""
    return apportion(to_minor(math.fsum(amounts), decimals), amounts)
