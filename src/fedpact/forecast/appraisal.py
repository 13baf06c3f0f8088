"""Appraise an owner's data by one private query.

The publisher fits a regression to its own rows, and makes it public. Each of an owner's rows then adds to one cell of a
table, by its label and by whether that model agrees, and to one more count if its inputs lie outside the publisher's
range. So a row moves the answer by a vector no longer than 1, and Gaussian noise covers it.
"""

import math

import numpy as np

from fedpact.arrays import Bools, Floats, Ints
from fedpact.contract import Appraisal
from fedpact.data.dataset import Dataset, Examples
from fedpact.data.encoding import Encoder
from fedpact.data.partition import folds
from fedpact.data.strata import THIRDS, strata_of, stratum_shares
from fedpact.data.whitening import Whitening
from fedpact.models.ridge import ridge_path
from fedpact.records import Record

_CELL, _FAR = math.sqrt(0.9), math.sqrt(0.1)
_OUTSIDE = 0.05  # of the publisher's own held-out rows
_MOST_ROWS = 2000
_PRIOR_ROWS = 10  # a class's recall counts so many rows at the mean of all classes
_DOUBT = 1.5  # standard errors. A smaller difference from the publisher's rows is taken for luck.


class AppraisalQuery(Record):
    """What an owner needs to answer: a regression and a whitening of the publisher's rows."""

    encoder: Encoder
    slopes: tuple[tuple[float, ...], ...]
    biases: tuple[float, ...]
    whitening: Whitening
    output_cuts: tuple[float, float]
    label_cuts: tuple[float, float]
    """For a regression, these two part its outputs and its labels into thirds."""
    usual_lengths: tuple[float, float] = (0, 0)
    """Most of the publisher's own whitened rows are between these."""

    @classmethod
    def fit(cls, data: Dataset, rows: Examples, penalty: float) -> "AppraisalQuery":
        """To some of the publisher's `rows`."""
        encoder, inputs = data.encoder, _inputs(data.encoder, rows)
        # With classes weighted alike, the model says something of a rare one too.
        weights = 1 / stratum_shares(data)[rows.labels] if encoder.classes else None
        slopes, biases = next(
            ridge_path(inputs, encoder.targets(rows.labels), len(encoder.classes), [penalty], weights)
        )
        return cls(
            encoder=encoder,
            slopes=slopes.tolist(),
            biases=biases.tolist(),
            whitening=Whitening.fit(inputs),
            output_cuts=np.quantile(inputs @ slopes[0] + biases[0], THIRDS).tolist(),
            label_cuts=np.quantile(data.publisher.labels, THIRDS).tolist(),
        )

    @property
    def strata(self) -> int:
        """How many groups of labels there are."""
        return len(self.encoder.classes) or 3

    def read(self, rows: Examples) -> tuple[Ints, Floats]:
        """The stratum that it predicts for each row, and the length of its whitened inputs."""
        inputs = _inputs(self.encoder, rows)
        outputs = inputs @ np.array(self.slopes).T + self.biases
        lengths = np.linalg.norm(self.whitening.apply(inputs), axis=1)
        if self.encoder.classes:
            return outputs.argmax(axis=1), lengths
        return _third(outputs[:, 0], self.output_cuts), lengths

    def counts(self, rows: Examples) -> Floats:
        """An owner's answer before noise: for each stratum, the rows that agree and that do not; then the far ones."""
        predicted, lengths = self.read(rows)
        strata = rows.labels if self.encoder.classes else _third(rows.labels, self.label_cuts)
        cells = np.bincount(2 * strata + (predicted != strata), minlength=2 * self.strata)[: 2 * self.strata]
        inside = (self.usual_lengths[0] <= lengths) & (lengths <= self.usual_lengths[1])
        return np.append(_CELL * cells, _FAR * (~inside).sum())


def _third(values: Floats, cuts: tuple[float, float]) -> Ints:
    """A search would let unsorted cuts carry one row's answer over to the next."""
    return (values[:, None] > np.array(cuts)).sum(axis=1)


