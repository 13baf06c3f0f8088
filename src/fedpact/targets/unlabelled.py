"""No label at all. A study reads its outcome as it reads every other column, so that a gap there is counted."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fedpact.targets.base import Array, LabelCells
from fedpact.targets.number import Number


@dataclass(frozen=True)
class Unlabelled(Number):
    """Every row's label is 0."""

    wording = "none"

    def read(self, labels: LabelCells) -> Array:
        return np.zeros(len(labels.cells))

    def stored(self) -> dict[str, Any]:
        return {"has_label": False}

    def amounts(self, labels: Array) -> None:
        return None

    @property
    def stated_range(self) -> None:
        return None
