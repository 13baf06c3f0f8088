"""How far one model is ahead of another on the same rows, whatever their kinds."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Bools
from fedpact.data.dataset import Examples
from fedpact.scores import Z90, ScoreInterval
from fedpact.targets import Target, standard_error

Outputs = NDArray[Any]


def lead(target: Target, metric: str, rows: Examples, ours: Outputs, rival: Outputs | float) -> tuple[float, float]:
    """The difference of two scores on `rows`, and its standard error. The `rival` may be a stated score."""
    labels = target.encode(rows.labels)

    def difference(used: Bools) -> float:
        theirs = rival if isinstance(rival, float) else target.score(metric, rival[used], labels[used])
        return float(target.score(metric, ours[used], labels[used]) - theirs)

    error = standard_error(difference, len(rows), rows.persons) if rows.person_count > 1 else 1.0
    return difference(np.ones(len(rows), dtype=bool)), float(np.nan_to_num(error, nan=1))


def lead_interval(target: Target, metric: str, rows: Examples, ours: Outputs, rival: Outputs | float) -> ScoreInterval:
    """No error in n rows leaves room for a rate of 3/n, though the rows then show no spread at all."""
    ahead, error = lead(target, metric, rows, ours, rival)
    return ScoreInterval.around(ahead, error or 3 / (Z90 * rows.person_count))
