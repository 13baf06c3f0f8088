"""What the second part of an appraisal's answer says: where an owner's rows lie, and what their labels do there."""

import math
from dataclasses import dataclass

import numpy as np

from fedpact.arrays import Floats
from fedpact.contract import Appraisal
from fedpact.records import Record

# These say what the numbers in a signed bid mean, so the query keeps to them.
CELLS = 5
"""Of each column. The first is for a gap, an unknown category and a number outside the publisher's range."""
FOR_STRATA = 0.35
"""The share of a row's squared length that is left to the first part."""
_FOR_COUNTS, _FOR_RESIDUALS, _FOR_UNKNOWN = 0.15, 0.45, 0.05
_MOST = 100.0


def factors(columns: int) -> Floats:
    """What a row adds to its cell in each column, per unit of its residual there, and for an unknown category."""
    shares = [_FOR_COUNTS / columns, _FOR_RESIDUALS / columns, _FOR_UNKNOWN]
    return np.repeat(np.sqrt(shares), [CELLS * columns, CELLS * columns, 1])


class HeldOutCells(Record):
    """How the publisher's held-out rows answer. Each tuple has an entry for each cell of each column."""

    shares: tuple[float, ...]
    residuals: tuple[float, ...]
    variances: tuple[float, ...]
    """These two are the mean and the variance of a row's residual."""
    unknown: float
    """The share that have a category which hardly any other row has."""


@dataclass(frozen=True)
class CellsFormula:
    """Holds an owner's cells against the publisher's. Each difference is less what noise and luck explain."""

    doubt: float
    """In standard errors."""
    by_level: float
    """How much a shift of all labels counts, beside one that differs from cell to cell."""
    typical_apart: float
    typical_drift: float
    """Cells count by how well they would show differences of these sizes."""

    def added_to(
        self, found: Appraisal, usual: HeldOutCells, own_rows: int, noised: Floats, sigma: float, rows: int
    ) -> Appraisal:
        """What was `found` in the first part and what the second says, for an owner of so many `rows`."""
        columns = len(usual.shares) // CELLS
        # An owner who declares too few rows would otherwise seem to have other ones.
        units = factors(columns)
        counted = float(noised[: CELLS * columns].sum()) - 2 * sigma * math.sqrt(CELLS * columns)
        rows = max(rows, round(counted / units[0] / columns))
        units = units * rows
        counts, sums = (noised / units)[:-1].reshape(2, columns, CELLS)
        count_noise, sum_noise, unknown_noise = (sigma / units[[0, -2, -1]]) ** 2
        shares, means, variances = np.reshape([usual.shares, usual.residuals, usual.variances], (3, columns, CELLS))
        # Declared rows are rounded, so the counts have a say in how many there are.
        filled = 1 + (float(counts.sum()) / columns - 1) / (1 + 100 * CELLS * count_noise / columns)
        counts, sums = counts / max(filled, 0.5), sums / max(filled, 0.5)
        theirs, seen = counts.clip(0, 1), shares * own_rows + 1

        both = (theirs + shares) / 2 + 1 / own_rows
        luck = count_noise + both * (1 / rows + 1 / own_rows)
        apart = self._excess(counts - shares, luck, both, self.typical_apart)

        spread = math.sqrt(float((shares * variances).sum()) / columns) or 1.0
        excess = (sums - counts * means) / spread
        luck = (sum_noise + means**2 * count_noise + variances * (theirs / rows + theirs**2 / seen)) / spread**2
        level = float(excess.sum()) / columns
        level_luck = (CELLS * sum_noise / spread**2) / columns + 1 / rows + 1 / own_rows
        drift = self._excess(excess - level * theirs, luck, theirs, self.typical_drift)
        drift += self.by_level * max(0.0, level**2 - (1 + self.doubt) * level_luck)

        unknown = float(noised[-1] / units[-1]) - usual.unknown
        by_luck = 2 * self.doubt * math.sqrt(unknown_noise + (usual.unknown + 1 / own_rows) / own_rows)
        shift = max(found.shift, round(min(unknown, 1.0), 3) if unknown > by_luck else 0.0)
        return found.model_copy(
            update={"drift": round(min(float(drift), _MOST), 4), "apart": round(min(apart, _MOST), 3), "shift": shift}
        )

    def _excess(self, gaps: Floats, luck: Floats, sizes: Floats, typical: float) -> float:
        """The mean square of `gaps`/`sizes` beyond `luck`."""
        weights = (sizes / (luck + typical * sizes**2)) ** 2
        total = float((weights * sizes**2).sum()) + 1e-12
        error = math.sqrt(2 * float(np.square(weights * luck).sum())) / total
        return max(0.0, float((weights * (gaps**2 - luck)).sum()) / total - self.doubt * error)
