"""Fit a model to the publisher's rows alone, with no noise."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from fedpact.algorithms.sgd.local_steps import local_updates
from fedpact.algorithms.sgd.optimizers import ServerOptimizer
from fedpact.algorithms.sgd.task import LearningTask
from fedpact.contract import AloneSettings, LocalTraining
from fedpact.data.dataset import Examples
from fedpact.federation.randomness import RandomSource
from fedpact.models.ridge import ridge_fits, tweedie_fits

_BATCH = 64


def fit_alone(task: LearningTask, settings: AloneSettings, rows: Examples) -> Tensor:
    """The parameters of the task's model, fitted to `rows`."""
    return next(fit_path(task, [settings], rows))


@lru_cache(maxsize=1)
def first_model(task: LearningTask, settings: AloneSettings) -> Tensor:
    """Where a warm start begins. It is kept, as pilots begin there again and again."""
    return fit_alone(task, settings, task.training_rows)


def fit_path(task: LearningTask, path: Sequence[AloneSettings], rows: Examples) -> Iterator[Tensor]:
    """The fit for each of `path`, which has falling penalties, or else rising steps at one learning rate."""
    penalties = [settings.penalty for settings in path if settings.penalty]
    return _regressions(task, penalties, rows) if penalties else _networks(task, path, rows)


def _regressions(task: LearningTask, penalties: Sequence[float], rows: Examples) -> Iterator[Tensor]:
    """The penalty is on plain inputs' weights. After whitening it would favour directions that are mostly noise."""
    encoder, whitening = task.encoder, task.encoder.whitening
    inputs = encoder.model_copy(update={"whitening": None}).inputs(rows.features).reshape(len(rows), -1)
    weights = np.array(encoder.class_weights)[rows.labels] if encoder.class_weights else None
    if power := task.spec.power:
        fits = tweedie_fits(inputs, rows.labels / encoder.label_centre, power, penalties)
    else:
        fits = ridge_fits(encoder.target, inputs, encoder.target.encode(rows.labels), penalties, weights)
    for slopes, biases in fits:
        flat = np.append(whitening.weights_for(slopes) if whitening else slopes, biases)
        yield torch.from_numpy(flat).to(task.spec.device, torch.float32)


def _networks(task: LearningTask, path: Sequence[AloneSettings], rows: Examples) -> Iterator[Tensor]:
    learner, store = task.learner, task.encoded(rows)
    parameters = learner.initial()
    adam = ServerOptimizer(parameters, learner.trainable, "adam", path[0].learning_rate, momentum=0.9)
    gradient_step = LocalTraining(learning_rate=1.0, local_steps=1, batch_size=_BATCH)
    source, everything, steps = RandomSource(0), [np.arange(len(rows))], 0
    for settings in path:
        while steps < settings.steps:
            (update,) = local_updates(learner, parameters, store, everything, [source], gradient_step)
            parameters = adam.step(parameters, update)
            steps += 1
        yield parameters
