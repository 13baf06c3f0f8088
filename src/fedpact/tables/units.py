"""Whether the unit beside a number is that of its column."""

import re
import unicodedata

MAGNITUDES = ("k", "m", "b", "mn", "bn")


def unit_fault(known: str | None, unit: str) -> str | None:
    """What is wrong with a cell in `unit`, in a column whose public rows have `known`. None takes any currency."""
    if singular(unit) == singular(known or "") or (known is None and is_money(unit)):
        return None
    if known:
        return f"is not in {known}, as the publisher's rows are. Convert it."
    return "is not a finite number. Write one such as 0.25."


def singular(unit: str) -> str:
    """`days` is `day`, but `ms` is not `m`."""
    return unit.removesuffix("s") if len(unit) > 3 else unit


def is_money(unit: str) -> bool:
    """Whether it looks like a currency's sign or code."""
    return unicodedata.category(unit[-1]) == "Sc" or bool(re.fullmatch("[A-Z]{3}", unit))
