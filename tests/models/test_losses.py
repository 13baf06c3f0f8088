import pytest
import torch
from torch.nn import functional

from fedpact.models.losses import LOSSES
from fedpact.targets import TARGETS

# A loss's labels, the width of its outputs, and the same loss as PyTorch has it.
CASES = {
    "softmax": (torch.tensor([0, 2, 1, 2]), 3, lambda o, y: -o.log_softmax(1)[range(4), y]),
    "sigmoid": (
        torch.tensor([[0.0, 1], [1, 1], [0, 0], [1, 0]]),
        2,
        lambda o, y: functional.binary_cross_entropy_with_logits(o, y, reduction="none").sum(1),
    ),
    "squared": (torch.tensor([0.5, -1, 2, 0]), 1, lambda o, y: functional.mse_loss(o[:, 0], y, reduction="none") / 2),
    "hazard": (
        torch.tensor([0.5, -1, 2, -0.1]),
        1,
        lambda o, y: (
            functional.poisson_nll_loss(o[:, 0] + y.abs().log(), (y > 0).float(), reduction="none") - (y > 0) * 1
        ),
    ),
}


@pytest.mark.parametrize("task", TARGETS)
def test_each_target_has_pytorchs_loss_and_its_gradient(task):
    loss, (labels, width, theirs) = LOSSES[TARGETS[task].loss], CASES[TARGETS[task].loss]
    outputs = torch.randn(4, width, generator=torch.Generator().manual_seed(0), requires_grad=True)
    expected = theirs(outputs, labels)
    torch.testing.assert_close(loss.each(outputs, labels), expected)
    torch.testing.assert_close(loss.gradient(outputs.detach(), labels), torch.autograd.grad(expected.sum(), outputs)[0])
