"""Find a column that gives the label away, and so cannot be known when a prediction is wanted."""

import math
from typing import NamedTuple

import numpy as np

from fedpact.arrays import Floats, Ints

_SLIPS = 0.03  # of the rows
_FEWEST, _FEWEST_IF_INEXACT = 20, 50  # rows
_FEWEST_OTHERS = 8  # rows outside the commonest class
_ROWS_FOR_A_VALUE, _ROWS_FOR_A_CLASS = 10, 5
_COPY, _NEAR_COPY = 0.003, 0.01  # the share of a number's variance that is left


class Leak(NamedTuple):
    """What was `seen`. Unless it `is_copy`, the column may be a strong predictor, and only its user can tell."""

    seen: str
    is_copy: bool


def leak_of_classes(values: Floats, classes: Ints, *, ordered: bool, named_alike: bool) -> Leak | None:
    """`values` are numbers if `ordered`, and else the places of categories. NaN is a gap."""
    count, gaps = len(classes), np.isnan(values)
    sizes = np.bincount(classes)
    others = count - int(sizes.max())
    if count < max(_FEWEST, _ROWS_FOR_A_CLASS * len(sizes)) or others < _FEWEST_OTHERS:
        return None
    distinct, places = np.unique(values, return_inverse=True)
    groupings = [gaps.astype(np.int64)] if gaps.any() else []
    groupings += [places] if len(distinct) <= max(len(sizes), count // _ROWS_FOR_A_VALUE) else []
    ways = [_by_groups(groups, classes) for groups in groupings]
    if ordered and len(sizes) == 2 and not gaps.any():
        ways.append((_by_a_threshold(places, classes), count))
    errors, slips = min((way[0] for way in ways), default=count), min((way[1] for way in ways), default=count)
    if errors > min(_SLIPS * count, others / 4) or not (errors * 3 <= _SLIPS * count or slips == errors):
        return None
    # A strong predictor can be right in all of a few rows, so it is the most slips that chance allows which count.
    most = slips + 2 * math.sqrt(slips) + 3
    is_copy = most <= max(0.12 * others, min(0.045 * count, 0.3 * others)) or (named_alike and slips == errors)
    return Leak(f"it tells the label in {count - errors:,} of {count:,} public rows", is_copy)


def _by_groups(groups: Ints, classes: Ints) -> tuple[int, int]:
    """The rows that are wrong if each group stands for a class, and if each class has just one group."""
    width = int(classes.max()) + 1
    table = np.bincount(groups * width + classes, minlength=(int(groups.max()) + 1) * width).reshape(-1, width)
    right, paired = table.max(axis=1), np.zeros(width, dtype=np.int64)
    np.maximum.at(paired, table.argmax(axis=1), right)
    return len(classes) - int(right.sum()), len(classes) - int(paired.sum())


def _by_a_threshold(places: Ints, classes: Ints) -> int:
    """The fewest rows that are wrong if all up to some place have one of two classes."""
    wrong = int((classes == 0).sum()) + np.bincount(places, weights=2 * classes - 1).cumsum()
    return int(min(wrong.min(), len(classes) - wrong.max()))


def leak_of_numbers(values: Floats, labels: Floats) -> Leak | None:
    """Whether one rises or falls with the other, in any unit or on any scale, but for a few slips."""
    known = np.isfinite(values)
    if known.sum() < max(_FEWEST, len(values) / 2):
        return None
    values, labels = values[known], labels[known]
    ours, theirs = _ranks(values), _ranks(labels)
    if _left_over(ours, theirs) > 0.5:
        return None
    misfits = np.abs(ours - np.sign(ours @ theirs) * theirs)
    kept = misfits.argsort(kind="stable")[: math.ceil((1 - _SLIPS) * len(misfits))]
    values, labels = values[kept], labels[kept]
    by_rank = _left_over(_ranks(values), _ranks(labels))
    # One far row can carry a correlation, and then the ranks disagree.
    left = min(by_rank, _left_over(values, labels) if by_rank < 0.3 else 1.0)
    if left > _NEAR_COPY:
        return None
    is_copy = left <= (_COPY if len(misfits) >= _FEWEST_IF_INEXACT else 1e-5)
    return Leak(f"it follows the label almost exactly in {len(misfits):,} public rows", is_copy)


def _ranks(numbers: Floats) -> Floats:
    """About zero. Equal numbers share theirs."""
    _, places, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[places] - len(numbers) / 2)


def _left_over(first: Floats, second: Floats) -> float:
    """One less their squared correlation."""
    first, second = (numbers / (np.abs(numbers).max() or 1) for numbers in (first, second))
    first, second = first - first.mean(), second - second.mean()
    return 1 - float((first @ second) ** 2 / ((first @ first) * (second @ second) or 1))
