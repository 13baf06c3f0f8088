"""Appraise an owner's data by one private query.

The publisher fits a regression to its own rows, and makes it public. Each of an owner's rows then adds to one cell of a
table, by its label and by whether that model agrees, and to one more count if its inputs lie outside the publisher's
range. So a row moves the answer by a vector no longer than 1, and Gaussian noise covers it. A person's rows share
one count.

On a table, a row also adds its residual to its cell in each of a few columns, and the parts share that length. That
shows whether the owner's labels follow the columns as the publisher's do.
"""

import math

import numpy as np
from scipy.special import softmax

from fedpact.arrays import Bools, Floats, Ints, row_products
from fedpact.contract import Appraisal
from fedpact.data.dataset import Dataset, Examples, common_inputs
from fedpact.data.encoder import Encoder
from fedpact.data.partition import folds
from fedpact.data.persons import PersonGroups
from fedpact.data.whitening import Whitening
from fedpact.forecast.appraisal_cells import CellsQuery
from fedpact.forecast.versioned.appraisal import CELL, FAR, OUTSIDE, HeldOutAnswers
from fedpact.forecast.versioned.cells import FOR_STRATA, HeldOutCells
from fedpact.forecast.versioned.versions import forecaster_of, newest_version
from fedpact.models.ridge import ridge_fits
from fedpact.records import Record, omitted_if
from fedpact.targets import Target

_MOST_ROWS = 2000
_PRIOR_ROWS = 10  # a class's recall counts so many rows at the mean of all classes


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
    """Most of the publisher's whitened rows are between these."""
    cells: CellsQuery | None = omitted_if(None)

    @classmethod
    def fit(cls, data: Dataset, rows: Examples, penalty: float, *, whitens: bool) -> "AppraisalQuery":
        """The query whose model is fitted to these `rows`, which are some of the publisher's.

        A whitening that is fitted to a table's many rare words or categories would make alike rows look far.
        """
        encoder, target, inputs = data.encoder, data.encoder.target, _inputs(data.encoder, rows)
        # With classes weighted alike, the model says something of a rare one too.
        weights = target.balancing_weights(rows.labels)
        slopes, biases = next(ridge_fits(target, inputs, target.encode(rows.labels), [penalty], weights))
        plain = Whitening(directions=[[0] * inputs.shape[1]], shrink=[0], gain=1)
        return cls(
            encoder=encoder,
            slopes=slopes.tolist(),
            biases=biases.tolist(),
            whitening=Whitening.fit(inputs * common_inputs(rows)) if whitens else plain,
            output_cuts=target.cuts(inputs @ slopes[0] + biases[0]),
            label_cuts=target.cuts(data.publisher.labels),
        )

    @property
    def strata(self) -> int:
        """How many groups of labels there are."""
        return len(self.encoder.target.stratum_shares)

    @property
    def size(self) -> int:
        """How many numbers an answer has."""
        return 2 * self.strata + 1 + (self.cells.size if self.cells else 0)

    @property
    def cells_fit(self) -> bool:
        """Whether its cells lie within the encoder's features."""
        return self.cells is None or self.cells.fits(self.encoder)

    def read(self, rows: Examples) -> tuple[Floats, Floats]:
        """Its outputs for each row, and the length of the row's whitened inputs."""
        inputs = _inputs(self.encoder, rows)
        outputs = row_products(inputs, np.array(self.slopes)) + self.biases
        return outputs, np.linalg.norm(self.whitening.apply(inputs, row_by_row=True), axis=1)

    def predicted(self, outputs: Floats) -> Ints:
        """The stratum that it gives each row."""
        return self.encoder.target.predicted_strata(outputs, self.output_cuts)

    def counts(self, rows: Examples) -> Floats:
        """An owner's answer before noise: for each stratum, the rows that agree and that do not; then the far ones.

        The sums of the `cells` follow.
        """
        outputs, lengths = self.read(rows)
        strata = self.encoder.target.strata(rows.labels, self.label_cuts)
        weights = _weights(rows)
        places = 2 * strata + (self.predicted(outputs) != strata)
        by_stratum = np.bincount(places, weights, 2 * self.strata)[: 2 * self.strata]
        inside = (self.usual_lengths[0] <= lengths) & (lengths <= self.usual_lengths[1])
        counts = np.append(CELL * by_stratum, FAR * weights[~inside].sum())
        if self.cells is None:
            return counts
        sums = self.cells.sums(self.encoder, rows, _residuals(self.encoder.target, rows, outputs), weights)
        return np.append(math.sqrt(FOR_STRATA) * counts, sums)


