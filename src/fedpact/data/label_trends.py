"""Which inputs rise and fall with the label. An owner whose labels are reversed sees the opposite."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from fedpact.arrays import Floats
from fedpact.data.dataset import Dataset, Examples
from fedpact.records import Record

MOST_TRENDS = 20
_MOST_ROWS = 2000
_BEYOND_CHANCE = 3.5  # standard errors


class Trend(Record):
    """An input's place, and its correlation with a label's number or its class's place, to one decimal."""

    input: Annotated[int, Field(ge=0)]
    correlation: Annotated[float, Field(ge=-1, le=1)]


def trends_of(data: Dataset) -> tuple[Trend, ...]:
    """The strongest in the publisher's rows, of those that are beyond chance."""
    rows = _spread(data.publisher)
    if not (len(rows) and data.encoder.has_label and data.encoder.target.one_per_row):
        return ()
    outcomes = data.encoder.target.outcomes(rows.labels)
    found = _standardised(outcomes) @ _standardised(rows.features.reshape(len(rows), -1)) / len(rows)
    least = _BEYOND_CHANCE / math.sqrt(rows.person_count)
    strongest = np.argsort(-np.abs(found), kind="stable")[:MOST_TRENDS].tolist()
    return tuple(Trend(input=at, correlation=round(found[at], 1)) for at in strongest if abs(found[at]) > least)


def run_against(rows: Examples, trends: Sequence[Trend]) -> bool | None:
    """Whether the labels of `rows` go against the `trends`. None if they go neither way beyond chance."""
    rows = _spread(rows)
    trends = [trend for trend in trends if trend.input < math.prod(rows.features.shape[1:])]
    if not (trends and len(rows)):
        return None
    inputs = rows.features.reshape(len(rows), -1)[:, [trend.input for trend in trends]]
    expected = _standardised(inputs) @ np.array([trend.correlation for trend in trends])
    correlation = float(_standardised(expected) @ _standardised(rows.labels)) / len(rows)
    return correlation < 0 if abs(correlation) * math.sqrt(rows.person_count) > _BEYOND_CHANCE else None


def _spread(rows: Examples) -> Examples:
    """From all over the file, which may be sorted by its label."""
    return rows.take(slice(None, None, len(rows) // _MOST_ROWS + 1))


@np.errstate(all="ignore")  # a column may be constant, empty or huge
def _standardised(values: Floats) -> Floats:
    """Each column with a mean of 0 and a deviation of 1, and 0 for a gap."""
    known = np.isfinite(values)
    centred = np.where(known, values, 0).astype(float)
    centred -= known * (centred.sum(axis=0) / known.sum(axis=0))
    deviation = centred.std(axis=0)
    return np.asarray(np.nan_to_num(centred / np.where(deviation > 1e-12, deviation, np.inf)))
