"""Each family's residuals and curvatures. A row has one of each for every piece of time, and so mostly just one."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from fedpact.arrays import Floats, row_products
from fedpact.contract.study import Family
from fedpact.studies.design import DesignRows

_LARGEST_LOG = 40.0
_HAZARD_REACH = (0.6, 3.0)  # a row's residual is bounded by this share of its cumulative hazard, up to the second


@dataclass(frozen=True)
class Working:
    """A row's score is Σ residual · z, and its information Σ curvature · zzᵀ, over its pieces.

    `reach` and `most_curvature` stand for the sums of those two over all outcomes that the row might have had. They
    depend on its inputs alone, so a weight that is made from them does not bias the estimate.
    """

    residuals: Floats
    curvatures: Floats
    reach: Floats
    most_curvature: Floats


def exposures(time: Floats, cuts: Floats) -> Floats:
    """How long each row spends in each piece. The first piece starts at 0, and the last has no end."""
    starts = np.append(0.0, cuts)
    return np.clip(time[:, None] - starts, 0, np.append(np.diff(starts), np.inf))


def events(rows: DesignRows, cuts: Floats) -> Floats:
    """A 1 in the piece of each row's event. A piece includes its end."""
    return (np.searchsorted(cuts, rows.time)[:, None] == np.arange(len(cuts) + 1)) * rows.outcome[:, None]


def working(family: Family, rows: DesignRows, beta: Floats, cuts: Floats, far: float) -> Working:
    """At `beta`, which for hazards begins with the log hazard of each piece.

    Where residuals have no bound, `far` stands for one, as a Pearson residual.
    """
    pieces = len(beta) - rows.inputs.shape[1]
    eta = row_products(rows.inputs, beta[None, pieces:]) + rows.offset[:, None]
    outcome = rows.outcome[:, None]
    if family == "gaussian":
        ones = np.ones(len(eta))
        return Working(outcome - eta, ones[:, None], far * ones, ones)
    if family == "binomial":
        mean = expit(eta)
        curvature = mean * (1 - mean)
        return Working(outcome - mean, curvature, np.maximum(mean, 1 - mean)[:, 0], curvature[:, 0])
    if family == "poisson":
        mean = np.exp(np.minimum(eta, _LARGEST_LOG))
        return Working(outcome - mean, mean, np.maximum(1, far * np.sqrt(mean[:, 0])), mean[:, 0])
    hazard = np.exp(np.minimum(eta + beta[:pieces], _LARGEST_LOG))
    expected = hazard * exposures(rows.time, cuts)
    whole = (hazard * exposures(np.array([far]), cuts)).sum(axis=1)
    share, most = _HAZARD_REACH
    return Working(events(rows, cuts) - expected, expected, np.clip(share * whole, 1, most), np.minimum(whole, most))