def _residuals(target: Target, rows: Examples, outputs: Floats) -> Floats:
    """Of a number; or of the second of two classes, or the likeliest of more, once the balancing is undone."""
    if not target.names:
        return np.asarray(target.encode(rows.labels).reshape(len(rows)) - outputs[:, 0])
    chances = softmax(outputs + np.log(target.shares), axis=1)
    watched = chances.argmax(axis=1) if target.width > 2 else np.full(len(rows), target.width - 1)
    return np.asarray((rows.labels == watched) - chances[np.arange(len(rows)), watched])


def _weights(rows: Examples) -> Floats:
    return np.ones(len(rows)) if rows.persons is None else PersonGroups.of(rows.persons).weights


def _inputs(encoder: Encoder, rows: Examples) -> Floats:
    return (
        encoder.inputs(rows.features, row_by_row=True).reshape(len(rows), math.prod(encoder.shape)).astype(np.float64)
    )


def appraisal_query(
    data: Dataset, penalty: float | None, rows_per_person: float = 1.0, *, with_cells: bool = False
) -> tuple[AppraisalQuery, "Appraiser"]:
    """The query, and what its answers mean. Both are made from the publisher's rows alone.

    The regression's `penalty` is by default a row's mean square.
    """
    rows = data.publisher.take(slice(_MOST_ROWS))
    penalty = penalty or float(np.square(_inputs(data.encoder, rows)).sum()) / len(rows) or 1.0
    predicted, lengths = np.zeros(len(rows), dtype=np.int64), np.zeros(len(rows))
    outputs = np.zeros((len(rows), data.encoder.outputs))
    for fold in folds(rows.labels, 5, np.random.default_rng(4), rows.persons):
        fitted = AppraisalQuery.fit(data, rows.without(fold), penalty, whitens=not with_cells)
        outputs[fold], lengths[fold] = fitted.read(rows.take(fold))
        predicted[fold] = fitted.predicted(outputs[fold])
    usual = tuple(np.quantile(lengths, [OUTSIDE / 2, 1 - OUTSIDE / 2]).tolist())
    residuals = _residuals(data.encoder.target, rows, outputs)
    cells = CellsQuery.fit(data.encoder, rows, outputs, residuals) if with_cells else None
    query = AppraisalQuery.fit(data, rows, penalty, whitens=not with_cells)
    query = query.model_copy(update={"usual_lengths": usual, "cells": cells})
    strata, count = data.strata(rows.labels), query.strata
    agrees: Bools = predicted == strata
    weights, persons = _weights(rows), rows.person_count
    seen, overall = np.bincount(strata, weights, count) + _PRIOR_ROWS, np.average(agrees, weights=weights)
    return query, Appraiser(
        forecaster=newest_version(),
        rows=persons,
        rows_per_person=rows_per_person,
        shares=data.encoder.target.stratum_shares.tolist(),
        seen=seen.tolist(),
        recall=((np.bincount(strata, agrees * weights, count) + _PRIOR_ROWS * overall) / seen).tolist(),
        chance=((np.bincount(predicted, weights, count) + 1) / (persons + count)).tolist(),
        cells=cells.held_out(data.encoder, rows, residuals, weights) if cells else None,
    )


class Appraiser(HeldOutAnswers):
    """Reads owners' answers. An offer commits to it."""

    forecaster: int = 1
    """The version of the arithmetic that it reads them by. An offer that names none has version 1."""
    rows_per_person: float = omitted_if(1.0)
    """An answer counts persons, and an owner declares rows."""
    cells: HeldOutCells | None = omitted_if(None)

    def appraisal(self, noised: Floats, sigma: float, declared_rows: int, epsilon: float) -> Appraisal:
        """What an answer with noise of deviation `sigma` says."""
        persons = math.ceil(declared_rows / self.rows_per_person)
        forecaster = forecaster_of(self.forecaster)
        if self.cells is None:
            return forecaster.appraisal.read(self, noised, sigma, persons, epsilon)
        (first, second), part = np.split(noised, [2 * len(self.shares) + 1]), math.sqrt(FOR_STRATA)
        found = forecaster.appraisal.read(self, first / part, sigma / part, persons, epsilon)
        return forecaster.cells.added_to(found, self.cells, self.rows, second, sigma, persons)
