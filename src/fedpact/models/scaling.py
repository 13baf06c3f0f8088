"""Calibrate a network's outputs. Clipping bends probabilities and skewed numbers, and class weights bend the first."""

from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from pydantic import Field, model_validator
from scipy import optimize, special

from fedpact.arrays import Floats
from fedpact.records import Record, omitted_if

if TYPE_CHECKING:
    from torch import Tensor

_EVIDENCE = 1.5  # the log likelihood that each fitted number must add, or else the rows are too few to tell
KNOTS: Floats = np.array([-1e4, *(0.35 * np.sinh(0.45 * np.arange(-8, 13))).round(2), 1e4])
"""Of a curve that is fitted, in deviations of the label. Owners use the same ones, so they must not change."""


class Curve(Record):
    """Straight lines through the `values` at the `knots`, and level beyond those."""

    knots: Annotated[tuple[float, ...], Field(min_length=2, max_length=100)]
    values: tuple[float, ...]

    @model_validator(mode="after")
    def _is_a_function(self) -> Self:
        if len(self.values) != len(self.knots) or (np.diff(self.knots) <= 0).any():
            raise ValueError("needs rising knots, and a value for each")
        return self


class OutputScaling(Record):
    """Calibrated logits are factor·outputs + offsets. With two classes, the offsets are a fitted threshold.

    A number goes through a `curve`.
    """

    factor: float
    offsets: tuple[float, ...]
    curve: Curve | None = omitted_if(None)

    @classmethod
    def along(cls, values: Floats) -> Self:
        """For a number, with these `values` at the `KNOTS`."""
        return cls(factor=1, offsets=(0,), curve=Curve(knots=KNOTS.tolist(), values=values.tolist()))

    @classmethod
    def within(cls, lowest: float, highest: float) -> Self:
        """For a number that is only kept within these limits."""
        ends = KNOTS[[0, -1]].clip(lowest, highest).tolist()
        return cls(factor=1, offsets=(0,), curve=Curve(knots=ends, values=ends))

    def apply(self, outputs: "Tensor") -> "Tensor":
        """`outputs` have the classes on their last axis."""
        outputs = outputs * self.factor + outputs.new_tensor(self.offsets)
        if self.curve is None:
            return outputs
        return outputs.new_tensor(np.interp(outputs.cpu().numpy(), self.curve.knots, self.curve.values))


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
