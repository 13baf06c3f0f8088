"""Whatever the user's model or loss does, one record moves the clipped sum by no more than the clip."""

import inspect
import sys

import pytest
import torch
from networks import classes
from torch import nn
from torch.nn import functional

from fedpact.models.learner import Batch
from fedpact.models.vetting import learner_for


class ChangesItsInput(nn.Linear):
    def forward(self, rows):
        rows -= 0.5
        return super().forward(rows.clamp(-8, 8) if rows.abs().max() > 8 else rows)


class FailsAfterAChange(nn.Linear):
    def forward(self, rows):
        rows -= 0.5
        assert rows.abs().max() < 8
        return super().forward(rows)


class RemembersItsLargest:
    largest = 5.0  # above the outputs that a loss is tried on, so that it is not refused

    def __call__(self, outputs, labels):
        losses = functional.cross_entropy(outputs, labels, reduction="none")
        self.largest = max(self.largest, outputs.abs().max().item())
        return losses / self.largest


@pytest.mark.parametrize(
    ("model", "loss"), [(ChangesItsInput, None), (FailsAfterAChange, None), (nn.Linear, RemembersItsLargest)]
)
def test_one_record_moves_the_sum_by_at_most_the_clip(model, loss):
    rows = torch.randn(61, 4, generator=torch.Generator().manual_seed(0))
    rows[0], labels, clip = 100, (rows[:, 0] > 0).long(), 0.1

    def clipped_sum(first):
        torch.manual_seed(1)
        learner = learner_for(model(4, 2), rows[1:9], labels[1:9], classes(2), private=True, loss=loss and loss())
        at = learner.initial()[None]
        into, batch = torch.zeros_like(at), Batch(rows[None, first:], labels[None, first:], torch.ones(1, 61 - first))
        with learner.training(0):
            learner.add_gradients(into, at, batch, clip)
        return into

    before = rows.clone()
    assert clipped_sum(1).norm() > clip
    assert (clipped_sum(0) - clipped_sum(1)).norm() <= clip * 1.001
    assert torch.equal(rows, before)


class ReadsEachValue(nn.Linear):
    def forward(self, rows):
        return super().forward(rows) * torch.tensor([[1 + (row[0].item() > 0)] for row in rows])


@pytest.mark.slow
def test_more_unlike_examples_than_the_stack_is_deep_all_count():
    count, clip = 200, 0.1
    rows = torch.randn(count, 4, generator=torch.Generator().manual_seed(0))
    labels, model = (rows[:, 0] > 0).long(), ReadsEachValue(4, 2)
    expected = 0
    for row, label in zip(rows, labels, strict=True):
        pieces = torch.autograd.grad(functional.cross_entropy(model(row[None])[0], label), list(model.parameters()))
        gradient = torch.cat([piece.flatten() for piece in pieces])
        expected += gradient * min(1, clip / gradient.norm())

    learner = learner_for(model, rows[:8], labels[:8], classes(2), private=True)
    at, limit = learner.initial()[None], sys.getrecursionlimit()
    into = torch.zeros_like(at)
    sys.setrecursionlimit(len(inspect.stack(0)) + count // 2)
    try:
        with learner.training(0):
            learner.add_gradients(into, at, Batch(rows[None], labels[None], torch.ones(1, count)), clip)
    finally:
        sys.setrecursionlimit(limit)
    assert learner.vectorised
    assert torch.allclose(into[0], expected, atol=1e-4)
