"""The loss that each kind of target trains on."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from fedpact.targets import LossName

Loss = Callable[[Tensor, Tensor], Tensor]
"""From a batch's outputs and labels to each example's loss."""


class BuiltinLoss(NamedTuple):
    """`each` example's loss, and its `gradient` with respect to the outputs. That also takes leading axes."""

    each: Loss
    gradient: Callable[[Tensor, Tensor], Tensor]


def _softmax(outputs: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(outputs, labels, reduction="none")


def _softmax_gradient(outputs: Tensor, labels: Tensor) -> Tensor:
    gradient = outputs.sub(outputs.amax(dim=-1, keepdim=True)).exp_()  # softmax is slow on rows this short
    gradient /= gradient.sum(dim=-1, keepdim=True)
    return gradient.scatter_add_(-1, labels[..., None], gradient.new_full((*labels.shape, 1), -1.0))


def _sigmoid(outputs: Tensor, labels: Tensor) -> Tensor:
    return (functional.softplus(outputs) - outputs * labels).sum(dim=-1)


def _sigmoid_gradient(outputs: Tensor, labels: Tensor) -> Tensor:
    return outputs.sigmoid() - labels


def _squared(outputs: Tensor, labels: Tensor) -> Tensor:
    return (outputs[:, 0] - labels).square() / 2


def _squared_gradient(outputs: Tensor, labels: Tensor) -> Tensor:
    return outputs - labels[..., None]


LOSSES: dict[LossName, BuiltinLoss] = {
    "softmax": BuiltinLoss(_softmax, _softmax_gradient),
    "sigmoid": BuiltinLoss(_sigmoid, _sigmoid_gradient),
    "squared": BuiltinLoss(_squared, _squared_gradient),
}
