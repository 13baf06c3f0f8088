import pytest
import torch
from torch import nn

from fedpact import InputError
from fedpact.models.vetting import learner_for
from fedpact.targets import Classes


class WithSecondHead(nn.Linear):
    def forward(self, features):
        logits = super().forward(features)
        return (logits, 2 * logits) if self.training else logits


@pytest.mark.parametrize("private", [True, False])
def test_a_tuple_in_training_mode_is_named(private):
    features, labels = torch.arange(24.0).reshape(8, 3), torch.arange(8) % 2
    with pytest.raises(InputError, match="gives a tuple in training mode"):
        learner_for(WithSecondHead(3, 2), features, labels, Classes(("a", "b"), (0.5, 0.5)), private=private)
