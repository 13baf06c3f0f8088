"""Appraise an owner's data by one private query.

The publisher fits a regression to its own rows, and makes it public. Each of an owner's rows then adds to one cell of a
table, by its label and by whether that model agrees, and to one more count if its inputs lie outside the publisher's
range. So a row moves the answer by a vector no longer than 1, and Gaussian noise covers it.
"""

import math
from dataclasses import dataclass

import numpy as np

from fedpact.basics import Bools, Floats, Ints
from fedpact.contract import Appraisal
from fedpact.data.dataset import Dataset, Examples
from fedpact.data.partition import folds
from fedpact.data.strata import strata_of, stratum_shares, thirds
from fedpact.data.whitening import Whitening
from fedpact.models.ridge import ridge_path

_CELL, _FAR = math.sqrt(0.9), math.sqrt(0.1)
_OUTSIDE = 0.05  # of the publisher's own held-out rows
_MOST_ROWS = 2000
_PRIOR_ROWS = 10  # a class's recall counts so many rows at the mean of all classes
_DOUBT = 1.5  # standard errors. A smaller difference from the publisher's rows is taken for luck.


@dataclass(frozen=True)
class _Reference:
    """A regression and a whitening of some of the publisher's rows."""

    data: Dataset
    slopes: Floats
    biases: Floats
    own_outputs: Floats
    whitening: Whitening

    @classmethod
    def fit(cls, data: Dataset, rows: Examples, penalty: float) -> "_Reference":
        encoder, inputs = data.encoder, _inputs(data, rows)
        # With classes weighted alike, the model says something of a rare one too.
        weights = 1 / stratum_shares(data)[rows.labels] if encoder.classes else None
        slopes, biases = next(
            ridge_path(inputs, encoder.targets(rows.labels), len(encoder.classes), [penalty], weights)
        )
        return cls(data, slopes, biases, inputs @ slopes.T + biases, Whitening.fit(inputs))

    def read(self, rows: Examples) -> tuple[Ints, Floats]:
        """The stratum that it predicts for each row, and the length of its whitened inputs."""
        inputs = _inputs(self.data, rows)
        outputs, lengths = inputs @ self.slopes.T + self.biases, np.linalg.norm(self.whitening.apply(inputs), axis=1)
        if self.data.encoder.classes:
            return outputs.argmax(axis=1), lengths
        return thirds(outputs[:, 0], self.own_outputs[:, 0]), lengths


def _inputs(data: Dataset, rows: Examples) -> Floats:
    return data.encoder.inputs(rows.features).reshape(len(rows), math.prod(data.encoder.shape)).astype(np.float64)


class Appraiser:
    """The query, and what its answers mean. It is made from the publisher's rows alone."""

    def __init__(self, data: Dataset, penalty: float) -> None:
        self._data, self._shares, rows = data, stratum_shares(data), data.publisher.take(slice(_MOST_ROWS))
        self._reference = _Reference.fit(data, rows, penalty)
        predicted, lengths = np.zeros(len(rows), dtype=np.int64), np.zeros(len(rows))
        for fold in folds(rows.labels, 5, np.random.default_rng(4)):
            predicted[fold], lengths[fold] = _Reference.fit(data, rows.without(fold), penalty).read(rows.take(fold))
        self._range = np.quantile(lengths, [_OUTSIDE / 2, 1 - _OUTSIDE / 2])
        strata, count = strata_of(rows.labels, data), len(self._shares)
        agrees: Bools = predicted == strata
        self._seen = np.bincount(strata, minlength=count) + _PRIOR_ROWS
        self._recall = (np.bincount(strata, agrees, count) + _PRIOR_ROWS * agrees.mean()) / self._seen
        self._chance = (np.bincount(predicted, minlength=count) + 1) / (len(rows) + count)
        self._rows = len(rows)

    def counts(self, rows: Examples) -> Floats:
        """An owner's answer before noise: for each stratum, the rows that agree and that do not; then the far ones."""
        predicted, lengths = self._reference.read(rows)
        strata = strata_of(rows.labels, self._data)
        cells = np.bincount(2 * strata + (predicted != strata), minlength=2 * len(self._shares))
        inside = (self._range[0] <= lengths) & (lengths <= self._range[1])
        return np.append(_CELL * cells, _FAR * (~inside).sum())

    def appraisal(self, noised: Floats, sigma: float, declared_rows: int, epsilon: float) -> Appraisal:
        """What an answer with noise of deviation `sigma` says."""
        agree, differ = (noised[:-1] / _CELL).reshape(-1, 2).T
        mix = self._mix(agree + differ, sigma / _CELL, declared_rows)
        far = noised[-1] / _FAR / declared_rows - _OUTSIDE
        doubt = _DOUBT * np.hypot(sigma / _FAR / declared_rows, np.sqrt(_OUTSIDE / self._rows) + 2 / self._rows)
        found, error = self._agreement(agree, differ, mix * declared_rows, sigma / _CELL)
        shortfall = max(1 - found, 1e-9)
        return Appraisal(
            agreement=round(max(-1, 1 - shortfall * max(0, 1 - (_DOUBT * error / shortfall) ** 2)), 3),
            least_agreement=round(float(np.clip(min(found, 1) - _DOUBT * error, -1, 1)), 3),
            error=round(error, 3),
            mix=mix.round(4).tolist(),
            shift=round(float(np.clip(far, 0, 1)), 3) if far > doubt else 0,
            epsilon=epsilon,
        )

    def _mix(self, counts: Floats, sigma: float, rows: int) -> Floats:
        """The shares, drawn towards the publisher's as far as noise and luck explain the difference."""
        gap = counts / rows - self._shares
        luck = (2 * (sigma / rows) ** 2 + self._shares * (1 / rows + 1 / self._rows)).sum()
        mix = (self._shares + gap * max(0, 1 - (_DOUBT * luck / max(gap @ gap, 1e-12)) ** 2)).clip(min=0)
        return mix / mix.sum() if mix.any() else self._shares

    def _agreement(self, agree: Floats, differ: Floats, counts: Floats, sigma: float) -> tuple[float, float]:
        """q and its error, by least squares in: rows that agree = count·(chance + q·(recall − chance))."""
        room = counts * (self._recall - self._chance)
        excess = (1 - self._chance) * agree - self._chance * differ
        spread = self._recall * (1 - self._recall) + 0.05
        variance = sigma**2 + spread * (counts + counts**2 / self._seen)
        information = float((room**2 / variance).sum())
        if information < 1:  # the publisher's model is too weak to judge by
            return 1.0, 1.0
        # The recalls share their mean, so its error does not average out over the strata.
        shared = np.sqrt(spread.mean() / self._rows) * counts.sum() / max(room.sum(), 1e-9)
        return float((room * excess / variance).sum()) / information, float(np.hypot(information**-0.5, shared))
