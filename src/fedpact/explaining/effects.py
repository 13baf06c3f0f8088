"""Which columns matter, and each one's curve."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats
from fedpact.explaining.answers import mean_distance, outputs_for, with_column
from fedpact.explaining.inputs import InputColumn
from fedpact.explaining.results import ColumnCurve, ColumnEffect
from fedpact.models.predictor import Predictor

MOST_CURVES = 60
_POINTS, _MOST_CATEGORIES = 15, 8
_FEWEST_ROWS, _MOST_ROWS, _MOST_ROWS_OF_A_CURVE = 8, 1000, 200


def column_effects(
    model: Predictor,
    others: Mapping[str, Predictor],
    columns: Sequence[InputColumn],
    features: NDArray[Any],
    output: int,
    effort: int,
    rng: np.random.Generator,
) -> list[ColumnEffect]:
    """The largest first. Curves are of one `output`. Each of the two steps scores about `effort` rows."""
    shuffled = features[rng.permutation(len(features))[:_MOST_ROWS]]
    rows = shuffled[: max(_FEWEST_ROWS, effort // len(columns))]
    effects, theirs = _effects(model, columns, rows), {name: _effects(m, columns, rows) for name, m in others.items()}
    order = np.argsort(-effects, kind="stable").tolist()
    points = {at: found for at in order[:MOST_CURVES] if len(found := _points(columns[at], features))}
    rows = shuffled[: np.clip(effort // max(1, sum(map(len, points.values()))), _FEWEST_ROWS, _MOST_ROWS_OF_A_CURVE)]
    lines = {name: _curves(one, columns, points, rows, output) for name, one in {"answers": model, **others}.items()}

    def curve(at: int) -> ColumnCurve:
        values, column = points[at].tolist(), columns[at]
        return ColumnCurve(
            labels=map(column.written, values),
            values=None if column.column.categories else values,
            **{name: line[at] for name, line in lines.items()},
        )

    return [
        ColumnEffect(
            name=columns[at].column.name,
            effect=effects[at],
            curve=curve(at) if at in points else None,
            **{name: found[at] for name, found in theirs.items()},
        )
        for at in order
    ]


def _effects(model: Predictor, columns: Sequence[InputColumn], rows: NDArray[Any]) -> Floats:
    """The `rows` are in random order, so each takes the value of the one before."""
    donors = np.roll(rows, 1, axis=0)
    places = [slice(0), *(column.place for column in columns)]
    outputs = outputs_for(model, (with_column(rows, place, donors[:, place]) for place in places), rows.size)
    answers = model.metadata.encoder.target.expected(outputs)
    return mean_distance(model, answers[1:], answers[0])


def _points(column: InputColumn, features: NDArray[Any]) -> Floats:
    """The commonest categories, or quantiles."""
    values = column.values(features)
    known = np.isfinite(values)
    if column.column.categories:
        places, counts = np.unique(values[known], return_counts=True)
        return np.sort(places[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]])
    if not known.any():
        return np.zeros(0)
    # The tails count too: a column that is nearly always zero would have one point.
    spread = column.spread(features[known], 4 * _POINTS)
    distinct = np.unique(spread)
    return distinct if len(distinct) <= _POINTS else np.unique(np.append(spread[::4], spread[-1]))


def _curves(
    model: Predictor, columns: Sequence[InputColumn], points: Mapping[int, Floats], rows: NDArray[Any], output: int
) -> dict[int, list[float]]:
    if not points:
        return {}
    copies = (with_column(rows, columns[at].place, one) for at in points for one in columns[at].features(points[at]))
    means = model.metadata.encoder.target.expected(outputs_for(model, copies, rows.size))[..., output].mean(axis=1)
    parts = np.split(means, np.cumsum([len(values) for values in points.values()])[:-1])
    return {at: part.tolist() for at, part in zip(points, parts, strict=True)}
