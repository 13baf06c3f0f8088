"""Quartiles from exact sums. Each further release cuts the bracket around each wanted value into six."""

import math

import numpy as np

from fedpact.algorithms.study.tallies.bounds import Z
from fedpact.arrays import Floats

QUARTILES = np.array([0.25, 0.5, 0.75])
_CUTS = np.arange(1, 6) / 6


def wanted_ranks(count: float, by_person: bool) -> Floats:
    """For each quartile: its two neighbours, and its interval's ends. Each is the count that its value takes past."""
    middle, reach = QUARTILES * count, Z * np.sqrt(count * QUARTILES * (1 - QUARTILES))
    place = QUARTILES * (count - 1)
    neighbours = [middle * (1 - 1e-9)] * 2 if by_person else [np.floor(place) + 0.5, np.ceil(place) + 0.5]
    return np.column_stack([*neighbours, np.floor(middle - reach + 0.5) - 0.5, np.ceil(middle + reach + 0.5) - 0.5])


def narrowed(brackets: Floats, ranks: Floats, edges: Floats, counts: Floats) -> Floats:
    """`brackets` has a start and an end for each of the `ranks`. `counts` are of the bins around these `edges`."""
    is_before = counts.cumsum()[: len(edges)] <= ranks[..., None]
    starts = np.where(is_before, edges, -np.inf).max(axis=-1).clip(brackets[..., 0], brackets[..., 1])
    ends = np.where(is_before, np.inf, edges).min(axis=-1).clip(starts, brackets[..., 1])
    return np.stack([starts, ends], axis=-1)


def cuts_of(brackets: Floats) -> Floats:
    """The next edges, for brackets that go by (columns, slots, quartiles, ranks, 2)."""
    cuts = brackets[..., :1] + np.diff(brackets) * _CUTS
    return np.sort(cuts.reshape(*brackets.shape[:2], -1))


def plainest(start: float, end: float) -> float:
    """The number with the fewest digits in a bracket, which for a narrow one is the value as it was written."""
    if start <= 0 < end:
        return 0.0
    rounded = (float(f"{(start + end) / 2:.{digits}g}") for digits in range(1, 18))
    return next((value for value in rounded if start <= value < end), start)


def exact_quartiles(brackets: Floats, count: float, by_person: bool) -> list[tuple[float, float | None, float | None]]:
    """Each with its interval, which lacks an end where the values are too few. They interpolate as pandas does."""
    found = []
    for level, ends, ranks in zip(QUARTILES.tolist(), brackets, wanted_ranks(count, by_person), strict=True):
        before, after, low, high = (plainest(*bracket) for bracket in ends.tolist())
        estimate = before + (after - before) * math.modf(level * (count - 1))[0]
        if np.diff(ends).max() > 1e-6 * max(high - low, abs(estimate), 1e-3):  # the study was closed early
            low, high = ends[2, 0], ends[3, 1]
        found.append(
            (estimate, min(low, estimate) if ranks[2] > 0 else None, max(high, estimate) if ranks[3] < count else None)
        )
    return found
