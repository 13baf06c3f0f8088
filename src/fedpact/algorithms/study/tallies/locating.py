"""Where a column's values lie. Each look counts the rows between a few edges, at the quantiles found so far."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression

from fedpact.arrays import Floats

LOOKS = 4
FOR_WHOLENESS = 0.1  # the share of a look that asks whether the numbers are whole
_LEVELS = np.array([-1, -0.8, -0.42, 0, 0.42, 0.8, 1])
_EXACT_LEVELS = np.linspace(-1, 1, 41)
_CROWDED = 0.4


@lru_cache(maxsize=256)
def _guess(low: float, high: float) -> tuple[Floats, Floats]:
    """Values, and the share below each before any look. Amounts crowd near 0, if the range comes near that."""
    width, origin = high - low, min(max(0.0, low), high)
    steps = width * np.geomspace(1e-7, 1, 57)
    values = np.unique(np.concatenate([origin - steps, [low, origin, high], origin + steps]).clip(low, high))
    stretched = np.arcsinh((values - origin) / width * 1e4)
    crowded = _CROWDED * (abs(origin) < width / 50)
    return values, crowded * (stretched - stretched[0]) / np.ptp(stretched) + (1 - crowded) * (values - low) / width


@dataclass(frozen=True)
class Whereabouts:
    """A distribution function within a range. `places` are on the scale of the first guess, and `below` is at each."""

    low: float
    high: float
    places: Floats
    below: Floats
    error: float | None
    """The noise on a share in one look. None before the first."""

    @classmethod
    def of(
        cls, low: float, high: float, edges: Sequence[Floats], counts: Sequence[Floats], noise: float, total: float
    ) -> "Whereabouts":
        """From each look's `edges` and `counts`, which have this `noise` and should add up to `total`."""
        high = max(high, low + 1e-9 * max(abs(low), 1))
        if not edges or total <= 1e-6:
            return cls(low, high, np.array([0.0, 1.0]), np.array([0.0, 1.0]), 0.0 if edges and not noise else None)
        places = np.interp(np.concatenate(edges), *_guess(low, high))
        below = np.concatenate([(look + (total - look.sum()) / len(look)).cumsum()[:-1] / total for look in counts])
        order = np.argsort(places, kind="stable")
        rising = isotonic_regression(below[order]).x.clip(0, 1).round(12)
        return cls(low, high, np.r_[0, places[order], 1], np.r_[0, rising, 1], noise * math.sqrt(2) / total)

    def quantiles(self, levels: ArrayLike) -> Floats:
        """Between the edges that were tried, the first guess gives the shape."""
        values, shares = _guess(self.low, self.high)
        rising = self.below + 1e-13 * np.arange(len(self.below))
        return np.asarray(np.interp(np.interp(np.asarray(levels), rising, self.places), shares, values))

    def next_edges(self) -> Floats:
        """They keep out of the tails as far as noise would lead them astray."""
        if self.error == 0:
            return self.quantiles(0.5 + 0.495 * _EXACT_LEVELS)
        tail = 0.1 if self.error is None else min(max(0.03, 1.5 * self.error), 0.2)
        return self.quantiles(0.5 + (0.5 - tail) * _LEVELS)


def are_whole(signs: float, noise: float, total: float) -> bool:
    """`signs` is the count of the whole numbers less that of the others."""
    return bool(signs > 0 and signs + 3 * noise >= total * (0.97 if noise else 1 - 1e-9))


def round_step(least: float) -> float:
    """The first of 1, 2 and 5 times a power of ten that is at least `least`."""
    power = math.floor(math.log10(least))
    return next(step for first in (1, 2, 5, 10) if (step := float(f"{first}e{power}")) >= least * (1 - 1e-9))


def with_digits(values: Floats, digits: int) -> Floats:
    """Rounded to so many significant ones."""
    return np.array([float(f"{value:.{digits}g}") for value in values])
