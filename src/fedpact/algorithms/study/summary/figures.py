"""One column's figures in one group, each with its interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import stdtrit

from fedpact.algorithms.study.summary.binning import TINY, Binning, just_above
from fedpact.algorithms.study.summary.ranks import QUARTILES
from fedpact.algorithms.study.summary.statistic import ColumnSums
from fedpact.algorithms.study.tallies.bounds import Z, share_bounds
from fedpact.arrays import Bools, Floats

_FEWEST = 3.5  # deviations of the noise on a count, below which nothing is divided by it
_CLIPPED = "Far values were clipped. The interval is widened for that, but a few very far ones could still move it."
_BEYOND = "It lies beyond the bins. State a range that holds the column's values."


class Figure(NamedTuple):
    """The fields of a `SummaryCell` that hold its numbers."""

    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    noise_share: float | None = None
    mostly_noise: bool = False
    note: str | None = None


def _figure(estimate: float, low: float, high: float, noise: float, sampling: float, scale: float) -> Figure:
    """`noise` and `sampling` are variances. A figure says little once the noise's margin is half of its `scale`."""
    share = noise / (noise + sampling) if noise else 0.0
    return Figure(estimate, low, high, share, bool(share > 0.5 and Z * math.sqrt(noise) > scale / 2))


def _plain(value: float) -> float | None:
    return None if math.isinf(value) else float(value) if abs(value) > TINY else 0.0


def count_figure(count: float, variance: float) -> Figure:
    """Its interval is for the noise alone."""
    count, margin = max(count, 0.0), Z * math.sqrt(variance)
    return _figure(round(count, 0 if variance else 6), max(count - margin, 0), count + margin, variance, 0, count)


def joint_count(parts: Sequence[ColumnSums]) -> tuple[float, float]:
    """A slot's count of rows, with its variance. Each column's cells add up to it, and so each tells of it."""
    variances = np.array([part.variances.sum() for part in parts])
    if not variances.all():
        return float(parts[0].counts.sum()), 0.0
    return float(np.average([part.counts.sum() for part in parts], weights=1 / variances)), 1 / (1 / variances).sum()


