"""A round of boosting as a `Statistic`.

A row's vector has these parts, each at most 1 long and then scaled by the root of its share:

- for each partition, its pulls in its own cell, and likewise its curvatures;
- its pulls times its inputs, for the linear term;
- for a number, its residual under a far wider clip, and its pull's square;
- a 1, by which the audits count an owner's persons;
- zeros, in which the audits read an owner's noise.

The shares add up to at most 1, so no vector is longer, whatever model the query holds.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedpact.algorithms.boosting.kept_scores import KeptScores, usable_inputs
from fedpact.algorithms.boosting.residuals import Pulls, ResidualRule
from fedpact.algorithms.scaling import encoder_at
from fedpact.arrays import Floats, Ints
from fedpact.data.dataset import Examples
from fedpact.federation.statistic import Arrays, Group, Query, Statistic, UnfitError, sampled_rows
from fedpact.models.metadata import ModelMetadata
from fedpact.models.trees.bins import binned
from fedpact.models.trees.ensemble import Ensemble, array_in, packed, unpacked
from fedpact.models.trees.links import IdentityLink
from fedpact.models.trees.partitions import Partition

QUIET = 64
_MOST_ASKED = 64
_INPUTS_AT_ONCE = 2**16


def model_at(metadata: ModelMetadata, query: Query) -> Ensemble:
    """The one that `query` holds, for the metadata's columns."""
    try:
        return Ensemble.of(query.arrays, encoder_at(metadata, query))
    except ValueError as error:
        raise UnfitError(f"its model does not fit: {error}") from None


class Shares(NamedTuple):
    """Of a vector's squared length. The first two are for each partition."""

    pulls: float
    curvatures: float
    linear: float
    residual: float = 0.0
    square: float = 0.0
    persons: float = 0.0


class Parts(NamedTuple):
    """A vector's parts, without their shares. The first three have a row for each output."""

    pulls: list[Floats]
    curvatures: list[Floats]
    linear: Floats
    residual: float
    square: float
    persons: float
    quiet: Floats


@dataclass(frozen=True, eq=False)
class Question:
    """What one round asks."""

    model: Ensemble
    partitions: tuple[Partition, ...]
    rule: ResidualRule
    shares: Shares
    radius: float
    """A row's inputs and a 1 are divided by their length, or by this if that is more."""
    wide_clip: float = 1.0

    def arrays(self) -> Arrays:
        """For a query."""
        terms = np.array([*self.rule, *self.shares, self.radius, self.wide_clip], np.float64)
        return self.model.arrays() | packed("asked", self.partitions) | {"weighing": terms}

    @classmethod
    def of(cls, query: Query, metadata: ModelMetadata) -> "Question":
        """Nothing here looks at a row, so a refusal tells nothing."""
        model = model_at(metadata, query)
        try:
            partitions = tuple(unpacked("asked", query.arrays, len(model.columns)))
            terms = array_in(query.arrays, "weighing", "f", 12).tolist()
        except ValueError as error:
            raise UnfitError(f"its question does not fit the model: {error}") from None
        shares = Shares(*terms[4:10])
        total = len(partitions) * (shares.pulls + shares.curvatures) + sum(shares[2:])
        if len(partitions) > _MOST_ASKED or min(shares) < 0 or not total <= 1 + 1e-12:
            raise UnfitError("it asks for too many partitions, or its shares add up to more than 1")
        return cls(model, partitions, ResidualRule(*terms[:4]), shares, *terms[10:])

    @cached_property
    def _layout(self) -> tuple[list[int], list[float]]:
        """Each part's length and share."""
        outputs, inputs = self.model.slopes.shape
        cells, count, shares = [outputs * part.size for part in self.partitions], len(self.partitions), self.shares
        lengths = [*cells, *cells, outputs * (inputs + 1), 1, 1, 1, QUIET]
        return lengths, [*[shares.pulls] * count, *[shares.curvatures] * count, *shares[2:], 1.0]

    @property
    def size(self) -> int:
        """The length of a vector. It takes no memory, so that one which is too long can be refused."""
        return sum(self._layout[0])

    @cached_property
    def factors(self) -> Floats:
        """The root of the share of each number in a vector."""
        lengths, shares = self._layout
        return np.repeat(np.sqrt(shares), lengths)

    def parts(self, vector: NDArray[Any]) -> Parts:
        """A part with no share is noise alone, and comes as zeros."""
        plain = np.divide(vector, self.factors, out=np.zeros(len(vector)), where=self.factors > 0)
        *tables, residual, square, persons, quiet = np.split(plain, np.cumsum(self._layout[0])[:-1])
        tables, count = [table.reshape(self.model.link.width, -1) for table in tables], len(self.partitions)
        totals = float(residual[0]), float(square[0]), float(persons[0])
        return Parts(tables[:count], tables[count:-1], tables[-1], *totals, quiet)

    @np.errstate(all="ignore")
    def pulls(self, scores: Floats, labels: NDArray[Any]) -> Pulls:
        """Each row's, within their bounds. Its residual is in units of the wide clip."""
        link = self.model.link
        pulls, curvatures, residuals = self.rule.of(link, scores, truths := link.truths(labels))
        residuals = truths - link.limited(scores) if isinstance(link, IdentityLink) else residuals
        return Pulls(_within_one(pulls), _within_one(curvatures), _within_one(residuals[:1] / self.wide_clip))


