"""Where a column's clip and bins go, from what the looks have shown."""

import math
from dataclasses import dataclass

import numpy as np

from fedpact.algorithms.study.tallies.locating import Whereabouts, round_step, with_digits
from fedpact.arrays import Bools, Floats

TINY = 1e-300  # a bin from 0 to here holds the zeros
_RUNGS, _EXACT_RUNGS = 20, 60
_LEAST_RATIO = 1.6
_CLEAR, _FAINT, _FAINTLY_TOGETHER = 3.7, 1.7, 2.0  # deviations of the noise
_FALL = 4.0  # by how much a tail should thin out between where it is last seen and the clip
_LONG_TAIL = 1.6  # the power of the distance by which a long tail thins out, at most
_AFFORDED = 0.2  # the noise on a mean, as a part of its sampling error
_BARS, _MOST_WHOLE_BARS = 14, 20
_FEWEST_STEPS, _MOST_STEPS = 4, 96


@dataclass(frozen=True)
class Binning:
    """The bars are what the histogram shows. The `edges` have more, for the quartiles, the clip and the range."""

    centre: float
    radius: float
    bars: Floats
    edges: Floats
    is_whole: bool
    long_tails: Bools
    """Whether the lower and the upper tail thin out so slowly that they are likely to pass the clip."""


def just_above(value: float, is_whole: bool) -> float:
    """The edge that leaves `value` in the bin below it."""
    return math.floor(value) + 1.0 if is_whole else max(math.nextafter(value, math.inf), TINY if value == 0 else value)


def range_edges(low: float, high: float, is_whole: bool) -> tuple[float, float]:
    """Those between which a range's values lie."""
    return float(math.ceil(low)) if is_whole else low, just_above(high, is_whole)


@dataclass(frozen=True)
class Sighting:
    """What the first looks say of a column. `known` is its count of values."""

    whereabouts: Whereabouts
    known: float
    is_whole: bool

    @property
    def centre(self) -> float:
        """Near its median."""
        median = float(self.whereabouts.quantiles(0.5))
        return float(round(median)) if self.is_whole else median

    @property
    def spread(self) -> float:
        """Half the distance between its quartiles."""
        at = self.whereabouts
        return max(float(np.ptp(at.quantiles([0.25, 0.75]))) / 2, 1e-6 * (at.high - at.low), 0.6 * self.is_whole)

    def rungs(self, exact: bool) -> Floats:
        """Growing distances from the centre, to far beyond the range. The first tells a heap at the centre."""
        count, at = _EXACT_RUNGS if exact else _RUNGS, self.whereabouts
        top = max((at.high - at.low) * (1e9 if exact else 16), 16 * self.spread)
        ratio = max(_LEAST_RATIO, (top / self.spread) ** (1 / (count - 1)))
        return np.r_[self.spread / 16, np.minimum(self.spread * ratio ** np.arange(count), top)]

    def ladder(self, exact: bool) -> Floats:
        """The edges of the look at its tails."""
        rungs = self.rungs(exact)
        return self.centre + np.r_[-rungs[::-1], rungs]

    def binning(self, ladder_counts: Floats, ladder_noise: float, mean_noise: float, groups: int) -> Binning:
        """`mean_noise` is that which a sum of clipped numbers will have."""
        at, rungs = self.whereabouts, self.rungs(not ladder_noise)
        sides = ladder_counts[: len(rungs)][::-1], ladder_counts[len(rungs) + 1 :]
        rooms = self.centre - at.low, at.high - self.centre
        seen = [_last_seen(counts, ladder_noise, rungs, room) for counts, room in zip(sides, rooms, strict=True)]
        radius, powers = max(seen), np.full(2, np.inf)
        if ladder_noise:
            # A quarter lie beyond the spread, and about as many as the noise beyond where the tail is last seen.
            middles = np.divide(seen, self.spread * math.sqrt(_LEAST_RATIO))
            powers = math.log(max(self.known / 4 / ladder_noise, 2)) / np.log(middles.clip(1.1))
            afforded = _AFFORDED * 1.5 * math.sqrt(max(self.known, 0) / groups) / mean_noise
            reach = max(*(seen * _FALL ** (1 / powers.clip(1))), max(4, afforded) * self.spread)
            if ladder_counts[len(rungs)] > self.known / 2:  # a heap says nothing of how far the others lie
                reach = reach if np.max(sides) > 5 * ladder_noise else math.inf
            if self.known < 8 * ladder_noise:
                reach = math.inf
            radius = max(
                max(min(reach, room), far * (counts[rungs >= room] > _CLEAR * ladder_noise).any())
                for counts, room, far in zip(sides, rooms, seen, strict=True)
            )
        radius = float(math.ceil(max(radius, 1))) if self.is_whole else radius
        tail = min(max(0.005, at.error or 0), 0.1)
        ends = at.quantiles([tail, 1 - tail]).clip(self.centre - seen[0], self.centre + seen[1])
        bars, width = self._bars(*ends.tolist())
        # More steps place a quartile more finely, and add more noise to the share below it.
        steps = 1.2 * (max(self.known, 0) / groups / mean_noise) ** (2 / 3) if ladder_noise else 0
        steps = int(np.clip(steps // 4 * 4, _FEWEST_STEPS, _MOST_STEPS))
        unit = max(10.0 ** math.floor(math.log10(min(width, self.spread) / 20)), 1.0 * self.is_whole)
        finer = at.quantiles(np.arange(1, steps) / steps).clip(self.centre - radius, self.centre + radius)
        finer = with_digits((finer / unit).round() * unit, 12) + 0.0
        clip = self.centre - radius, just_above(self.centre + radius, self.is_whole)
        zeros = [TINY] if 0 in finer and not self.is_whole else []
        edges = np.unique([*bars, *finer, *zeros, *clip, *range_edges(at.low, at.high, self.is_whole)])
        return Binning(self.centre, radius, bars, edges, self.is_whole, powers < _LONG_TAIL)

    def _bars(self, start: float, end: float) -> tuple[Floats, float]:
        """Their edges, and their width."""
        at = self.whereabouts
        if self.is_whole and at.high - at.low <= _BARS:
            start, end = math.ceil(at.low), at.high
        width = round_step(max(end - start, 2 * self.spread, 1e-9 * abs(end)) / _BARS)
        if self.is_whole:
            width = 1.0 if end - start < _MOST_WHOLE_BARS else max(width, 1.0)
        edges = width * np.arange(math.floor(start / width), math.floor(end / width) + 2)
        return with_digits(edges.astype(np.float64), 12), width


def _last_seen(counts: Floats, noise: float, rungs: Floats, room: float) -> float:
    """How far from the centre one side's values are seen to go. `counts` are of those beyond each rung."""
    clear = np.flatnonzero(counts > max(_CLEAR * noise, 1e-7))
    last = int(clear.max(initial=0))
    # A thin tail may show only in a few rungs together.
    is_faint = (counts > _FAINT * noise) | (np.convolve(counts, np.ones(4))[3:] > 2 * _FAINTLY_TOGETHER * noise)
    while noise and last + 1 < len(counts) and rungs[last + 1] < room and is_faint[last + 1]:
        last += 1
    return float(rungs[min(last + 1, len(rungs) - 1)])
