"""A study holds a date as days since 1970."""

import math
from datetime import date, timedelta

_START = date(1970, 1, 1)


def date_of(days: float) -> str:
    """Such as 2024-02-29. Days beyond the calendar give its first or its last date."""
    within = min(max(days, (date.min - _START).days), (date.max - _START).days)
    return str(_START + timedelta(math.floor(within)))
