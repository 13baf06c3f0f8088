"""Measure claims in the first update of gradient descent."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from fedpact.algorithms.claims import ClaimMeter, claim_rows
from fedpact.algorithms.sgd.task import LearningTask
from fedpact.arrays import Ints
from fedpact.contract import LocalTraining
from fedpact.models.learner import Batch


def is_mean_of_gradients(rule: LocalTraining) -> bool:
    """After a second step, or a clip on the whole update, an update is not."""
    return rule.local_steps == 1 and (rule.noise is None or rule.noise.unit == "record")


def claim_meter(task: LearningTask, start: Tensor, rule: LocalTraining) -> ClaimMeter | None:
    """For owners who take one step with this `rule` from the model `start`. None if the publisher has too few rows."""
    if (rows := claim_rows(task.data)) is None:
        return None
    store, learner = task.encoded(rows), task.learner
    clip = rule.noise.mechanism.example_clip if rule.noise else None

    def update(inputs: Ints, labels: Ints) -> NDArray[Any]:
        inputs, labels = np.tile(inputs, 2), np.tile(labels, 2)  # BatchNorm refuses a batch of one
        total, weights = (
            start.new_zeros(1, len(start)),
            start.new_full((len(inputs),), -rule.learning_rate / len(inputs)),
        )
        weights *= 1 if store.class_weights is None else store.class_weights[store.labels[labels]]
        with learner.training(0):
            batch = Batch(store.features[inputs][None], store.labels[labels][None], weights[None])
            learner.add_gradients(total, start[None], batch, clip)
        return total[0].cpu().numpy()

    return ClaimMeter(task.data, rows, update)
