"""The loss that each kind of target trains on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch.nn import functional

from fedpact.targets import LossName, Target

Loss = Callable[[Tensor, Tensor], Tensor]
"""From a batch's outputs and labels to each example's loss."""
_LARGEST_LOG = 20.0
_MOST_EXPECTED = 3.0  # the logarithm of a row's expected events. Beyond it the loss is straight, so no step explodes.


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


def _hazard(outputs: Tensor, labels: Tensor) -> Tensor:
    logs = outputs[:, 0] + labels.abs().log().clamp(min=-_LARGEST_LOG)
    within = logs.clamp(max=_MOST_EXPECTED)
    return within.exp() * (1 + logs - within) - (labels > 0) * (1 + logs)


def _hazard_gradient(outputs: Tensor, labels: Tensor) -> Tensor:
    logs = outputs + labels.abs().log().clamp(min=-_LARGEST_LOG)[..., None]
    return logs.clamp(max=_MOST_EXPECTED).exp() - (labels > 0)[..., None].to(outputs)


LOSSES: dict[LossName, BuiltinLoss] = {
    "softmax": BuiltinLoss(_softmax, _softmax_gradient),
    "sigmoid": BuiltinLoss(_sigmoid, _sigmoid_gradient),
    "squared": BuiltinLoss(_squared, _squared_gradient),
    "hazard": BuiltinLoss(_hazard, _hazard_gradient),
}


@dataclass(frozen=True)
class Tweedie:
    """For an amount whose variance goes with this `power` of its mean. The power 1 is Poisson's, and 2 the gamma's.

    A model's output is the logarithm of its mean, as a multiple of the public mean. That is `unit` encoded labels.
    """

    power: float
    unit: float

    @classmethod
    def of(cls, power: float, target: Target) -> "Tweedie":
        """For labels as the `target` encodes them."""
        return cls(power, -float(target.encode(np.zeros(1))[0]))

    def multiples(self, labels: Tensor) -> Tensor:
        """Encoded `labels` over the public mean. A negative one counts as zero."""
        return (1 + labels / self.unit).clamp(min=0)

    def each(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Half of each example's deviance, but for a term that depends on its label alone."""

        def integral(rate: float) -> Tensor:
            return (rate * outputs[:, 0]).expm1() / rate if rate else outputs[:, 0]

        return integral(2 - self.power) - self.multiples(labels) * integral(1 - self.power)

    def gradient(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """With respect to the outputs."""
        return ((1 - self.power) * outputs).exp() * (outputs.exp() - self.multiples(labels)[..., None])

    def linked(self, outputs: Tensor) -> Tensor:
        """The means, as encoded labels."""
        return outputs.clamp(max=_LARGEST_LOG).expm1() * self.unit
