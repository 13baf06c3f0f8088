"""Estimates as a paper prints them: with as many decimals as their intervals bear."""

import math
from collections.abc import Iterator, Sequence

from fedpact.report.document import ReportTable

NOISY = "†"
_MOST_ACROSS = 6
_MOST_DECIMALS, _LARGEST = 9, 1e12


def decimals_for(size: float) -> int:
    """So many show two digits of a number of this `size`."""
    return max(0, 1 - math.floor(math.log10(size))) if 0 < size < math.inf else 0


def fixed(value: float, decimals: int) -> str:
    """With an exponent where it would be too long."""
    return f"{value:z,.{decimals}f}" if decimals <= _MOST_DECIMALS and abs(value) < _LARGEST else f"{value:z.3g}"


def span(low: float, high: float, decimals: int) -> str:
    """An interval. A dash would be taken for a minus sign."""
    return f"{fixed(low, decimals)} to {fixed(high, decimals)}"


def p_value(value: float | None) -> str:
    """Three decimals, so that one near 0.05 is seen to be on its side of it."""
    return "–" if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def p_words(value: float) -> str:
    """`p < 0.001`, or `p = 0.031`."""
    return "p < 0.001" if value < 0.001 else f"p = {p_value(value)}"


def with_span(estimate: str, low: str, high: str) -> str:
    """For a narrow cell: `8.8 (8.6–9.1)`, but with "to" where an end has a minus sign or is a date."""
    return f"{estimate} ({low}{' to ' if '-' in low + high else '–'}{high})"


def group_tables(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[ReportTable]:
    """With many groups, a table goes on below, as paper would cut it off."""
    for start in range(1, len(headers), _MOST_ACROSS):
        top, *rest = ([row[0], *row[start : start + _MOST_ACROSS]] for row in (headers, *rows))
        yield ReportTable(top, rest, is_result=True)


def group_name(by: str | None, group: str | None) -> str:
    """A bare number or "yes" would not say what it is of."""
    return "All" if group is None else f"{by}: {group}"
