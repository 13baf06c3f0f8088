"""Hold an owner's first update against what its appraisal claimed.

At the untrained model, rows with right labels pull one way and rows with random labels another. Where an update lies
between the two, for the mix of classes that was claimed, is the agreement that it shows.
"""

import numpy as np
from torch import Tensor

from fedpact.algorithms.sgd.task import LearningTask
from fedpact.arrays import Ints
from fedpact.contract import Appraisal, LocalTraining
from fedpact.data.partition import folds
from fedpact.models.learner import Batch

_FEWEST_ROWS, _MOST_ROWS = 30, 600


class ClaimMeter:
    """For owners who take one step with this `rule` from the model `start`."""

    def __init__(self, task: LearningTask, start: Tensor, rule: LocalTraining) -> None:
        self._task, self._start, self._shares = task, start, task.encoder.target.stratum_shares
        self._clip = rule.noise.mechanism.example_clip if rule.noise else None
        self._step = -rule.learning_rate
        rows = task.data.publisher.take(slice(_MOST_ROWS))
        self._store, self._strata = task.encoded(rows), task.data.strata(rows.labels)
        # Two halves, so that the luck of few rows does not pass for signal.
        self._right, self._random = zip(
            *map(self._pulls, folds(self._strata, 2, np.random.default_rng(0), rows.persons)), strict=True
        )

    @staticmethod
    def can_measure(task: LearningTask, rule: LocalTraining) -> bool:
        """After a second step, or a clip on the whole update, an update is no longer a mean of gradients."""
        plain = rule.local_steps == 1 and (rule.noise is None or rule.noise.unit == "record")
        return plain and task.data.publisher.take(slice(_MOST_ROWS)).person_count >= _FEWEST_ROWS

    def _pulls(self, half: Ints) -> tuple[Tensor, Tensor]:
        """For each stratum: the update from its own rows, and from all rows if they had its labels."""
        right, random = (self._start.new_zeros(len(self._shares), len(self._start)) for _ in range(2))
        for stratum in range(len(self._shares)):
            if len(own := half[self._strata[half] == stratum]):
                self._add_mean(right[stratum], own, own)
                self._add_mean(random[stratum], half, np.resize(own, len(half)))
        return right, random

    def _add_mean(self, into: Tensor, inputs: Ints, labels: Ints) -> None:
        store, learner = self._store, self._task.learner
        inputs, labels = np.tile(inputs, 2), np.tile(labels, 2)  # BatchNorm refuses a batch of one
        weights = into.new_full((len(inputs),), self._step / len(inputs))
        weights *= 1 if store.class_weights is None else store.class_weights[store.labels[labels]]
        with learner.training(0):
            batch = Batch(store.features[inputs][None], store.labels[labels][None], weights[None])
            learner.add_gradients(into[None], self._start[None], batch, self._clip)

    def agreement(self, update: Tensor, claim: Appraisal, deviation: float, samples: int) -> tuple[float, float] | None:
        """What `update` shows, with its standard error. None if the publisher's rows cannot tell."""
        mix = update.new_tensor(claim.mix or self._shares)
        signals = [(mix @ (right - random)).double() for right, random in zip(self._right, self._random, strict=True)]
        shared, direction = float(signals[0] @ signals[1]), (signals[0] + signals[1]) / 2
        if not shared > 0.1 * float(direction @ direction):
            return None
        randoms = [(mix @ random).double() for random in self._random]
        found = (
            sum(float((update - random) @ signal) for random, signal in zip(randoms, signals[::-1], strict=True)) / 2
        )
        luck = float((signals[0] - signals[1]).norm()) / 2 / float(direction.norm())
        error = np.hypot(deviation * float(direction.norm()) / shared, luck * np.sqrt(len(self._strata) / samples) / 2)
        return found / shared, float(error)
