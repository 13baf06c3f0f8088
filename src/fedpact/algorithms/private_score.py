"""A model's score from private sums over rows that owners kept out of training, for a publisher that has no rows."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from fedpact.algorithms.scaling import encoder_at
from fedpact.arrays import Floats
from fedpact.contract import OwnerContract, TrainingSettings
from fedpact.data.dataset import Examples
from fedpact.federation.aggregators.base import Answer
from fedpact.federation.algorithm import AlgorithmResult, Baseline, Findings, OpenRound
from fedpact.federation.statistic import Query, Statistic
from fedpact.ledger.records import Round
from fedpact.models.metadata import ModelMetadata
from fedpact.scores import LOPSIDED, ScoreInterval

_RANKING = ("auc", "average_precision")
_EDGES = (-3, -2, -1.3, -0.6, 0, 0.6, 1.3, 2, 3, 4.5)  # of the evidence for the rarer class, as log odds
# Every cell adds noise, so there are few. Their ties make the C-index some hundredths too low.
_RISKS = (-0.7, -0.2, 0.25, 0.85)  # edges of the logarithm of a hazard
_TIMES = (0.1, 0.3, 0.8)  # and of an encoded time
_SURVIVAL_CELLS = (2, len(_TIMES) + 1, len(_RISKS) + 1)
_LARGEST_SQUARE = 6.0  # of a scaled label or error. Beyond it one counts as no larger.
_MOSTLY_NOISE = 0.05  # as a score's standard error


class Score(Statistic):
    """The cell that a row falls into, by its label and the model's output. For r², its squared error and label."""

    rows = "kept out"

    @abstractmethod
    def check(self, query: Query) -> None:
        """Raise `UnfitError` unless it holds a model."""

    @abstractmethod
    def outputs(self, rows: Examples, query: Query) -> NDArray[Any]:
        """Those of the query's model, each from its row alone."""

    def size(self, query: Query) -> int:
        self.check(query)
        sizes = {"accuracy": 2, "r2": 2, "balanced_accuracy": 2 * encoder_at(self.metadata, query).outputs}
        sizes["c_index"] = math.prod(_SURVIVAL_CELLS)
        return sizes.get(self.metadata.metric, 2 * (len(_EDGES) + 1))

    def vectors(self, rows: Examples, query: Query) -> NDArray[Any]:
        encoder, metric = encoder_at(self.metadata, query), self.metadata.metric
        outputs = np.nan_to_num(self.outputs(rows, query), posinf=0, neginf=0)
        target = encoder.target
        labels = target.encode(rows.labels)
        if metric == "r2":
            squares = np.square([outputs[:, 0] - labels, labels]).T
            return squares.clip(max=_LARGEST_SQUARE) / _LARGEST_SQUARE / math.sqrt(2)
        if metric == "c_index":
            places = (labels > 0).astype(int), np.digitize(np.abs(labels), _TIMES), np.digitize(outputs[:, 0], _RISKS)
            cells = np.ravel_multi_index(places, _SURVIVAL_CELLS)
        elif metric in _RANKING:
            rare = int(np.argmin(target.shares))
            prior = math.log(target.shares[rare]) - math.log(target.shares[1 - rare])
            evidence = outputs[:, rare] - outputs[:, 1 - rare] - prior
            cells = (evidence[:, None] > np.array(_EDGES)).sum(axis=1) + (len(_EDGES) + 1) * (labels == rare)
        else:
            cells = (target.decide(outputs, metric) == labels) + 2 * labels * (metric == "balanced_accuracy")
        return cells[:, None] == np.arange(self.size(query))


def asked_score(
    round_: OpenRound,
    query: Query,
    metadata: ModelMetadata,
    settings: TrainingSettings,
    owners: Sequence[OwnerContract],
) -> Findings:
    """Ask as often as the contract allows. Nothing is found if nobody answers."""
    answers = [round_.ask(query) for _ in range(settings.quota(query.statistic).count)]
    score = score_of(metadata.metric, answers, owners)
    return {"accuracy": score[0], "accuracy_error": score[1]} if score else {}


