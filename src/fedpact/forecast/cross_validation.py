"""Measure `OwnRows`: cross-validate the publisher's models, and probe the loss around them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedpact.algorithms.sgd.alone import fit_alone, fit_path
from fedpact.algorithms.sgd.local_steps import TensorExamples
from fedpact.algorithms.sgd.task import LearningTask
from fedpact.arrays import Ints
from fedpact.contract import AloneSettings
from fedpact.data.dataset import joined
from fedpact.data.partition import folds, validation_rows
from fedpact.federation.task import TaskSpec
from fedpact.forecast.held_out import alone_fit, guessing_score
from fedpact.forecast.publisher_rows import AloneFit, Geometry, OwnRows
from fedpact.models.learner import Batch
from fedpact.models.losses import LOSSES

_ENOUGH_SCORED = {"regression": 2000, "network": 400}  # rows, after which no further fold is fitted
_STEPS = (5, 10, 20, 40, 80, 160, 320, 640)
_GRADIENT_VALUES = 30_000_000


@dataclass(frozen=True)
class _Fold:
    """A fit to the rows outside a fold. `task.test` is the fold."""

    rows: Ints
    task: LearningTask
    parameters: Tensor


def measure_own_rows(spec: TaskSpec, *, geometry: bool) -> OwnRows:
    """Logistic or linear regression is always tried, since few rows often favour it."""
    publisher = spec.dataset.publisher
    LearningTask(spec)  # refuses a model that noise cannot cover, before any work
    regression, fits = _cross_validated(spec.as_regression())
    own_kind, scored_rows = regression, sum(len(fit.rows) for fit in fits)
    if not spec.is_linear:
        rival_fits = fits
        own_kind, fits = _cross_validated(spec)
        # It may have been scored on fewer rows, so only its lead on those counts.
        lead = _score(fits) - _score(rival_fits[: len(fits)])
        own_kind = own_kind.model_copy(update={"score": min(1.0, regression.score + lead)})
    elif geometry:
        assert regression.settings
        tasks = [_fold_task(spec, fit.rows) for fit in fits]
        fits = [
            _Fold(fit.rows, task, fit_alone(task, regression.settings, task.training_rows))
            for fit, task in zip(fits, tasks, strict=False)
        ]
    return OwnRows(
        rows=len(publisher),
        training_rows=len(publisher) - len(validation_rows(publisher)),
        guessing=guessing_score(spec),
        regression=regression,
        own_kind=own_kind,
        scored_rows=scored_rows,
        geometry=_geometry(fits) if geometry else None,
        learning_curve=_learning_curve(fits, own_kind) if geometry else (),
    )


def held_out_outputs(spec: TaskSpec) -> tuple[Ints, NDArray[Any]]:
    """Some of the rows, with the outputs for each of a model that was tuned and fitted on the others."""
    _, fits = _cross_validated(spec)
    return np.concatenate([fit.rows for fit in fits]), _held_out(fits)[0].numpy()


def _fold_task(spec: TaskSpec, fold: Ints) -> LearningTask:
    rows = spec.dataset.publisher
    return LearningTask(spec.on(rows.without(fold), rows.take(fold)))


def _paths(spec: TaskSpec) -> list[list[AloneSettings]]:
    """The settings to try, each list from the simplest model on."""
    if not spec.is_linear:
        return [[AloneSettings(learning_rate=rate, steps=steps) for steps in _STEPS] for rate in (1e-2, 1e-3)]
    rows = spec.dataset.publisher.take(slice(2000))
    energy = float(np.square(spec.dataset.encoder.inputs(rows.features)).sum()) / len(rows) or 1.0
    return [[AloneSettings(penalty=float(f"{energy * 10**power:.2g}")) for power in np.arange(2, -5.1, -0.5)]]


def _cross_validated(spec: TaskSpec) -> tuple[AloneFit, list[_Fold]]:
    """The settings with the least loss on held-out rows. A loss tells them apart with fewer rows than a score."""
    public, target = spec.dataset.publisher, spec.dataset.encoder.target
    parts = folds(public.labels, min(5, public.person_count), np.random.default_rng(1), public.persons)
    enough = _ENOUGH_SCORED["regression" if spec.is_linear else "network"]
    parts = parts[: min(-(-enough // len(parts[0])), 5 if spec.is_linear else 3)]
    tasks = [_fold_task(spec, part) for part in parts]
    tried = []
    for path in _paths(spec):
        path_losses: list[float] = []
        fitted = zip(*(fit_path(task, path, task.training_rows) for task in tasks), strict=True)
        for settings, models in zip(path, fitted, strict=True):
            fits = list(itertools.starmap(_Fold, zip(parts, tasks, models, strict=True)))
            path_losses.append(float(LOSSES[target.loss].each(*_held_out(fits)).double().mean().nan_to_num(np.inf)))
            tried.append((path_losses[-1], settings, fits))
            tried = [min(tried, key=lambda entry: entry[0])]
            if path_losses[-1] > 1.01 * min(path_losses):
                break
    _, settings, fits = tried[0]
    seen = [fit.task.score(fit.parameters, fit.task.public(2000)) for fit in fits]
    return alone_fit(spec, np.concatenate(parts), _held_out(fits)[0].numpy(), float(np.mean(seen)), settings), fits


def _held_out(fits: Sequence[_Fold]) -> tuple[Tensor, Tensor]:
    outputs = [fit.task.outputs(fit.parameters, fit.task.test) for fit in fits]
    return torch.cat(outputs).nan_to_num().cpu(), torch.cat([fit.task.test.labels for fit in fits]).cpu()


def _score(fits: Sequence[_Fold]) -> float:
    return fits[0].task.score_of(*_held_out(fits))


def _learning_curve(fits: Sequence[_Fold], whole: AloneFit) -> list[tuple[int, float]]:
    """Paired pilots: every size is scored on the same rows, so most of the sampling error cancels between them."""
    assert whole.settings
    rng, rows = np.random.default_rng(2), len(fits[0].task.training_rows)
    curve, full_score = [], _score(fits)
    for parts in (4, 2):
        splits = [folds(own.labels, parts, rng, own.persons) for own in (fit.task.training_rows for fit in fits)]
        scores = []
        for part in range(2):
            smaller = [
                replace(fit, parameters=fit_alone(fit.task, whole.settings, fit.task.training_rows.take(split[part])))
                for fit, split in zip(fits, splits, strict=True)
            ]
            scores.append(_score(smaller))
        curve.append((rows // parts, whole.score + float(np.mean(scores)) - full_score))
    return [*curve, (rows, whole.score)]


def _geometry(fits: Sequence[_Fold]) -> Geometry:
    learner = fits[0].task.learner
    count = int(np.clip(_GRADIENT_VALUES // learner.size, 4, 300))
    norms, squares, products = [], [], []
    for fit in fits[:3]:
        gradients = _example_gradients(fit, fit.task.test.take(slice(count)))
        norms.append(gradients.norm(dim=1))
        apart = ~torch.eye(len(gradients), dtype=torch.bool)
        products.append((gradients @ gradients.T)[apart])
        directions = torch.nn.functional.normalize(gradients, dim=1)
        squares.append((directions @ directions.T)[apart].square())
    moved = (fits[0].parameters - learner.initial())[: learner.trainable]
    target, seen = fits[0].task.encoder.target, fits[0].task.public(2000)
    has_classes = target.loss == "softmax"
    outputs = learner.outputs(fits[0].parameters, seen.features).cpu().numpy()
    every_norm = torch.cat(norms).numpy()
    return Geometry(
        gradient_norms=np.quantile(every_norm, np.linspace(0.025, 0.975, 20)).tolist(),
        large_gradient_norm=_wrong_norm(fits[0], count) if has_classes else np.quantile(every_norm, 0.95),
        separable=has_classes
        and target.width > 2
        and bool(target.score("accuracy", outputs, seen.labels.cpu().numpy()) > 0.995),
        mean_gradient_norm=float(torch.cat(products).mean().nan_to_num().clamp(min=0).sqrt()),
        dimension=1 / max(1 / learner.trainable, float(torch.cat(squares).mean().nan_to_num())),
        parameters=learner.trainable,
        curvature=_curvature(fits[0]),
        distance=float(moved.square().mean().sqrt().nan_to_num()),
    )


def _wrong_norm(fit: _Fold, count: int) -> float:
    """The largest real gradient would do as well, but for outliers, and for a rare class that few rows lack."""
    rows = fit.task.public(2000).take(slice(count))
    least_likely = fit.task.learner.outputs(fit.parameters, rows.features).argmin(dim=1)
    return float(_example_gradients(fit, TensorExamples(rows.features, least_likely)).norm(dim=1).median())


def _weights(rows: TensorExamples) -> Tensor:
    return (
        rows.labels.new_ones(len(rows.labels)).float()
        if rows.class_weights is None
        else rows.class_weights[rows.labels]
    )


def _example_gradients(fit: _Fold, rows: TensorExamples) -> Tensor:
    """Each row stands twice in its batch, since BatchNorm refuses a batch of one."""
    learner, count = fit.task.learner, len(rows.labels)
    twice = np.repeat(np.arange(count)[:, None], 2, axis=1)
    batch = Batch(rows.features[twice], rows.labels[twice], _weights(rows)[twice] / 2)
    gradients = fit.parameters.new_zeros(count, learner.size)
    with learner.training(0):
        learner.add_gradients(gradients, fit.parameters.expand(count, -1), batch, None)
    return gradients[:, : learner.trainable].nan_to_num(0, 0, 0).cpu()


def _curvature(fit: _Fold) -> float:
    """By power iteration, with differences of gradients in place of products with the Hessian."""
    learner, step = fit.task.learner, 0.05
    # Where the fitted rows are told apart perfectly their loss is flat, but the owners' rows will not be.
    rows = fit.task.encoded(joined([fit.task.training_rows.take(slice(100)), fit.task.data.test.take(slice(300))]))
    batch = Batch(rows.features[None], rows.labels[None], _weights(rows)[None] / len(rows.labels))

    def gradient(at: Tensor) -> Tensor:
        total = torch.zeros_like(at)
        with learner.training(0):
            learner.add_gradients(total[None], at[None], batch, None)
        total[learner.trainable :] = 0
        return total.nan_to_num(0, 0, 0)

    here = gradient(fit.parameters)
    direction = torch.from_numpy(np.random.default_rng(0).normal(size=learner.size)).to(here)
    for _ in range(10):
        direction = (gradient(fit.parameters + step * torch.nn.functional.normalize(direction, dim=0)) - here) / step
    return max(float(direction.norm()), 0.05)
