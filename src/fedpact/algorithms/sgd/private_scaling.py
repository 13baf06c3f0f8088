"""The inputs' centre and scale from two private sums, for a publisher that has no rows."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.algorithms.scaling import encoder_at, scaling_arrays
from fedpact.arrays import Bools, Floats, Ints
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.data.whitening import MEAN_NORM
from fedpact.federation.algorithm import OpenRound
from fedpact.federation.statistic import Query, Statistic

_DEVIATIONS_PER_SPREAD = 1.25  # for a normal distribution, whose spread is its mean distance from the mean
_FEWEST_FILLED = 0.05  # of the rows


def _numeric(encoder: Encoder) -> Bools:
    """For each input, whether it is a number and no mark of a category or of a gap."""
    return np.array([not (c.categories or place) for c in encoder.columns or () for place in range(c.width)])


def _marks_of_gaps(encoder: Encoder) -> Ints:
    """Their places among the inputs. Each follows its number."""
    return np.flatnonzero([not c.categories and place == 1 for c in encoder.columns or () for place in range(c.width)])


class Means(Statistic):
    """A row's inputs and label, each within −1 to 1.

    If the query has the array `counted`, a 1 follows. The contract counts rows, so only that tells how many persons a
    sum is over.
    """

    @staticmethod
    def divisor(encoder: Encoder, *, counted: bool = False) -> float:
        """What keeps a vector within 1, since each column adds at most 1 to its square."""
        return math.sqrt(1 + len(encoder.columns or ()) + counted)

    def size(self, query: Query) -> int:
        encoder = encoder_at(self.metadata, query)
        return math.prod(encoder.shape) + encoder.outputs + ("counted" in query.arrays)

    def vectors(self, rows: Examples, query: Query) -> NDArray[Any]:
        encoder, counted = encoder_at(self.metadata, query), "counted" in query.arrays
        parts = self._parts(encoder, encoder.inputs(rows.features), encoder.target.encode(rows.labels))
        values = np.concatenate([*parts, np.ones((len(rows), int(counted)))], axis=1, dtype=np.float32)
        return values.clip(-1, 1) / np.float32(self.divisor(encoder, counted=counted))

    def _parts(self, encoder: Encoder, inputs: NDArray[Any], labels: NDArray[Any]) -> list[NDArray[Any]]:
        return [inputs, encoder.target.moments(labels)]


class Spreads(Means):
    """How far each of a row's numbers lies from the query's centre."""

    @staticmethod
    def divisor(encoder: Encoder, *, counted: bool = False) -> float:
        """Marks have no spread, and take no room."""
        return math.sqrt(1 + _numeric(encoder).sum() + counted)

    def _parts(self, encoder: Encoder, inputs: NDArray[Any], labels: NDArray[Any]) -> list[NDArray[Any]]:
        return [np.abs(inputs) * _numeric(encoder), encoder.target.distances(labels)]


def settled(encoder: Encoder, round_: OpenRound, *, counted: bool = False) -> Encoder:
    """`encoder`, centred and scaled by the owners' rows. Where they give no answer, its stated ranges have to do."""
    answer = round_.ask(Query("means", {**scaling_arrays(encoder), **({"counted": np.ones(1)} if counted else {})}))
    if answer.mean is None or answer.error is None:
        return encoder
    means, divisor, count = answer.mean, Means.divisor(encoder, counted=counted), 1.0
    if counted:  # as a share of the contract's samples. One that is lost in the noise would blow the means up.
        means, count = means[:-1], max(float(means[-1]), 3 * answer.error) * divisor
    encoder = _centred(encoder, means / count, answer.error / count, divisor)
    answer = round_.ask(Query("spreads", scaling_arrays(encoder)))
    if answer.mean is None or answer.error is None:
        return encoder
    return _scaled(encoder, answer.mean / count, answer.error / count)


def in_proportion(encoder: Encoder, stated: Encoder) -> Encoder:
    """For a Tweedie loss, which owners built from the `stated` label's centre over its scale. That ratio is kept."""
    centre = max(encoder.label_centre, encoder.label_scale / 10)  # noise can leave it below zero
    scale = centre * stated.label_scale / stated.label_centre
    return encoder.model_copy(update={"label_centre": centre, "label_scale": scale})


def _centred(encoder: Encoder, means: Floats, error: float, divisor: float) -> Encoder:
    """`error` is the deviation of the noise on each of the `means`."""
    inputs = math.prod(encoder.shape)
    means = (means * divisor).clip(-1, 1)
    shifts = np.where(_numeric(encoder), means[:inputs], means[:inputs].clip(min=0))
    marks = _marks_of_gaps(encoder)
    shifts[marks] *= shifts[marks] > 3 * error * divisor  # most columns have no gap, and need none of this noise
    shifts[marks - 1] = (shifts[marks - 1] / (1 - shifts[marks]).clip(min=_FEWEST_FILLED)).clip(-1, 1)  # a gap added 0
    centre = tuple((np.array(encoder.centre) + shifts * encoder.scale).tolist())
    target = encoder.target.centred(means[inputs:], error * divisor)
    return encoder.model_copy(update={"centre": centre}).with_target(target)


def _scaled(encoder: Encoder, spreads: Floats, error: float) -> Encoder:
    """Rows become about `MEAN_NORM` long. No spread counts as below its own noise, which would blow its column up."""
    divisor, numeric = Spreads.divisor(encoder), _numeric(encoder)
    marks, spreads = _marks_of_gaps(encoder), spreads.copy()
    spreads[marks - 1] /= (1 - np.array(encoder.centre)[marks]).clip(min=_FEWEST_FILLED)
    deviations = _DEVIATIONS_PER_SPREAD * (spreads * divisor).clip(min(max(2 * error * divisor, 1e-4), 1), 1)
    columns = len(encoder.columns or ())
    length = math.sqrt(numeric.sum() + (columns - numeric.sum()) / 2)
    scale = np.where(numeric, deviations[: len(numeric)], 1) * encoder.scale * length / MEAN_NORM
    target = encoder.target.scaled(deviations[len(numeric) :])
    return encoder.model_copy(update={"scale": tuple(scale.tolist())}).with_target(target)
