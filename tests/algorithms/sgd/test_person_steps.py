"""Every learner's path, in one step or several, bounds what a person adds."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from fedpact.algorithms.sgd.local_steps import TensorExamples, clipped_updates, local_updates
from fedpact.contract import LocalTraining
from fedpact.federation.randomness import RandomSource
from fedpact.models.vetting import learner_for
from fedpact.privacy import Noise
from fedpact.targets import Classes

CLIP, RATE, SAMPLES, ROWS_EACH = 0.01, 0.5, 60, 3
PERSONS = np.append(np.zeros(50), np.arange(10) // 2 + 1).astype(np.uint64)


class Branching(nn.Linear):
    def forward(self, rows):
        return super().forward(rows.flatten(1) * (1 if rows.isfinite().all().item() else 0))


PATHS = {
    "dense": lambda: nn.Sequential(nn.Flatten(), nn.Linear(36, 4), nn.ReLU(), nn.Linear(4, 2)),
    "convolution": lambda: nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(32, 2)),
    "per example": lambda: nn.Sequential(nn.Flatten(), nn.LayerNorm(36), nn.Linear(36, 2)),
    "one at a time": lambda: Branching(36, 2),
}


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(("steps", "updates"), [(1, clipped_updates), (1, local_updates), (3, local_updates)])
def test_a_person_of_fifty_rows_adds_what_one_of_them_would(path, steps, updates):
    torch.manual_seed(0)
    features, labels = torch.randn(60, 1, 6, 6), torch.arange(60) % 2
    features[:50], labels[:50] = features[0], 0
    learner = learner_for(PATHS[path](), features[-8:], labels[-8:], Classes(("a", "b"), (0.5, 0.5)), private=True)
    noise = Noise("record", 0.0, steps, CLIP, 1e-5, 1.0, RATE, rows_per_person=ROWS_EACH)
    rule, store = LocalTraining(RATE, steps, 1, noise=noise), TensorExamples(features, labels, None, PERSONS)

    def released(store, *owners):
        sources = [RandomSource(0) for _ in owners]
        return updates(learner, learner.initial(), store, owners, sources, rule, samples=[SAMPLES] * len(owners))

    fifty, one, others, nobody = released(store, np.arange(60), np.arange(49, 60), np.arange(50, 60), np.arange(0))
    covered = steps * RATE * CLIP * ROWS_EACH / SAMPLES
    assert float((fifty - one).norm()) < 1e-3 * covered
    assert float((fifty - others).norm()) == pytest.approx(covered, rel=0.01)
    assert not nobody.any()
    by_row = released(replace(store, persons=None), np.arange(60), np.arange(50, 60))
    assert float((by_row[0] - by_row[1]).norm()) > 15 * covered
