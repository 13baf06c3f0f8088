"""How wide a study's interval will be, for any rows and tiers. A sale stores the table that this reads."""

from dataclasses import dataclass

import numpy as np

from fedpact.arrays import Floats
from fedpact.contract import TrainingSettings
from fedpact.forecast.profile import COUNT, SAMPLES, shared_variance, side_by_side
from fedpact.records import Record

_VARIANCE = 2  # the place of Σσ² among the sums. After it, the owners at each σ or above are counted.


class TermWidths(Record):
    """One interval's width, times the root of the number of rows."""

    term: str
    plain: float | None
    """With no noise. None if no number of rows would give it one."""
    noised: tuple[tuple[float, ...], ...] = ()
    """A row for each of the table's `rows`, and a column for each of its `noises`."""
    fewest_rows: float = 0.0
    """For each unit of noise. With fewer, the study gives this term no number."""


class WidthTable(Record):
    """What a study's intervals come to. The first of `terms` is the one that rows are bought for."""

    terms: tuple[TermWidths, ...]
    rows: tuple[float, ...]
    noises: tuple[float, ...]
    """Deviations of the noise on a total. There are none for exact sums."""
    sigmas: tuple[float, ...]
    """Those of the tiers, rising."""
    own_rows: int
    """The publisher's. They are in every total, and need no noise."""
    fewest_owners: int
    useless: float
    """An interval as wide as this is worth nothing."""


@dataclass(frozen=True)
class WidthFormula:
    """A purchase's score is the number of times that it halves the useless width."""

    fewest_rows: int

    def sums(self, table: WidthTable, samples: Floats, sigma: Floats | None) -> Floats:
        """Of the owners on the last axis. The strictest σ is no sum, but it follows from a count at each."""
        present = samples > 0
        sigmas = present * (0.0 if sigma is None else sigma)
        counts = ((present & (sigmas >= level)).sum(axis=-1) for level in table.sigmas)
        return side_by_side(present.sum(axis=-1), samples.sum(axis=-1), (sigmas**2).sum(axis=-1), *counts)

    def noise(self, table: WidthTable, training: TrainingSettings, sums: Floats) -> Floats:
        """On a total. Shared noise follows the strictest tier, and local noise adds up."""
        count = sums[..., COUNT].round()
        if not training.secure:
            return np.asarray(np.sqrt(sums[..., _VARIANCE].clip(min=0)) * (count > 0))
        strictest = ((sums[..., _VARIANCE + 1 :] > 0.5) * np.array(table.sigmas)).max(axis=-1)
        return np.asarray(strictest * np.sqrt(count * shared_variance(training, np.maximum(count, 1))))

    def width(self, table: WidthTable, training: TrainingSettings, sums: Floats, term: int = 0) -> Floats:
        """It is infinite where the study would give no number."""
        widths, count = table.terms[term], sums[..., COUNT].round()
        rows, noise = np.maximum(1, table.own_rows + sums[..., SAMPLES]), self.noise(table, training, sums)
        scaled = np.full(np.shape(rows), widths.plain or np.inf)
        if widths.noised:
            logs = np.log(widths.noised)
            (row, more_rows, down), (column, louder, across) = _between(table.rows, rows), _between(table.noises, noise)
            upper, lower = (logs[at, column] * (1 - across) + logs[at, louder] * across for at in (row, more_rows))
            scaled = np.where(noise > 0, np.exp(upper * (1 - down) + lower * down), scaled)
        is_given = rows >= np.maximum(self.fewest_rows, widths.fewest_rows * noise)
        return np.where(is_given & ((count == 0) | (count >= table.fewest_owners)), scaled / np.sqrt(rows), np.inf)

    def halvings(self, table: WidthTable, width: Floats | float) -> Floats:
        """The score of an interval of that width."""
        return np.asarray(np.log2(table.useless / np.minimum(width, table.useless)))


def _between(grid: tuple[float, ...], values: Floats) -> tuple[np.ndarray, np.ndarray, Floats]:
    """The points of `grid` on either side, and how far along each value lies in logs. Beyond its ends, those count."""
    places = np.interp(np.log(np.maximum(values, grid[0])), np.log(grid), np.arange(len(grid)))
    first = np.asarray(places).astype(np.int64)
    return first, np.minimum(first + 1, len(grid) - 1), np.asarray(places - first)
