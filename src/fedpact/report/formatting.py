"""Amounts, scores and lists as the words of a report."""

import math
from collections.abc import Sequence
from datetime import datetime

from fedpact.money import decimals_of

METRICS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "auc": "AUC",
    "average_precision": "average precision",
    "r2": "R²",
    "c_index": "C-index",
}


def amount(value: float | None, currency: str) -> str:
    """A sum with the currency's decimals and no code: `1,234.50`. None is a dash."""
    return "–" if value is None else f"{value:z,.{decimals_of(currency)}f}"


def money(value: float, currency: str) -> str:
    """A sum with its currency's code: `1,234.50 USD`."""
    return f"{amount(value, currency)} {currency}"


def number(value: float | None, digits: int = 4) -> str:
    """`value` to `digits` significant digits, but whole if it has that many before the point. None is a dash."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:z.{digits}g}"


def epsilon(value: float | None) -> str:
    """Rounded up, since a guarantee must not look better than it is."""
    if not value:
        return number(value)
    step = 10.0 ** (math.floor(math.log10(value)) - 2)
    return number(math.ceil(value / step * (1 - 1e-12)) * step, 3)


def percent(fraction: float | None) -> str:
    """0.319 as `31.9%`. None is a dash."""
    return "–" if fraction is None else f"{fraction:z.1%}"


def measure(metric: str, value: float | None) -> str:
    """A score in words: `an accuracy of 91.0%`, or `an AUC of 0.874`."""
    return f"{'a' if metric in ('balanced_accuracy', 'c_index') else 'an'} {METRICS[metric]} of {scored(metric, value)}"


def scored(metric: str, value: float | None) -> str:
    """An accuracy as a percentage, and any other metric to three decimals."""
    return percent(value) if metric.endswith("accuracy") or value is None else f"{value:z.3f}"


def points(metric: str, change: float, more_digits: int = 0) -> str:
    """A difference of scores: in points for an accuracy, and to three decimals for any other metric."""
    return f"{100 * change:z.{1 + more_digits}f}" if metric.endswith("accuracy") else f"{change:z.{3 + more_digits}f}"


def listing(items: Sequence[str], most: int = 6) -> str:
    """`a, b and c`. Items beyond `most` are only counted."""
    if len(items) > most:
        return f"{', '.join(items[:most])} and {len(items) - most:,} more"
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def mix(names: Sequence[str], shares: Sequence[float]) -> str:
    """Shares in words: `all strict`, or `31.9% open and 68.1% guarded`."""
    used = [(name, share) for name, share in zip(names, shares, strict=True) if share > 0]
    if len(used) == 1:
        return f"all {used[0][0]}"
    return listing([f"{percent(share) if share >= 5e-4 else '<0.1%'} {name}" for name, share in used], 8)


def row_count(samples: int) -> str:
    """So many rows, in words."""
    return "one row" if samples == 1 else f"{samples:,} rows"


def moment(time: datetime) -> str:
    """To the minute, with its zone."""
    return f"{time:%Y-%m-%d %H:%M} {time.tzname()}"
