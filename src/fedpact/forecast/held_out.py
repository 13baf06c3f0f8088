"""What a model's outputs on held-out rows of the publisher's say of its score."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Ints
from fedpact.contract import AloneSettings
from fedpact.federation.task import TaskSpec
from fedpact.forecast.publisher_rows import AloneFit
from fedpact.targets import standard_error


def guessing_score(spec: TaskSpec) -> float:
    """That of a model which ignores its input."""
    target = spec.dataset.encoder.target
    if spec.metric == "balanced_accuracy":  # even for classes that these rows lack
        return target.chance(spec.metric)
    return target.guessing(spec.metric, target.encode(spec.dataset.publisher.labels))


def alone_fit(
    spec: TaskSpec, rows: Ints, outputs: NDArray[Any], training_score: float, settings: AloneSettings | None
) -> AloneFit:
    """From the `outputs` for some `rows`. A few can all be right by luck, and say nothing of a class that they lack."""
    public, target = spec.dataset.publisher, spec.dataset.encoder.target
    truth, persons = target.encode(public.labels[rows]), None if public.persons is None else public.persons[rows]
    error = standard_error(lambda used: target.score(spec.metric, outputs[used], truth[used]), len(truth), persons)
    expected, least_error = float(target.score(spec.metric, outputs, truth)), 1 / len(truth)
    if counts := list(target.class_counts(truth).values()):
        missing = counts.count(0) / len(counts)
        if spec.metric != "accuracy":  # the other metrics rest on the rarest class
            least_error = 1 / max(2, min(counts)) / len(counts)
            training_score = 1.0 if missing else training_score
        expected *= 1 - missing if spec.metric == "balanced_accuracy" else 1
        least_error = max(least_error, missing / 2)
    return AloneFit(
        settings=settings,
        score=max(expected, guessing_score(spec)),  # a model below that has been unlucky, and will not be so again
        error=float(np.hypot(error, least_error)),
        training_score=np.nan_to_num(training_score),
    )
