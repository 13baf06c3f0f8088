"""A regression with a penalty on the weights: the simplest model that the publisher fits alone."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats
from fedpact.targets import Target

Fits = Iterator[tuple[Floats, Floats]]


def ridge_fits(
    target: Target,
    inputs: NDArray[Any],
    encoded: NDArray[Any],
    penalties: Sequence[float],
    weights: Floats | None = None,
) -> Fits:
    """The slopes and biases that minimise Σ loss + penalty·‖slopes‖²/2, for each. Only classes take `weights`."""
    return _FITS[target.loss](inputs, encoded, target.width, penalties, weights)


def tweedie_fits(inputs: NDArray[Any], multiples: NDArray[Any], power: float, penalties: Sequence[float]) -> Fits:
    """The same under Tweedie's loss and a logarithmic link, for labels that are `multiples` of their mean."""
    from sklearn.exceptions import ConvergenceWarning  # slow to import
    from sklearn.linear_model import TweedieRegressor

    model = TweedieRegressor(power=power, link="log", warm_start=True, max_iter=300)
    for penalty in penalties:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", ConvergenceWarning)  # what it has reached is scored like any other fit
            model.set_params(alpha=penalty / len(inputs))
            model.fit(inputs.astype(np.float64), multiples.clip(min=1e-6))  # the power 2 takes no zero
        yield model.coef_[None].copy(), np.array([model.intercept_])


def _squared(
    inputs: NDArray[Any], labels: NDArray[Any], width: int, penalties: Sequence[float], weights: Floats | None
) -> Fits:
    from sklearn.linear_model import Ridge  # slow to import

    for penalty in penalties:
        fitted = Ridge(alpha=penalty).fit(inputs.astype(np.float64), labels)
        yield fitted.coef_[None], np.array([fitted.intercept_])


def _hazard(
    inputs: NDArray[Any], labels: NDArray[Any], width: int, penalties: Sequence[float], weights: Floats | None
) -> Fits:
    """A Poisson regression of each row's rate of events, weighted by its time."""
    from sklearn.exceptions import ConvergenceWarning  # slow to import
    from sklearn.linear_model import PoissonRegressor

    # A light row at the centre, so that rows with no event still have a fit.
    inputs = np.concatenate([inputs, np.zeros((1, inputs.shape[1]))])
    events, times = np.append(labels > 0, 0.1), np.append(np.abs(labels), 0.1)
    model = PoissonRegressor(warm_start=True, max_iter=300)
    for penalty in penalties:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", ConvergenceWarning)  # what it has reached is scored like any other fit
            model.set_params(alpha=penalty / times.sum()).fit(inputs, events / times, sample_weight=times)
        yield model.coef_[None].copy(), np.array([model.intercept_])


def _sigmoid(
    inputs: NDArray[Any], labels: NDArray[Any], width: int, penalties: Sequence[float], weights: Floats | None
) -> Fits:
    """A logistic regression for each output."""
    for fits in zip(*(_softmax(inputs, column.astype(int), 2, penalties, None) for column in labels.T), strict=True):
        yield np.array([2 * slopes[1] for slopes, _ in fits]), np.array([2 * biases[1] for _, biases in fits])


def _softmax(
    inputs: NDArray[Any], labels: NDArray[Any], width: int, penalties: Sequence[float], weights: Floats | None
) -> Fits:
    from sklearn.exceptions import ConvergenceWarning  # slow to import
    from sklearn.linear_model import LogisticRegression

    # A light row of each class at the centre, so that a class which these rows lack still has an output.
    inputs = np.concatenate([inputs, np.zeros((width, inputs.shape[1]), dtype=inputs.dtype)])
    weights = np.ones(len(labels)) if weights is None else weights / weights.mean()
    labels, weights = np.append(labels, np.arange(width)), np.append(weights, np.full(width, 0.1))
    model = LogisticRegression(warm_start=True, max_iter=300)
    for penalty in penalties:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # what it has reached is scored like any other fit
            model.set_params(C=1 / penalty).fit(inputs, labels, sample_weight=weights)
        slopes, biases = model.coef_.astype(np.float64), model.intercept_.astype(np.float64)
        if width == 2:  # one logit, shared between two outputs
            slopes, biases = np.concatenate([-slopes, slopes]) / 2, np.concatenate([-biases, biases]) / 2
        yield slopes, biases


_FITS = {"softmax": _softmax, "sigmoid": _sigmoid, "squared": _squared, "hazard": _hazard}
