"""Scaling and a score from private sums, for a publisher that has no rows.

Each query turns every record into a vector no longer than 1. Their sum is noised like a step of training, and costs the
same ε.
"""

import math
from typing import Any

import numpy as np
import torch
from scipy.optimize import isotonic_regression
from torch import Tensor
from torch.nn.functional import one_hot

from fedpact.algorithms.sgd.local_steps import TensorExamples
from fedpact.arrays import Bools, Floats
from fedpact.data.encoding import Encoder
from fedpact.data.whitening import MEAN_NORM
from fedpact.federation.aggregators.base import Query
from fedpact.federation.randomness import RandomSource
from fedpact.models.learner import Learner
from fedpact.models.metrics import decide
from fedpact.privacy import Noise
from fedpact.privacy.clipping import clip_rows

SCALING_KEYS = ("centre", "scale", "class_shares", "label_centre", "label_scale")
"""The fields of an `Encoder` that the sums settle."""
_RANKING = ("auc", "average_precision")
_EDGES = (-3, -2, -1.3, -0.6, 0, 0.6, 1.3, 2, 3, 4.5)  # of the evidence for the rarer class, as log odds
_LARGEST_SQUARE = 6.0  # of a scaled label or error. Beyond it one counts as no larger.
_DEVIATIONS_PER_SPREAD = 1.25  # for a normal distribution, whose spread is its mean distance from the mean


def query_size(query: Query, encoder: Encoder, metric: str) -> int:
    """The length of a record's vector."""
    if query == "score":
        return {"accuracy": 2, "r2": 2, "balanced_accuracy": 2 * encoder.outputs}.get(metric, 2 * (len(_EDGES) + 1))
    return math.prod(encoder.shape) + encoder.outputs


def answer_query(
    query: Query,
    store: TensorExamples,
    encoder: Encoder,
    model: tuple[Learner, Tensor, str],
    noise: Noise,
    source: RandomSource,
) -> Tensor:
    """An owner's part of the sum, before noise. `model` is the learner, its parameters and the metric."""
    count = len(store.labels)
    store = store if count else store.blank(1)  # a request that fails must do so whether or not there are rows
    vectors = _score_cells(store, encoder, *model) if query == "score" else _moments(query, store, encoder)
    sampled = torch.from_numpy(source.uniform(count) < (noise.mechanism.sample_rate or 1))
    return noise.mechanism.pooled(clip_rows(vectors[:count].double().cpu(), 1.0), sampled)


def _numeric(encoder: Encoder) -> Bools:
    """For each input, whether it is a number and no category's mark."""
    return np.array([not column.categories for column in encoder.columns or () for _ in column.categories or [0]])


def _divisor(query: Query, encoder: Encoder) -> float:
    """What keeps a vector within 1, since each column adds at most 1 to its square."""
    return math.sqrt(1 + (len(encoder.columns or ()) if query == "means" else _numeric(encoder).sum()))


def _moments(query: Query, store: TensorExamples, encoder: Encoder) -> Tensor:
    labels = one_hot(store.labels, encoder.outputs) if encoder.classes else store.labels[:, None]
    values = torch.cat([store.features, labels], dim=1).clamp(-1, 1).cpu()
    if query == "spreads":
        values = values.abs() * torch.from_numpy(np.append(_numeric(encoder), [not encoder.classes] * encoder.outputs))
    return values / _divisor(query, encoder)


def _score_cells(store: TensorExamples, encoder: Encoder, learner: Learner, parameters: Tensor, metric: str) -> Tensor:
    outputs, labels = learner.outputs_apart(parameters, store.features).nan_to_num(0, 0, 0), store.labels
    if metric == "r2":
        squares = torch.stack([(outputs[:, 0] - labels).square(), labels.square()], dim=1)
        return squares.clamp(max=_LARGEST_SQUARE) / _LARGEST_SQUARE / math.sqrt(2)
    if metric in _RANKING:
        rare = encoder.rarest_class
        prior = math.log(encoder.class_shares[rare]) - math.log(encoder.class_shares[1 - rare])
        bins = torch.bucketize(outputs[:, rare] - outputs[:, 1 - rare] - prior, outputs.new_tensor(_EDGES))
        cells = bins + (len(_EDGES) + 1) * (labels == rare)
    else:
        balanced = metric == "balanced_accuracy"
        cells = (decide(outputs, encoder, balanced) == labels) + 2 * labels * balanced
    return one_hot(cells, query_size("score", encoder, metric))


def centred(encoder: Encoder, means: Floats, error: float) -> Encoder:
    """`encoder`, centred by the answer to "means". `error` is the deviation of the noise on each of them."""
    divisor, inputs = _divisor("means", encoder), math.prod(encoder.shape)
    means = (means * divisor).clip(-1, 1)
    shifts = np.where(_numeric(encoder), means[:inputs], means[:inputs].clip(min=0))
    facts: dict[str, Any] = {"centre": tuple((np.array(encoder.centre) + shifts * encoder.scale).tolist())}
    if encoder.classes:
        shares = means[inputs:].clip(min=max(error * divisor, 1e-4))
        facts["class_shares"] = tuple((shares / shares.sum()).tolist())
    else:
        facts["label_centre"] = encoder.label_centre + float(means[-1]) * encoder.label_scale
    return encoder.model_copy(update=facts)


def scaled(encoder: Encoder, spreads: Floats, error: float) -> Encoder:
    """A centred `encoder`, scaled by the answer to "spreads" so that rows are about `MEAN_NORM` long.

    No spread is taken to be below its own noise, which would blow its column up.
    """
    divisor, numeric = _divisor("spreads", encoder), _numeric(encoder)
    deviations = _DEVIATIONS_PER_SPREAD * (spreads * divisor).clip(min(max(2 * error * divisor, 1e-4), 1), 1)
    columns = len(encoder.columns or ())
    length = math.sqrt(numeric.sum() + (columns - numeric.sum()) / 2)
    scale = np.where(numeric, deviations[: len(numeric)], 1) * encoder.scale * length / MEAN_NORM
    label_scale = encoder.label_scale * (1.0 if encoder.classes else float(deviations[-1]))
    return encoder.model_copy(update={"scale": tuple(scale.tolist()), "label_scale": label_scale})


def score_of(metric: str, cells: Floats, error: float, record: float) -> tuple[float, float]:
    """The score from the answer to "score", and its standard error.

    `error` is the deviation of each cell's noise, and `record` what one record adds to a cell.
    """
    rng = np.random.default_rng(0)
    deviations = np.sqrt(error**2 + record * cells.clip(min=0))
    others = [_score(metric, cells + deviations * rng.normal(size=len(cells))) for _ in range(400)]
    return _score(metric, cells), float(np.std(others))


def _score(metric: str, cells: Floats) -> float:
    tiny = 1e-12
    if metric == "r2":
        return float(np.clip(1 - cells[0] / max(cells[1], tiny), -1, 1))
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
