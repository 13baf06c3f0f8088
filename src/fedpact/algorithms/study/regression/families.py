"""Each family's residuals and curvatures. A row has one of each for every piece of time, and so mostly just one."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from fedpact.arrays import Floats, row_products
from fedpact.contract.study import Family
from fedpact.studies.design import DesignRows

_LARGEST_LOG = 40.0


@dataclass(frozen=True)
class Working:
    """A row's score is Σ residual · z, and its information Σ curvature · zzᵀ, over its pieces."""

    residuals: Floats
    curvatures: Floats
    reach: Floats
    """The largest residual that the row might have had, or 0 where there is none. It depends on its inputs alone."""
    usual_curvature: Floats
    """Likewise from its inputs alone."""


def exposures(time: Floats, cuts: Floats) -> Floats:
    """How long each row spends in each piece. The first piece starts at 0, and the last has no end.

    A piece that also ends at 0 holds the events at that very time, for which all rows are at risk alike.
    """
    starts, ends = np.append(0.0, cuts), np.append(cuts, np.inf)
    return np.where(ends == 0, 1.0, np.clip(time[:, None] - starts, 0, ends - starts))


def events(rows: DesignRows, cuts: Floats) -> Floats:
    """A 1 in the piece of each row's event. A piece includes its end."""
    return (np.searchsorted(cuts, rows.time)[:, None] == np.arange(len(cuts) + 1)) * rows.outcome[:, None]


def working(family: Family, rows: DesignRows, beta: Floats, cuts: Floats) -> Working:
    """At `beta`, which for hazards begins with the log hazard of each piece."""
    pieces = len(beta) - rows.inputs.shape[1]
    eta = row_products(rows.inputs, beta[None, pieces:]) + rows.offset[:, None]
    outcome, none = rows.outcome[:, None], np.zeros(len(eta))
    if family == "gaussian":
        return Working(outcome - eta, np.ones_like(eta), none, none + 1)
    if family == "binomial":
        mean = expit(eta)
        curvature = mean * (1 - mean)
        return Working(outcome - mean, curvature, np.maximum(mean, 1 - mean)[:, 0], curvature[:, 0])
    if family == "poisson":
        mean = np.exp(np.minimum(eta, _LARGEST_LOG))
        return Working(outcome - mean, mean, none, mean[:, 0])
    hazard = np.exp(np.minimum(eta + beta[:pieces], _LARGEST_LOG))
    expected = hazard * exposures(rows.time, cuts)
    chance = -np.expm1(-row_products(hazard, exposures(cuts[-1:], cuts))[:, 0]) if len(cuts) else none
    return Working(events(rows, cuts) - expected, expected, none, chance)
