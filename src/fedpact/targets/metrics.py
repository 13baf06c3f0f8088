"""The arithmetic of scores. Leading axes are models, so that many are scored at once."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Bools, Floats, Ints
from fedpact.targets.base import Array

_GROUPS = 20


def first_largest(values: Array) -> Array:
    """`argmax` over the last axis. Where that is not the one along memory, whole slices are far faster."""
    if values.strides[-1] == values.itemsize and values.shape[-1] > 2:
        return np.asarray(values.argmax(axis=-1))
    first, *others = np.moveaxis(values, -1, 0)
    top = first
    for column in others:
        top = np.maximum(top, column)
    passed = first < top
    places = passed.astype(np.int16)
    for column in others[:-1]:
        passed &= column < top
        places += passed
    return np.asarray(places)


def area_under_curve(evidence: Array, is_true: Bools) -> Floats:
    """The chance that a true example has more evidence than a false one. A tie counts half."""
    pairs = zip(_sorted_rows(evidence, is_true), _sorted_rows(evidence, ~is_true), strict=True)
    beaten = [(false.searchsorted(true) + false.searchsorted(true, "right")).sum() for true, false in pairs]
    return np.asarray(np.reshape(beaten, evidence.shape[:-1]) / is_true.sum() / (2 * (~is_true).sum()))


def average_precision(evidence: Array, is_true: Bools) -> Floats:
    """The mean precision at the threshold of each true example. Zero if there is none."""
    if not is_true.any():
        return np.zeros(evidence.shape[:-1])
    doubt = -evidence
    pairs = zip(_sorted_rows(doubt, is_true), _sorted_rows(doubt, np.ones_like(is_true)), strict=True)
    sums = [(true.searchsorted(true, "right") / every.searchsorted(true, "right")).sum() for true, every in pairs]
    return np.asarray(np.reshape(sums, evidence.shape[:-1]) / is_true.sum())


def concordance(risks: Array, times: Array, seen: Bools) -> Floats:
    """Harrell's C: of two rows where one is known to have had its event first, the chance that it has more risk.

    A tie in risk counts half. A row that was last seen well at the time of another's event has outlived it. With no
    such pair it is a half.
    """
    stages = 2 * np.unique(times, return_inverse=True)[1] + ~seen
    order = np.argsort(-stages)
    later = np.searchsorted(-stages[order], -stages[seen])  # so many rows at the start of `order` outlive each event
    if not later.any():
        return np.full(risks.shape[:-1], 0.5)
    ranks = (np.unique(row, return_inverse=True)[1] for row in risks.reshape(-1, len(times)))
    halves = [_halves_below(row[order], later, row[seen]) for row in ranks]
    return np.asarray(np.reshape(halves, risks.shape[:-1]) / (2 * later.sum()))


def _halves_below(ranks: Ints, lengths: Ints, limits: Ints) -> int:
    """Over all pairs of a length and a limit: 2 for each of that many first `ranks` below it, and 1 for an equal one.

    The first rows are a block for each bit of their number, so that one sort serves all blocks of a size.
    """
    total, count = 0, len(ranks)
    for bit in range(int(lengths.max()).bit_length()):
        blocks = np.sort((np.arange(count) >> bit) * count + ranks)
        has_bit = (lengths >> bit) % 2 == 1
        block = (lengths[has_bit] >> bit) - 1
        keys = block * count + limits[has_bit]
        total += int((blocks.searchsorted(keys) + blocks.searchsorted(keys, "right") - 2 * (block << bit)).sum())
    return total


def _sorted_rows(values: Array, chosen: Bools) -> Array:
    rows = values.reshape(-1, len(chosen)).compress(chosen, axis=1)
    rows.sort()
    return rows


def standard_error(
    statistic: Callable[[Bools], Floats | float], rows: int, persons: NDArray[np.uint64] | None = None
) -> float:
    """The jackknife's standard error of a `statistic`, which is called with a mask of the rows to use.

    The rows of one of the `persons` are alike, so they are left out together.
    """
    place = np.arange(rows) if persons is None else np.unique(persons, return_inverse=True)[1]
    count = int(place.max(initial=-1)) + 1
    groups = min(_GROUPS, count)
    group_of_row = (np.random.default_rng(0).permutation(count) % groups)[place]
    values = [float(statistic(group_of_row != group)) for group in range(groups)]
    return float(np.sqrt((groups - 1) * np.var(values)))