def _inputs(encoder: Encoder, rows: Examples) -> Floats:
    return encoder.inputs(rows.features).reshape(len(rows), math.prod(encoder.shape)).astype(np.float64)


def appraisal_query(data: Dataset, penalty: float) -> tuple[AppraisalQuery, "Appraiser"]:
    """The query, and what its answers mean. Both are made from the publisher's rows alone."""
    rows = data.publisher.take(slice(_MOST_ROWS))
    predicted, lengths = np.zeros(len(rows), dtype=np.int64), np.zeros(len(rows))
    for fold in folds(rows.labels, 5, np.random.default_rng(4)):
        predicted[fold], lengths[fold] = AppraisalQuery.fit(data, rows.without(fold), penalty).read(rows.take(fold))
    usual = tuple(np.quantile(lengths, [_OUTSIDE / 2, 1 - _OUTSIDE / 2]).tolist())
    query = AppraisalQuery.fit(data, rows, penalty).model_copy(update={"usual_lengths": usual})
    strata, count = strata_of(rows.labels, data), query.strata
    agrees: Bools = predicted == strata
    seen = np.bincount(strata, minlength=count) + _PRIOR_ROWS
    return query, Appraiser(
        rows=len(rows),
        shares=stratum_shares(data).tolist(),
        seen=seen.tolist(),
        recall=((np.bincount(strata, agrees, count) + _PRIOR_ROWS * agrees.mean()) / seen).tolist(),
        chance=((np.bincount(predicted, minlength=count) + 1) / (len(rows) + count)).tolist(),
    )


class Appraiser(Record):
    """How the publisher's own held-out `rows` answer the query. Each tuple has an entry for each stratum."""

    rows: int
    shares: tuple[float, ...]
    seen: tuple[float, ...]
    recall: tuple[float, ...]
    chance: tuple[float, ...]
    """How often the stratum is predicted, whatever the label."""

    def appraisal(self, noised: Floats, sigma: float, declared_rows: int, epsilon: float) -> Appraisal:
        """What an answer with noise of deviation `sigma` says."""
        agree, differ = (noised[:-1] / _CELL).reshape(-1, 2).T
        # An owner who declares too few rows would otherwise seem to have better ones.
        doubt = 2 * sigma / _CELL * math.sqrt(len(noised) - 1)
        declared_rows = max(declared_rows, round(float(noised[:-1].sum()) / _CELL - doubt))
        mix = self._mix(agree + differ, sigma / _CELL, declared_rows)
        far = noised[-1] / _FAR / declared_rows - _OUTSIDE
        doubt = _DOUBT * np.hypot(sigma / _FAR / declared_rows, np.sqrt(_OUTSIDE / self.rows) + 2 / self.rows)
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
        shares = np.array(self.shares)
        gap = counts / rows - shares
        luck = (2 * (sigma / rows) ** 2 + shares * (1 / rows + 1 / self.rows)).sum()
        mix = (shares + gap * max(0, 1 - (_DOUBT * luck / max(gap @ gap, 1e-12)) ** 2)).clip(min=0)
        return mix / mix.sum() if mix.any() else shares

    def _agreement(self, agree: Floats, differ: Floats, counts: Floats, sigma: float) -> tuple[float, float]:
        """q and its error, by least squares in: rows that agree = count·(chance + q·(recall − chance))."""
        recall, chance, seen = np.array([self.recall, self.chance, self.seen])
        room = counts * (recall - chance)
        excess = (1 - chance) * agree - chance * differ
        spread = recall * (1 - recall) + 0.05
        variance = sigma**2 + spread * (counts + counts**2 / seen)
        information = float((room**2 / variance).sum())
        if information < 1:  # the publisher's model is too weak to judge by
            return 1.0, 1.0
        # The recalls share their mean, so its error does not average out over the strata.
        shared = np.sqrt(spread.mean() / self.rows) * counts.sum() / max(room.sum(), 1e-9)
        return float((room * excess / variance).sum()) / information, float(np.hypot(information**-0.5, shared))
