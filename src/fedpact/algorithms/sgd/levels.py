"""Undo what clipping does to a skewed number: a curve from the model's output to the mean label of such rows.

Clipping cuts the long tail's gradients, so the model learns something nearer the median. A few noised sums after the
last round show how far the labels lie from the outputs, at each of some knots and in all.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_propagation
from scipy.optimize import isotonic_regression

from fedpact.algorithms.scaling import encoder_at
from fedpact.algorithms.sgd.score import network_outputs
from fedpact.arrays import Floats
from fedpact.contract import OwnerContract
from fedpact.data.dataset import Examples
from fedpact.federation.algorithm import OpenRound
from fedpact.federation.statistic import Query, Statistic, UnfitError
from fedpact.models.learner import Learner
from fedpact.models.metadata import ModelMetadata
from fedpact.models.scaling import KNOTS

# Labels, outputs and reaches are all in the unit that the target encodes in, which is about one deviation.
_COUNTED, _PULLED = 0.45, 0.89  # their squares add up to less than 1
_FIRST_REACH, _LONGEST_REACH = 14.0, 100.0
_TAIL = 0.1  # cutting residuals at r is taken to move their mean by this over r
_BEYOND = 0.6  # what a long tail holds beyond the reach, as a part of what it holds from a third of the reach on
_STRETCH = 1 + _BEYOND * 2 / 3
_CUT_LOSS = 0.15  # of a knot's bound: how far the cut may move the mean residual there
_NEARLY_ALL = 0.99  # of the rows
_BENDS = (0.01, 0.05, 0.2, 0.8)  # how far the curve may be from a line. The likeliest is taken.


class Levels(Statistic):
    """A row's residual from the query's `curve`, cut at `reach`. Then its part in each knot, and its residual there."""

    rows = "training"

    def __init__(self, metadata: ModelMetadata, learner: Learner) -> None:
        super().__init__(metadata)
        self._learner = learner

    def size(self, query: Query) -> int:
        if encoder_at(self.metadata, query).target.names:
            raise UnfitError("it asked for the level of a label that is no number")
        query.array("parameters", self._learner.size)
        query.array("curve", len(KNOTS))
        query.array("reach", 1)
        return 1 + 2 * len(KNOTS)

    def vectors(self, rows: Examples, query: Query) -> NDArray[Any]:
        outputs = network_outputs(self._learner, self.metadata, rows, query)[:, 0]
        labels = encoder_at(self.metadata, query).target.encode(rows.labels)
        return _vectors(outputs, labels, query.arrays["curve"], float(query.arrays["reach"][0]))


def _bounds(curve: Floats) -> Floats:
    """What a residual is cut at. Those of larger amounts are larger."""
    return 1 + 1.5 * curve.clip(min=0)


def _vectors(outputs: NDArray[Any], labels: NDArray[Any], curve: Floats, reach: float) -> Floats:
    """Few residuals come near the reach, so the knots get nearly all of the length as well."""
    places = np.interp(outputs, KNOTS, np.arange(len(KNOTS)))
    parts = (1 - np.abs(places[:, None] - np.arange(len(KNOTS)))).clip(min=0)
    fitted = np.interp(outputs, KNOTS, curve)
    far, near = (((labels - fitted) / bound).clip(-1, 1)[:, None] for bound in (reach, _bounds(fitted)))
    far = (far + _BEYOND * (far - far.clip(-1 / 3, 1 / 3))) / _STRETCH
    parts *= np.sqrt((1 - far**2).clip(min=0))
    return np.hstack([far, _COUNTED * parts, _PULLED * near * parts])


@dataclass(frozen=True)
class _Reading:
    """The `mean` of some rows' vectors, with noise of the deviation `error`. One row adds `row` to a variance."""

    curve: Floats
    reach: float
    mean: Floats
    error: float
    row: float

    @property
    def counts(self) -> Floats:
        """The share of the rows at each knot. A faint one may be noise, and counts only next to others."""
        counts = self.mean[1 : 1 + len(KNOTS)]
        likely = counts > 2 * self.error
        seen = binary_propagation(counts > 4.5 * self.error, mask=likely)
        return np.where(seen, counts / _COUNTED, 0)

    @property
    def total_variance(self) -> float:
        return (self.error * self.reach * _STRETCH) ** 2 + self.row

    def equations(self) -> tuple[Floats, Floats, Floats]:
        """Rows of factors on the true curve and on what the cut loses, what each adds up to, and its variance."""
        counts, bounds = self.counts, _bounds(self.curve)
        seen = counts > 0
        steps = (self.mean[1 + len(KNOTS) :] * bounds / _PULLED)[seen] / counts[seen]
        noise = (self.error / _PULLED / counts[seen]) ** 2 + 0.3 * self.row / counts[seen]
        at_knots = np.column_stack([np.eye(len(KNOTS)), -bounds])[seen]
        return (
            np.vstack([at_knots, np.append(counts, 0)]),
            np.append(self.curve[seen] + steps, counts @ self.curve + self.reach * _STRETCH * self.mean[0]),
            # A long step was shortened by the cut.
            np.append(noise * bounds[seen] ** 2 + (steps**2 / bounds[seen]) ** 2, self.total_variance),
        )


