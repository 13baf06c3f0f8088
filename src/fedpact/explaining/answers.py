"""A model's answers for many altered copies of some rows."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats
from fedpact.errors import InputError
from fedpact.models.predictor import Predictor

_CELLS_AT_ONCE = 2**22
_FARTHEST = 1e15  # of an output. The square of a larger one overflows a score.


class UnusableModel(InputError):
    """A model that has diverged, and so has nothing to explain."""


def finite_outputs(model: Predictor, features: NDArray[Any]) -> Floats:
    """Its outputs, or else `UnusableModel`."""
    with np.errstate(all="ignore"):
        outputs = np.asarray(model.outputs_of(features), np.float64)
    if not (np.abs(outputs) < _FARTHEST).all():
        raise UnusableModel("The model gives no usable number for some rows. It must be trained again.")
    return outputs


def outputs_for(model: Predictor, copies: Iterable[NDArray[Any]], cells: int) -> Floats:
    """(copies, rows, width), for copies of so many `cells` each. A call has a cost for each tree, so they are few."""
    waiting, parts = iter(copies), []
    while batch := list(islice(waiting, max(1, _CELLS_AT_ONCE // cells))):
        parts.append(finite_outputs(model, np.concatenate(batch)).reshape(len(batch), len(batch[0]), -1))
    return np.concatenate(parts)


def with_column(rows: NDArray[Any], place: slice, features: NDArray[Any]) -> Floats:
    """A copy of `rows` with these `features` in one column's `place`."""
    changed = rows.astype(np.float64)
    changed[:, place] = features
    return changed


def mean_distance(model: Predictor, answers: Floats, others: Floats) -> Floats:
    """Over the last two axes. Among classes it is the probability that changes class."""
    target, moved = model.metadata.encoder.target, np.abs(answers - others).mean(axis=-2)
    return np.asarray(moved.sum(axis=-1) / 2 if target.names and target.one_per_row else moved.mean(axis=-1))
