"""The publisher's part in a federation with a warm start."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from fedpact.algorithms.sgd.alone import first_model
from fedpact.algorithms.sgd.local_steps import local_updates
from fedpact.algorithms.sgd.task import LearningTask
from fedpact.contract import LocalTraining, TrainingSettings
from fedpact.federation.randomness import RandomSource

_STREAM = 2**31  # of random numbers, apart from every owner's


class PublisherUpdates:
    """The publisher trains as an owner with the given `rule` does, but adds no noise.

    Its gradients are clipped like the owners', so that both pull towards the same model.
    """

    def __init__(self, task: LearningTask, settings: TrainingSettings, rule: LocalTraining) -> None:
        assert settings.warm_start
        self._task, self._start, self._seed = task, settings.warm_start, settings.seed
        self._rule = replace(rule, noise=rule.noise and replace(rule.noise, sigma=0.0))
        self._store = task.encoded(task.training_rows)

    @property
    def first_model(self) -> Tensor:
        """Fitted to the publisher's rows alone."""
        return first_model(self._task, self._start.fit).clone()

    def mixed(self, update: Tensor | None, number: int, parameters: Tensor) -> Tensor | None:
        """The owners' joined `update` in round `number`, with the publisher's."""
        if update is None:
            return None
        rows, source = np.arange(len(self._store.labels)), RandomSource(self._seed, number, _STREAM)
        (ours,) = local_updates(self._task.learner, parameters, self._store, [rows], [source], self._rule)
        return update.lerp(ours, self._start.share)
