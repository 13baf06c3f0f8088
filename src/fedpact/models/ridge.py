"""Logistic or linear regression with a penalty on the weights: the publisher's simplest model of its own."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats


def ridge_path(
    inputs: NDArray[Any], labels: NDArray[Any], classes: int, penalties: Iterable[float], weights: Floats | None = None
) -> Iterator[tuple[Floats, Floats]]:
    """The weights and biases that minimise Σ loss + penalty·‖weights‖²/2, for each. Regression has 0 classes."""
    from sklearn.exceptions import ConvergenceWarning  # slow to import
    from sklearn.linear_model import LogisticRegression, Ridge

    if labels.ndim == 2:  # several labels: a logistic regression for each
        steps = list(penalties)
        for fits in zip(*(ridge_path(inputs, column.astype(int), 2, steps) for column in labels.T), strict=True):
            yield np.array([2 * slopes[1] for slopes, _ in fits]), np.array([2 * biases[1] for _, biases in fits])
        return
    if not classes:
        for penalty in penalties:
            fitted = Ridge(alpha=penalty).fit(inputs.astype(np.float64), labels)
            yield fitted.coef_[None], np.array([fitted.intercept_])
        return
    # A light row of each class at the centre, so that a class which these rows lack still has an output.
    inputs = np.concatenate([inputs, np.zeros((classes, inputs.shape[1]), dtype=inputs.dtype)])
    weights = np.ones(len(labels)) if weights is None else weights / weights.mean()
    labels, weights = np.append(labels, np.arange(classes)), np.append(weights, np.full(classes, 0.1))
    model = LogisticRegression(warm_start=True, max_iter=300)
    for penalty in penalties:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # what it has reached is scored like any other fit
            model.set_params(C=1 / penalty).fit(inputs, labels, sample_weight=weights)
        slopes, biases = model.coef_.astype(np.float64), model.intercept_.astype(np.float64)
        if classes == 2:  # one logit, shared between two outputs
            slopes, biases = np.concatenate([-slopes, slopes]) / 2, np.concatenate([-biases, biases]) / 2
        yield slopes, biases