def asked_curve(
    round_: OpenRound,
    model: Query,
    count: int,
    owners: Sequence[OwnerContract],
    public: tuple[NDArray[Any], NDArray[Any]],
    limits: tuple[float, float],
    *,
    logarithmic: bool,
) -> Floats:
    """The curve's values at the `KNOTS`, after `count` queries about the `model`. Each starts from the last one's.

    `public` are the outputs and the encoded labels of the publisher's rows, which count as far as they are many.
    """
    noise = owners[0].noise
    rate = (noise.mechanism.sample_rate if noise else None) or 1.0
    # Each answer has a new sample of the same rows.
    row = (count + 1 / rate - 1) / sum(owner.samples for owner in owners) * (noise.rows_per_person if noise else 1)
    curve, reach, readings = KNOTS.clip(*limits), _FIRST_REACH, list[_Reading]()
    for _ in range(count):
        answer = round_.ask(Query("levels", {**model.arrays, "curve": curve, "reach": np.array([reach])}))
        if answer.mean is not None and answer.error is not None:
            readings.append(_Reading(curve, reach, answer.mean, answer.error, row))
            # At this reach, the noise of all answers costs as much as the tail that is cut.
            reach = min(max(math.sqrt(_TAIL * math.sqrt(count) / (answer.error + 1e-12)), 3), _LONGEST_REACH)
        ours = []
        if rows := len(public[1]):
            mean = np.nan_to_num(_vectors(*public, curve, _LONGEST_REACH)).mean(axis=0)
            ours.append(_Reading(curve, _LONGEST_REACH, mean, 0.0, 1 / rows))
        # The first reading of a logarithm's outputs has the residuals of those that exploded.
        fresh = readings[1:] if logarithmic and readings[1:] else readings
        if usable := [reading for reading in (*fresh, *ours) if reading.counts.any()]:
            curve = _within(_likeliest(usable), usable, limits, logarithmic)
    return curve


def _likeliest(readings: Sequence[_Reading]) -> Floats:
    """The posterior mean of a smooth curve near the identity."""
    factors, sums, variances = map(np.concatenate, zip(*(reading.equations() for reading in readings), strict=True))
    surprises, places = sums - factors[:, :-1] @ KNOTS, np.arange(len(KNOTS))
    sizes = 0.4 + np.abs(KNOTS)
    smooth = np.outer(sizes, sizes) * np.exp(-(((places[:, None] - places) / 3) ** 2) / 2)

    def fit(bend: float) -> tuple[float, Floats]:
        prior = np.pad(0.3**2 + np.outer(KNOTS, KNOTS) * 0.3**2 + bend**2 * smooth, (0, 1))
        prior[-1, -1] = _CUT_LOSS**2
        spread = factors @ prior @ factors.T + np.diag(variances)
        weights = np.linalg.solve(spread, surprises)
        return float(surprises @ weights + np.linalg.slogdet(spread)[1]), KNOTS + (prior @ factors.T @ weights)[:-1]

    return min(map(fit, _BENDS), key=lambda found: found[0])[1]


def _within(curve: Floats, readings: Sequence[_Reading], limits: tuple[float, float], logarithmic: bool) -> Floats:
    """The nearest curve that rises and keeps within the `limits`, with the same mean over the rows."""
    weights = [1 / reading.total_variance for reading in readings]
    counts = np.average([reading.counts for reading in readings], axis=0, weights=weights)
    rising = isotonic_regression(curve, weights=counts + 1e-9 / (1 + KNOTS**2)).x
    if logarithmic:  # outputs beyond those of nearly all rows have exploded, and say no more
        rising = rising.clip(max=rising[np.searchsorted(np.cumsum(counts), _NEARLY_ALL * counts.sum())])
    lowest, kept = limits[0], rising.clip(*limits)
    if math.isfinite(lowest) and (above := counts @ (kept - lowest)) > 0:
        kept = lowest + (kept - lowest) * max(counts @ (rising - lowest), 0) / above
    return np.asarray(kept.clip(*limits))
