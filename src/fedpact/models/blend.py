"""How a saved model joins the outputs of the joint network and of the publisher's own model."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fedpact.records import Record

OWN_PREFIX = "own/"
"""Of the own model's arrays, in a file that holds both."""


class Blend(Record):
    """The outputs are (1 − share)·own_factor·own + share·factor·joint + shifts, and none is below `lowest`."""

    share: Annotated[float, Field(gt=0, le=1)]
    factor: Annotated[float, Field(gt=0)]
    own_factor: Annotated[float, Field(gt=0)] = 1.0
    shifts: tuple[float, ...]
    lowest: float | None = None

    def apply(self, own: NDArray[Any] | float, joint: NDArray[Any]) -> NDArray[Any]:
        """Both are (rows, width)."""
        outputs = (1 - self.share) * self.own_factor * own + self.share * self.factor * joint + np.array(self.shifts)
        return np.asarray(outputs if self.lowest is None else np.maximum(outputs, self.lowest))
