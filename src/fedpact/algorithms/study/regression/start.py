"""Where Newton's method starts: the model with no effects, in coordinates that are round for some made-up rows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from fedpact.algorithms.study.regression.families import events, exposures, working
from fedpact.arrays import Floats
from fedpact.contract.study import Family
from fedpact.studies.design import DesignRows

_MOST_PIECES = 24
_EVENTS_A_PIECE = 6
TAIL = 0.05
_LEAST_SINGULAR_VALUE = 1e-9


@dataclass(frozen=True)
class Start:
    """The information of an average person is about the identity, once its inputs are multiplied by `whitening`."""

    beta: Floats
    whitening: Floats
    cuts: Floats
    spreads: Floats
    """How far a step in each coefficient moves a row's linear predictor. It is 0 for an intercept."""
    dispersion: float
    tails: Floats
    """Each input's farthest values, in its deviations: `TAIL` of all rows. They are 0 for a mark."""


def start_from(family: Family, rows: DesignRows, persons: float, rows_each: float, noise: float) -> Start:
    """`rows` are complete, and are like those of so many `persons`. `noise` is that on a total."""
    inputs, outcome, cuts = rows.inputs, rows.outcome, np.zeros(0)
    marks, deviations = np.isin(inputs, (0, 1)).all(axis=0), np.abs(inputs - inputs.mean(axis=0))
    spreads = np.where(marks, 1, np.maximum(inputs.std(axis=0), deviations.max(axis=0) / 4))
    spreads = np.where(inputs.any(axis=0), spreads * (np.ptp(inputs, axis=0) > 0), 1)
    far = deviations / inputs.std(axis=0).clip(1e-100) * ~marks
    tails = np.sort(far, axis=0)[-max(1, round(TAIL * len(far))) :]
    if family == "hazards":
        cuts = _cuts(rows, persons * rows_each, noise)
        at_risk = np.exp(rows.offset) @ exposures(rows.time, cuts)
        beta = np.append(np.log(events(rows, cuts).sum(axis=0).clip(0.5) / at_risk.clip(1e-12)), np.zeros(len(spreads)))
        spreads = np.append(np.zeros(len(cuts) + 1), spreads)
    else:
        mean = float(outcome.mean())
        level = {
            "gaussian": lambda: mean - rows.offset.mean(),
            "binomial": lambda: logit(np.clip(mean, 1e-3, 1 - 1e-3)) - rows.offset.mean(),
            "poisson": lambda: np.log(max(mean, 1e-3) / np.exp(rows.offset).mean()),
        }[family]()
        sizes = np.abs(inputs).max(axis=0).clip(1e-100)
        beta = np.linalg.lstsq(inputs / sizes, np.full(len(inputs), level), rcond=1e-10)[0] / sizes
    found = working(family, rows, beta, cuts)
    pieces = np.eye(len(cuts) + 1)[:, : len(beta) - inputs.shape[1]]
    roots = np.concatenate(
        [
            np.hstack([np.tile(piece, (len(inputs), 1)), inputs]) * np.sqrt(curvature)[:, None]
            for piece, curvature in zip(pieces, found.curvatures.T, strict=True)
        ]
    ) * np.sqrt(rows_each / len(inputs))
    dispersion = float(np.square(found.residuals).mean()) if family == "gaussian" else 1.0
    return Start(
        beta, _whitening(roots, np.sqrt(found.curvatures.sum(axis=1).mean())), cuts, spreads, dispersion or 1, tails
    )


def _cuts(rows: DesignRows, count: float, noise: float) -> Floats:
    """Each piece gets as many events as any other. More come nearer to Cox's model, but add to every term's noise."""
    times, most = rows.time[rows.outcome == 1], min(np.sqrt(count / noise) / 4, 12) if noise else _MOST_PIECES
    pieces = int(max(3, min(count * rows.outcome.mean() / _EVENTS_A_PIECE, most)))
    return np.unique(np.quantile(times, np.arange(1, pieces) / pieces)) if len(times) else np.zeros(0)


def _whitening(roots: Floats, typical: float) -> Floats:
    """From the rows' roots and not their squares, as a year and its square differ only in their last digits."""
    sizes = np.linalg.norm(roots, axis=0)
    sizes = np.where(sizes > 0, sizes, typical / 30)
    padded = np.vstack([roots / sizes, np.zeros((len(sizes), len(sizes)))])
    _, values, vectors = np.linalg.svd(np.linalg.qr(padded, mode="r"))
    return np.asarray(vectors.T / np.where(values > _LEAST_SINGULAR_VALUE, values, 1) @ vectors / sizes)