def score_of(metric: str, answers: Sequence[Answer], owners: Sequence[OwnerContract]) -> tuple[float, float] | None:
    """The score and its standard error, from several answers to one query. None if nobody answered."""
    given = [(a.mean, a.error, a.weight) for a in answers if a.mean is not None and a.error is not None]
    if not given:
        return None
    means, errors, weights = map(np.array, zip(*given, strict=True))
    weights = weights / weights.sum()
    cells, noise = weights @ means, owners[0].noise
    rate = (noise.mechanism.sample_rate if noise else None) or 1.0
    # What one row adds to a cell's variance. Each answer has a new sample of the same rows.
    row = (1 + (1 / rate - 1) / len(given)) / sum(owner.samples for owner in owners)
    row *= noise.rows_per_person if noise else 1
    deviations, rng = np.sqrt(np.square(weights * errors).sum() + row * cells.clip(min=0)), np.random.default_rng(0)
    others = [_score(metric, cells + deviations * rng.normal(size=len(cells))) for _ in range(400)]
    return _score(metric, cells), float(np.std(others))


def _score(metric: str, cells: Floats) -> float:
    tiny = 1e-12
    if metric == "r2":
        return float(np.clip(1 - cells[0] / max(cells[1], tiny), -1, 1))
    if metric == "c_index":
        return _concordance(cells.reshape(_SURVIVAL_CELLS))
    if metric not in _RANKING:
        wrong, right = cells.clip(min=tiny).reshape(-1, 2).T
        return float((right / (right + wrong)).mean())
    # Noise is left in single bins, and only the totals from the top are made to rise. That keeps it from adding bias.
    common, rare = (isotonic_regression(np.cumsum(part[::-1])).x.clip(min=tiny) for part in cells.reshape(2, -1))
    recall = np.append(0, rare / rare[-1])
    if metric == "auc":
        return float(np.trapezoid(recall, np.append(0, common / common[-1])))
    precision = rare / (rare + common)
    return float(np.trapezoid(np.append(precision[0], precision), recall))


def _concordance(cells: Floats) -> float:
    """Within a piece of time, half of the rows are taken to outlive an event. Noise is left in, so it adds no bias."""
    events, rows = cells[1], cells.sum(axis=0)
    outliving = np.cumsum(rows[::-1], axis=0)[::-1] - rows / 2
    pairs = events.T @ outliving
    ahead = np.tril(pairs, -1).sum() - np.triu(pairs, 1).sum()
    return float(np.clip(0.5 + ahead / (2 * pairs.sum()), 0, 1)) if pairs.sum() > 0 else 0.5


def outcome(metadata: ModelMetadata, file: bytes, last: Round, baseline: Baseline) -> AlgorithmResult:
    """For a run with no test rows, whose `last` round has the score if anyone answered."""
    notes, stated = _notes(metadata, last), baseline.stated_score
    if last.accuracy is None or last.accuracy_error is None:
        return AlgorithmResult(model_file=file, notes=notes)
    return AlgorithmResult(
        model_file=file,
        accuracy=last.accuracy,
        interval=ScoreInterval.around(last.accuracy, last.accuracy_error),
        alone=stated,
        lead=None if stated is None else ScoreInterval.around(last.accuracy - stated, last.accuracy_error),
        scores={metadata.metric: last.accuracy},
        notes=notes,
    )


def _notes(metadata: ModelMetadata, last: Round) -> Iterator[str]:
    if (last.accuracy_error or 0) > _MOSTLY_NOISE:
        yield "The score is mostly noise, so do not rely on it. It needs more rows, or a larger ε."
    if metadata.metric == "accuracy" and (share := max(metadata.encoder.target.shares)) > LOPSIDED:
        yield f'Always naming the commonest class is right about {share:.0%} of the time. Set training.metric = "auc".'
    if metadata.metric == "c_index" and last.accuracy is not None:
        yield "The C-index is counted in bands of risk and time, which makes it up to about 0.05 too low."
    if last.accuracy is None:
        yield "No owner answered the query for the score, so that is unknown."
    else:
        yield "The score is a private sum over rows that owners kept out of training. Its interval counts the noise."
