"""How a model does on rows with labels: its scores, how well it is calibrated, and both by group."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Bools, Floats, Ints
from fedpact.data.dataset import Examples
from fedpact.explaining.results import AnswerBand, GroupScore, Performance
from fedpact.models.predictor import Predictor
from fedpact.scores import ScoreInterval
from fedpact.targets import Target, standard_error

FEWEST_IN_A_GROUP = 20
_MOST_BANDS = 10

Groups = Sequence[tuple[str, Ints]]
"""Each group's name and rows."""


def performance_on(model: Predictor, outputs: Floats, labels: NDArray[Any], output: int | None = None) -> Performance:
    """The bands are for one `output`. With None, that is the usual one, or each row's likeliest among many classes."""
    target, metric = model.metadata.encoder.target, model.metadata.metric
    answers, truths = target.expected(outputs), _truths(target, labels)
    if output is None and not (target.one_per_row and target.width > 2):
        output = usual_output(target)
    chosen = np.arange(len(labels)), answers.argmax(axis=1) if output is None else output
    times = target.times(labels)
    return Performance(
        rows=len(labels),
        scores=target.all_scores(metric, outputs, target.encode(labels)),
        is_probability=bool(target.names),
        bands=_bands(answers[chosen], truths[chosen], times, is_share=bool(target.names)),
        bands_of=target.names[output] if target.names and output is not None else None,
    )


def usual_output(target: Target) -> int:
    """The second of two classes, as in `probabilities(...)[:, 1]`. Among more, or among tags, the commonest."""
    return 1 if target.width == 2 and target.one_per_row else int(np.argmax(target.shares or [0]))


def score_of(model: Predictor, outputs: Floats, labels: NDArray[Any]) -> float:
    """In the model's metric."""
    target = model.metadata.encoder.target
    return float(target.score(model.metadata.metric, outputs, target.encode(labels)))


def _truths(target: Target, labels: NDArray[Any]) -> Floats:
    """What the answers should be on average, as (rows, width). For a hazard, whether the event was seen."""
    if not target.names:
        return target.outcomes(labels)[:, None].astype(np.float64)
    marks = labels[:, None] == np.arange(target.width) if target.one_per_row else target.encode(labels)
    return np.asarray(marks, np.float64)


def _means(answers: Floats, truths: Floats, times: Floats | None, rows: Ints | Bools) -> tuple[float, float, float]:
    """What is predicted and what is observed for these `rows`, and what that is over: their number, or their time."""
    if times is None:
        return float(answers[rows].mean()), float(truths[rows].mean()), len(truths[rows])
    at_risk = float(times[rows].sum()) or np.inf
    return float(answers[rows] @ times[rows]) / at_risk, float(truths[rows].sum()) / at_risk, at_risk


def _bands(answers: Floats, truths: Floats, times: Floats | None, *, is_share: bool) -> Iterator[AnswerBand]:
    """Of about one size. Equal answers stay together, or a file's order would show as a fault of the model."""
    count = np.clip(len(answers) // FEWEST_IN_A_GROUP, 1, _MOST_BANDS)
    band = np.searchsorted(np.quantile(answers, np.arange(1, count) / count), answers)
    for number in np.unique(band):
        seen = truths[inside := band == number]
        share = (seen.sum() + 1) / (len(seen) + 2)  # so that a band with no case is not taken for certain
        error = np.sqrt((share * (1 - share) if is_share else seen.var()) / len(seen))
        predicted, observed, over = _means(answers, truths, times, inside)
        error = error if times is None else np.sqrt(max(seen.sum(), 1)) / over
        yield AnswerBand(rows=len(seen), predicted=predicted, observed=observed, error=error)


def group_scores(
    model: Predictor, outputs: Floats, own: tuple[Predictor, Floats] | None, rows: Examples, groups: Groups, output: int
) -> Iterator[GroupScore]:
    """`own` is the publisher's own model with its outputs. What is predicted and observed is of one `output`."""
    target = model.metadata.encoder.target
    answers, truths = target.expected(outputs)[:, output], _truths(target, rows.labels)[:, output]
    times = target.times(rows.labels)
    for name, members in groups:
        predicted, observed, _ = _means(answers, truths, times, members)
        labels, persons = rows.labels[members], None if rows.persons is None else rows.persons[members]
        score = _with_interval(model, outputs[members], labels, persons)
        yield GroupScore(
            name=name,
            rows=len(members),
            score=score,
            own=score_of(own[0], own[1][members], labels) if own and score else None,
            predicted=predicted,
            observed=observed,
        )


def _with_interval(
    model: Predictor, outputs: Floats, labels: NDArray[Any], persons: NDArray[np.uint64] | None
) -> ScoreInterval | None:
    count = len(labels if persons is None else np.unique(persons))
    unlike = len(labels) - np.unique(labels, return_counts=True)[1].max()
    if model.metadata.encoder.target.time_column:  # only an event can be ranked against another row
        unlike = min(unlike, (labels > 0).sum())
    if count < FEWEST_IN_A_GROUP or (unlike < 2 and model.metadata.metric != "accuracy"):
        return None

    def score(used: Bools) -> float:
        return score_of(model, outputs[used], labels[used])

    return ScoreInterval.around(score_of(model, outputs, labels), standard_error(score, len(labels), persons))
