"""What an owner's noised answer to the appraisal's query says of its data."""

import math
from dataclasses import dataclass

import numpy as np

from fedpact.arrays import Floats
from fedpact.contract import Appraisal
from fedpact.records import Record

# These say what the numbers in a signed bid mean, so the query keeps to them.
CELL, FAR = math.sqrt(0.9), math.sqrt(0.1)
"""What a row adds to its cell, and to the count of rows that lie outside the publisher's range."""
OUTSIDE = 0.05
"""The share of the publisher's held-out rows that lie outside that range."""


class HeldOutAnswers(Record):
    """How the publisher's held-out `rows` answer the query. Each tuple has an entry for each stratum."""

    rows: int
    shares: tuple[float, ...]
    seen: tuple[float, ...]
    recall: tuple[float, ...]
    chance: tuple[float, ...]
    """How often the stratum is predicted, whatever the label."""


@dataclass(frozen=True)
class AppraisalFormula:
    """Holds an owner's answer against the publisher's."""

    doubt: float
    """In standard errors. A smaller difference from the publisher's rows is taken for luck."""

    def read(self, usual: HeldOutAnswers, noised: Floats, sigma: float, rows: int, epsilon: float) -> Appraisal:
        """What an answer with noise of deviation `sigma` says, from an owner who declares so many `rows`."""
        agree, differ = (noised[:-1] / CELL).reshape(-1, 2).T
        # An owner who declares too few rows would otherwise seem to have better ones.
        miscount = 2 * sigma / CELL * math.sqrt(len(noised) - 1)
        rows = max(rows, round(float(noised[:-1].sum()) / CELL - miscount))
        mix = self._mix(usual, agree + differ, sigma / CELL, rows)
        far = noised[-1] / FAR / rows - OUTSIDE
        far_by_luck = self.doubt * np.hypot(sigma / FAR / rows, np.sqrt(OUTSIDE / usual.rows) + 2 / usual.rows)
        found, error = self._agreement(usual, agree, differ, mix * rows, sigma / CELL)
        shortfall = max(1 - found, 1e-9)
        return Appraisal(
            agreement=round(max(-1, 1 - shortfall * max(0, 1 - (self.doubt * error / shortfall) ** 2)), 3),
            least_agreement=round(float(np.clip(min(found, 1) - self.doubt * error, -1, 1)), 3),
            error=round(error, 3),
            mix=mix.round(4).tolist(),
            shift=round(float(np.clip(far, 0, 1)), 3) if far > far_by_luck else 0,
            epsilon=epsilon,
        )

    def _mix(self, usual: HeldOutAnswers, counts: Floats, sigma: float, rows: int) -> Floats:
        """The shares, drawn towards the publisher's as far as noise and luck explain the difference."""
        shares = np.array(usual.shares)
        gap = counts / rows - shares
        luck = (2 * (sigma / rows) ** 2 + shares * (1 / rows + 1 / usual.rows)).sum()
        mix = (shares + gap * max(0, 1 - (self.doubt * luck / max(gap @ gap, 1e-12)) ** 2)).clip(min=0)
        return mix / mix.sum() if mix.any() else shares

    def _agreement(
        self, usual: HeldOutAnswers, agree: Floats, differ: Floats, counts: Floats, sigma: float
    ) -> tuple[float, float]:
        """q and its error, by least squares in: rows that agree = count·(chance + q·(recall − chance))."""
        recall, chance, seen = np.array([usual.recall, usual.chance, usual.seen])
        room = counts * (recall - chance)
        excess = (1 - chance) * agree - chance * differ
        spread = recall * (1 - recall) + 0.05
        variance = sigma**2 + spread * (counts + counts**2 / seen)
        information = float((room**2 / variance).sum())
        if information < 1:  # the publisher's model is too weak to judge by
            return 1.0, 1.0
        # The recalls share their mean, so its error does not average out over the strata.
        shared = np.sqrt(spread.mean() / usual.rows) * counts.sum() / max(room.sum(), 1e-9)
        return float((room * excess / variance).sum()) / information, float(np.hypot(information**-0.5, shared))