@dataclass(frozen=True)
class Tally:
    """A column's cells, moved to add up to the slot's `total`. The last cell is of the gaps."""

    sums: ColumnSums
    total: float
    total_variance: float

    @cached_property
    def _pull(self) -> Floats:
        variances = self.sums.variances
        return variances / variances.sum() if variances.any() else variances

    @cached_property
    def counts(self) -> Floats:
        """They may be negative."""
        return self.sums.counts + self._pull * (self.total - self.sums.counts.sum())

    @cached_property
    def _is_known(self) -> Bools:
        return np.arange(len(self.counts)) < len(self.counts) - 1

    @cached_property
    def known(self) -> float:
        """The count of values."""
        return float(self.counts[:-1].sum())

    def noise(self, weights: Floats | Bools) -> Floats:
        """The variance of each row of `weights` times the counts."""
        pulled, variances = weights @ self._pull, self.sums.variances
        return np.asarray((weights**2 @ variances + pulled**2 * (self.total_variance - variances.sum())).clip(0))

    def count(self, cells: Bools) -> Figure:
        """Of the rows in these `cells`."""
        return count_figure(float(self.counts @ cells), float(self.noise(cells)))

    @cached_property
    def refusal(self) -> Figure | None:
        """What stands in place of each figure but the counts, if there are too few values."""
        if noise := float(self.noise(self._is_known)):
            too_few = Figure(mostly_noise=True, note="It has too few values to tell from the noise.")
            return too_few if self.known < max(_FEWEST * math.sqrt(noise), 2) else None
        return Figure(note="It has no values.") if self.known < 1e-6 else None

    def _shares(self, cells: Bools) -> tuple[Floats, Floats]:
        shares = (cells @ self.counts / self.known).clip(0, 1)
        return shares, self.noise(cells - shares[:, None] * self._is_known) / self.known**2

    def shares(self, cells: Bools) -> list[Figure]:
        """Of each row of `cells`, among the known values."""
        if self.refusal:
            return [self.refusal] * len(cells)
        shares, noises = self._shares(cells)
        sampling = (shares * (1 - shares) + 1 / self.known) / self.known
        columns = np.column_stack([shares, *share_bounds(shares, self.known, noises), noises, sampling, shares])
        return [_figure(*row) for row in columns.tolist()]

    def moments(self, binning: Binning, low: float, high: float) -> list[Figure]:
        """The mean and the deviation, for a column with this range."""
        if self.refusal:
            return [self.refusal] * 2
        count, centre, radius = self.known, binning.centre, binning.radius
        first, second, third, fourth = (self.sums.sums[:-1] / count).tolist()
        first = min(max(first, -1), 1)
        if count < 1.5:
            lone = "It has only one value."
            return [Figure(centre + radius * first, note=lone), Figure(note=lone)]
        noises, count_noise = self.sums.sum_variances / count**2, float(self.noise(self._is_known)) / count**2
        mean_noise = noises[0] + first**2 * count_noise
        spread = min(max(second - first**2 + mean_noise, 0), 1) * count / (count - 1)
        spread_noise = noises[1] + 4 * first**2 * noises[0] + (second - 2 * first**2) ** 2 * count_noise
        peak = fourth - 4 * first * third + 6 * first**2 * second - 3 * first**4
        peak = min(max(peak, (2 if spread_noise else 1) * spread**2), spread * (1 + abs(first)) ** 2)
        spread_sampling = max(peak - spread**2 * (count - 3) / (count - 1), 0) / count
        t, (down, up, wider) = float(stdtrit(count - 1, 0.975)), self._clipped(binning, low, high)
        margin = math.sqrt(t**2 * spread / count + Z**2 * mean_noise)
        ends = (centre + radius * value for value in (first, first - margin - down, first + margin + up))
        estimate, least, most = ends
        mean = _figure(estimate, least, most, mean_noise, spread / count, math.sqrt(spread))
        # A variance's sampling error is lopsided, and is taken on the scale of logarithms.
        stretch = math.exp(min(t * math.sqrt(spread_sampling) / spread, 5)) if spread > 1e-30 else 1.0
        below, above = (math.hypot(spread * (by - 1), Z * math.sqrt(spread_noise)) for by in (1 / stretch, stretch))
        estimate, least, most = (
            radius * math.sqrt(max(v, 0)) for v in (spread, spread - below, spread + above + wider)
        )
        deviation = _figure(estimate, least, most, spread_noise, spread_sampling, 2 * spread)
        return [figure._replace(note=_CLIPPED if wider else None) for figure in (mean, deviation)]

    def _clipped(self, binning: Binning, low: float, high: float) -> tuple[float, float, float]:
        """What clipping may have taken from the mean on either side, and from the variance, in units of the radius."""
        start, end = binning.centre - binning.radius, binning.centre + binning.radius
        sides = np.zeros((2, len(self.counts)), dtype=bool)
        sides[0, : len(binning.edges)] = binning.edges <= start
        sides[1, 1 : len(binning.edges) + 1] = binning.edges >= just_above(end, binning.is_whole)
        counts, rooms = sides @ self.counts, np.array([start - low, high - end]) / binning.radius
        noises = np.sqrt(self.noise(sides))
        shares = (
            np.where(binning.long_tails, counts.clip(0) + noises, counts * (counts > 2 * noises + 1e-6)) / self.known
        )
        # A few are taken to lie twice as far out as the clip, more of them further, and many anywhere in the range.
        beyond = np.where(rooms > 0, np.where(shares > 0.25, rooms, rooms.clip(max=1 + 30 * shares)), 1)
        down, up = (shares * beyond).tolist()
        return down, up, float(2 * shares @ ((1 + beyond) ** 2 - 1))

    def quartiles(self, binning: Binning, deviation: float) -> list[Figure]:
        """An interval ends at edges that surely lie on either side, so it holds however the values heap in a bin."""
        if self.refusal:
            return [self.refusal] * len(QUARTILES)
        live = np.flatnonzero(self.sums.variances[:-1])
        first, last = live[0], live[-1] + 1
        below, noises = self._shares(np.tri(len(self.counts), k=-1, dtype=bool)[first : last + 1])
        below, edges = isotonic_regression(below).x, np.r_[-np.inf, binning.edges, np.inf][first : last + 1]
        found = []
        for level in QUARTILES.tolist():
            sampling, at = level * (1 - level) / self.known, int(np.searchsorted(below, level))
            start, end = edges[at - 1 : at + 1].tolist()
            if math.isinf(end - start):
                found.append(Figure(note=_BEYOND))
                continue
            margins = Z * np.sqrt(sampling + noises)
            low = edges[np.flatnonzero((below + margins)[:at] < level).max(initial=0)]
            high = edges[at + np.flatnonzero((below - margins)[at:] > level).min(initial=len(edges) - 1 - at)]
            estimate = start + (end - start) * (level - below[at - 1]) / (below[at] - below[at - 1])
            if binning.is_whole:
                estimate, high = max(math.ceil(estimate) - 1, start), high - 1
            noise = float(noises[at - 1 : at + 1].max())
            is_noise = noise > sampling and (
                high - low > max(deviation, binning.is_whole) or Z * math.sqrt(noise) > 0.2
            )
            found.append(
                Figure(_plain(estimate), _plain(low), _plain(high), noise / (noise + sampling), bool(is_noise))
            )
        return found
