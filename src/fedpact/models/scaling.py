"""Turn a classifier's outputs into calibrated probabilities. Clipping and class weights both bend them."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import optimize, special

from fedpact.arrays import Floats
from fedpact.records import Record

if TYPE_CHECKING:
    from torch import Tensor

_EVIDENCE = 1.5  # the log likelihood that each fitted number must add, or else the rows are too few to tell


class OutputScaling(Record):
    """Calibrated logits are factor·outputs + offsets. With two classes, the offsets are a fitted threshold."""

    factor: float
    offsets: tuple[float, ...]

    def apply(self, outputs: "Tensor") -> "Tensor":
        """`outputs` have the classes on their last axis."""
        return outputs * self.factor + outputs.new_tensor(self.offsets)


def fit_scaling(outputs: "Tensor", labels: "Tensor", known: OutputScaling) -> OutputScaling:
    """The scaling under which `labels` are likeliest, where these rows show it to be better than the `known` one."""
    logits, classes = outputs.double().cpu().numpy(), labels.cpu().numpy()
    prior = np.array([np.log(known.factor), *known.offsets])
    truth = np.eye(logits.shape[1])[classes]

    def loss(values: Floats) -> tuple[float, Floats]:
        scaled = logits * np.exp(values[0])
        chances = special.log_softmax(scaled + values[1:], axis=1)
        errors = np.exp(chances) - truth
        gradient = np.append((errors * scaled).sum(), errors.sum(axis=0))
        return -(chances * truth).sum() + np.square(values - prior).sum() / 2, gradient + values - prior

    best, least = prior, loss(prior)[0]
    for free in (1, len(prior)):  # the factor alone, and then the offsets too
        bounds = [(value - 20, value + 20) if place < free else (value, value) for place, value in enumerate(prior)]
        found = optimize.minimize(loss, prior, jac=True, bounds=bounds, method="L-BFGS-B")
        if (charged := found.fun + _EVIDENCE * min(free, len(prior) - 1)) < least:
            best, least = found.x, charged
    return OutputScaling(factor=float(f"{np.exp(best[0]):.6g}"), offsets=best[1:].round(6).tolist())