def _within_one(values: Floats) -> Floats:
    values = np.where(np.isnan(values), 0, values.clip(-1, 1))
    return values if len(values) == 1 else values / np.maximum(1, np.sqrt(np.square(values).sum(axis=0)))


class Sums(Statistic):
    """The rows' pulls and curvatures at the query's model, by cell."""

    rows = "training"

    def __init__(self, metadata: ModelMetadata) -> None:
        super().__init__(metadata)
        self._asked: tuple[Query, Question] | None = None
        self._kept: KeptScores | None = None
        self._pulls: tuple[Question, Examples, Pulls] | None = None

    def question(self, query: Query) -> Question:
        """All simulated owners get one query, which is read once."""
        if self._asked is None or self._asked[0] is not query:
            self._asked = query, Question.of(query, self.metadata)
        return self._asked[1]

    def size(self, query: Query) -> int:
        return self.question(query).size

    def vectors(self, rows: Examples, query: Query) -> NDArray[Any]:
        """`means` gives the sum of these by a faster way."""
        question = self.question(query)
        model, (inputs, lengths) = question.model, usable_inputs(question.model, rows.features)
        pulls, curvatures, residuals = question.pulls(KeptScores(rows.features).at(model), rows.labels)
        bins = binned(model.columns, rows.features)
        factors = [np.eye(part.size)[part.cells(bins)] for part in question.partitions]
        linear = np.column_stack([inputs, np.ones(len(rows))]) / np.maximum(lengths, question.radius)[:, None]
        pairs = [*((values, marks) for values in (pulls, curvatures) for marks in factors), (pulls, linear)]
        tables = [np.einsum("or,rc->roc", *pair).reshape(len(rows), -1) for pair in pairs]
        totals = residuals.T, pulls[:1].T ** 2, np.ones((len(rows), 1))
        return np.hstack([*tables, *totals, np.zeros((len(rows), QUIET))]) * question.factors

    def means(self, group: Group, query: Query) -> NDArray[Any]:
        question, examples = self.question(query), group.examples
        if self._kept is None or self._kept.features is not examples.features:
            self._kept = KeptScores(examples.features)
        if self._pulls is None or self._pulls[0] is not question or self._pulls[1] is not examples:
            self._pulls = question, examples, question.pulls(self._kept.at(question.model), examples.labels)
        means, mechanism = [], group.noise.mechanism if group.noise else None
        for held, samples, source in zip(group.rows, group.samples, group.sources, strict=True):
            rows, weights = sampled_rows(group, held, source)
            total = _summed(question, self._kept, self._pulls[2], _as_slice(rows), weights)
            means.append(total / (mechanism.divisor(samples, len(rows)) if mechanism else samples))
        return np.array(means)


def _as_slice(rows: Ints) -> Ints | slice:
    """An owner's rows mostly lie side by side, and then need no copy."""
    is_run = len(rows) > 0 and bool((np.diff(rows) == 1).all())
    return slice(int(rows[0]), int(rows[-1]) + 1) if is_run else rows


def _summed(question: Question, kept: KeptScores, every: Pulls, rows: Ints | slice, weights: Floats | None) -> Floats:
    square = np.square(every.pulls[0, rows])
    pulls, curvatures, residuals = (part[:, rows] if weights is None else part[:, rows] * weights for part in every)
    cells = [kept.cells(part)[rows].astype(np.intp) for part in question.partitions]
    tables = [
        np.bincount(places, output, part.size)
        for values in (pulls, curvatures)
        for places, part in zip(cells, question.partitions, strict=True)
        for output in values
    ]
    inputs, shrunk = kept.inputs[rows], pulls / np.maximum(kept.lengths[rows], question.radius)
    linear, step = np.zeros((len(pulls), inputs.shape[1])), max(16, _INPUTS_AT_ONCE // inputs.shape[1])
    for start in range(0, len(inputs), step):
        linear += shrunk[:, start : start + step] @ inputs[start : start + step].astype(np.float64)
    counted = (square.sum(), len(square)) if weights is None else (square @ weights, weights.sum())
    totals = residuals.sum(), *counted
    linear = np.column_stack([linear, shrunk.sum(axis=1)])
    return np.concatenate([*tables, linear.ravel(), totals, np.zeros(QUIET)]) * question.factors
