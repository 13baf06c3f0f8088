"""Tell a column of numbers that name their rows from one that measures something."""

import math
import re

import numpy as np

from fedpact.arrays import Floats

_NAMED = (
    "patient|pat|pt|person|subject|subj|participant|respondent|customer|cust|client|user|member|employee|emp|student|"
    "passenger|borrower|applicant|application|account|acct|kunden?|row|record|rec|case|order|invoice|loan|policy|claim|"
    "ticket|transaction|txn|sample|encounter|visit|session|contract|serial|seq|sequence|reference|ref|phone|entry|obs"
)
_AN_ID = re.compile(
    rf"(.*[_.])?(id|uid|uuid|guid)(_?\d)?|id[_.].*|(.*[_.])?({_NAMED})[_.]?(id|no|nr|nbr|num|number|nummer|key|code|#)\.?"
    r"|[psu]id|usubjid|mrn|ssn|seqn|pk|identifier|rownames?"
)
_AN_ID_IF_ALL_DIFFER = re.compile(
    rf"{_NAMED}|index|idx|key|no\.?|nr\.?|#|s\.?_?no\.?|.*[_.](no|nr|key|ref|idx)\.?|.*nummer"
)
_A_MEASURE = re.compile(
    "income|salary|wage|price|amount|cost|value|balance|revenue|sales|profit|turnover|budget|spend|payment|asset|debt|"
    "weight|wgt|height|length|distance|mileage|area|volume|size|bytes|population|total|score|rank|duration|time|date|"
    r"year|month|week|day|hour|minute|second|(\b|_)(age|count|lat|lon|lng|latitude|longitude|at|usd|eur|km|kg|ms)(\b|_)"
)
_FEWEST, _FEWEST_IF_RANDOM, _FEWEST_IF_ANY_RANGE = 20, 30, 100  # rows
_MISSING_TIES = 7  # A measurement shows none of so many expected ties once in a thousand times.


def why_an_id(name: str, header: str, parts: list[Floats]) -> str | None:
    """What shows a column to be an ID, if anything. `parts` are its public numbers, each in the order of its file."""
    numbers = np.concatenate(parts)
    numbers = numbers[np.isfinite(numbers)]
    if len(numbers) < 5 or (numbers % 1).any():
        return None
    distinct = np.unique(numbers)
    ties = len(numbers) - len(distinct)
    is_named = _AN_ID.fullmatch(name) or re.search(r"[a-z](ID|Id)$", header)
    if is_named and (len(distinct) >= _FEWEST or not ties):
        return "it is named like an ID"
    if ties > 0.03 * len(numbers) or distinct[0] < 0 or len(numbers) < _FEWEST:
        return None
    if _AN_ID_IF_ALL_DIFFER.fullmatch(name):
        return "it is named like an ID"
    if _A_MEASURE.search(name) or _are_times(distinct):
        return None
    are_even = _are_even(distinct)
    if _expected_ties(distinct) >= _MISSING_TIES + 5 * ties or (are_even and all(map(_is_in_order, parts))):
        return "it looks like an ID, with a serial number for each row"
    return "it looks like an ID, with a long number for each row" if _are_drawn(distinct, are_even=are_even) else None


def _expected_ties(distinct: Floats) -> float:
    """How many numbers would repeat, if they were measured and lay this close together."""
    steps = np.diff(distinct).clip(max=2**53).astype(np.int64)
    steps //= np.gcd.reduce(steps)
    return max(float((steps <= width).sum()) / (2 * width) for width in (1, 3, 10))


def _is_in_order(numbers: Floats) -> bool:
    steps = np.diff(numbers[np.isfinite(numbers)])
    return bool(max((steps > 0).sum(), (steps < 0).sum()) >= 0.95 * len(steps))


def _are_even(distinct: Floats) -> bool:
    """Kolmogorov's test for one density from end to end. Measurements crowd somewhere."""
    places = (distinct - distinct[0]) / (distinct[-1] - distinct[0])
    return bool(np.abs(places - np.linspace(0, 1, len(places))).max() < 1.8 / math.sqrt(len(places)))


def _are_drawn(distinct: Floats, *, are_even: bool) -> bool:
    """Random IDs are long and of one length, or spread evenly over all numbers of their length."""
    low, high = float(distinct[0]), float(distinct[-1])
    digits, count = len(str(int(high))), len(distinct)
    if count < _FEWEST_IF_RANDOM or digits < 5:
        return False
    slack = 6 * (high - low) / count
    fills = high + slack >= 10**digits and (low - slack <= 0 or 0 <= low - 10 ** (digits - 1) <= slack)
    if are_even and (fills or (digits >= 6 and count >= _FEWEST_IF_ANY_RANGE * (4 if digits == 6 else 1))):
        return True
    return digits >= 8 and len(str(int(low))) == digits and (are_even or digits >= 10)


def _are_times(distinct: Floats) -> bool:
    """Dates such as 20210415, or the seconds since 1970 or parts of them, from 2001 to 2039."""
    low, high = distinct[[0, -1]]
    if low > 19e6 and high < 21e6:
        return bool((distinct // 100 % 100 <= 12).all() and (distinct % 100 <= 31).all())
    return any(unit <= low and high < 2.2 * unit and high - low > unit / 1000 for unit in (1e9, 1e12, 1e15))
