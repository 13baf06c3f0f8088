"""A regression on the publisher's rows, with its penalty and its texts chosen by cross-validation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from fedpact.arrays import Bools, Floats, Ints
from fedpact.data.dataset import Examples, common_inputs
from fedpact.models.trees.ensemble import Ensemble
from fedpact.models.trees.links import Logarithm

_PENALTIES = 10 ** np.arange(1.5, -4.1, -0.75)  # in units of a row's mean square


@dataclass(frozen=True, eq=False)
class RegressionFit:
    """What cross-validation chose, with the held-out scores and their loss."""

    used: Bools
    penalty: float
    held_out: Floats
    loss: float


class RegressionRows:
    """The publisher's rows, as a regression takes them. Scores count from those of `blank`, which is constant."""

    def __init__(self, blank: Ensemble, rows: Examples, power: float) -> None:
        self._blank, self._rows, self._power = blank, rows, power
        # The penalty is on plain inputs' slopes. After whitening it would favour directions that are mostly noise.
        plain = blank.encoder.model_copy(update={"whitening": None})
        self._inputs = plain.inputs(rows.features).reshape(len(rows), -1).astype(np.float32, copy=False)
        self._truths = blank.link.truths(rows.labels)

    def cross_validated(self, folds: Sequence[Ints]) -> RegressionFit:
        """Each text is left out unless it helps, as its many features would drown the other columns."""
        best = self._best_penalty(self._common_inputs(), folds)
        for text in self._texts():
            used = best.used.copy()
            used[text] = False
            if used.any() and (without := self._best_penalty(used, folds)).loss <= best.loss:
                best = without
        return best

    def fitted(self, chosen: RegressionFit) -> tuple[Floats, Floats]:
        """On all rows: the slopes for the encoder's inputs, and what is added to the intercept."""
        found = self._solved(self._inputs[:, chosen.used], self._truths, chosen.penalty, None)
        slopes, whitening = np.zeros(self._blank.slopes.shape), self._blank.encoder.whitening
        slopes[:, chosen.used] = found[:, :-1]
        return whitening.weights_for(slopes) if whitening else slopes, found[:, -1]

    def _texts(self) -> Iterator[slice]:
        columns = self._blank.encoder.columns or ()
        for column, end in zip(columns, accumulate(column.width for column in columns), strict=True):
            if column.text:
                yield slice(end - column.width, end)

    def _common_inputs(self) -> Bools:
        """Most words are rare, so a text keeps all of its features."""
        used = common_inputs(self._rows)
        for text in self._texts():
            used[text] = True
        return used

    def _best_penalty(self, used: Bools, folds: Sequence[Ints]) -> RegressionFit:
        inputs, link, start = self._inputs[:, used], self._blank.link, self._blank.intercept[:, None]
        others = [np.setdiff1d(np.arange(len(inputs)), fold) for fold in folds]
        parts, truths = (
            [(inputs[rows], self._truths[:, rows]) for rows in others],
            self._truths[:, np.concatenate(folds)],
        )
        energy, tried = float(np.square(inputs).sum(dtype=np.float64)) / len(inputs) or 1.0, list[RegressionFit]()
        fits: list[Any] = [None] * len(folds)
        for penalty in (energy * _PENALTIES).tolist():
            fits = [self._solved(*part, penalty, last) for part, last in zip(parts, fits, strict=True)]
            scores = start + np.hstack([_scores(fit, inputs[fold]) for fit, fold in zip(fits, folds, strict=True)])
            tried.append(RegressionFit(used, penalty, scores, float(link.losses(scores, truths).mean())))
            if len(tried) > 2 and tried[-1].loss > tried[-2].loss * (1 - 1e-4):
                break
        return min(tried, key=lambda fit: fit.loss)

    def _solved(self, inputs: NDArray[np.float32], truths: Floats, penalty: float, last: Floats | None) -> Floats:
        """Slopes and then an intercept for each output. One solver serves every link. It starts from `last`."""
        link, start, shape = self._blank.link, self._blank.intercept[:, None], (len(truths), inputs.shape[1] + 1)
        # The intercept's slight penalty keeps it finite for a class that these rows lack.
        penalties = np.append(np.full(inputs.shape[1], penalty), 0.1)
        units = 1 / np.sqrt(np.append(np.square(inputs).sum(axis=0, dtype=np.float64), len(inputs)) / 4 + penalties)

        def cost(flat: Floats) -> tuple[float, Floats]:
            values = flat.reshape(shape) * units
            scores = start + _scores(values, inputs)
            means = link.means(scores)
            if isinstance(link, Logarithm):
                losses, errors = (
                    tweedie_losses(means, truths, self._power),
                    (means - truths) * means ** (1 - self._power),
                )
            else:
                losses, errors = link.losses(scores, truths), -link.residuals(means, truths)
            gradient = np.column_stack([errors.astype(np.float32) @ inputs, errors.sum(axis=1)]) + penalties * values
            return float(losses.sum() + (penalties * values**2).sum() / 2), (gradient * units).ravel()

        first = np.zeros(shape) if last is None else last / units
        # What it has reached by then is scored like any other fit.
        found = optimize.minimize(
            cost, first.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 100, "ftol": 1e-6}
        )
        return np.asarray(found.x.reshape(shape) * units)


def tweedie_losses(means: Floats, truths: Floats, power: float) -> Floats:
    """Minus the log likelihood, but for a constant. The power 1 is Poisson's."""
    rising = means ** (2 - power) / (2 - power)
    return np.asarray(rising - truths * (np.log(means) if power == 1 else means ** (1 - power) / (1 - power)))


def _scores(values: Floats, inputs: NDArray[np.float32]) -> Floats:
    return np.asarray(values[:, :-1].astype(np.float32) @ inputs.T + values[:, -1:])
