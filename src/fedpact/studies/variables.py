"""A table's columns as a study sees them: one number for each row, which is a value or a category's place."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats
from fedpact.data.encoder import Encoder
from fedpact.errors import SettingError, suggest
from fedpact.tables import column_key

MOST_LEVELS = 100
Values = Mapping[str, Floats]
"""By a variable's name: its value in each row, with NaN for a gap."""


@dataclass(frozen=True)
class Variable:
    """A column with `categories`, or with numbers that mostly lie from `low` to `high`. All of this is public."""

    name: str
    place: int
    """Of its first feature."""
    categories: tuple[str, ...] | None = None
    low: float = 0.0
    high: float = 1.0
    is_date: bool = False
    """Whether its numbers are days."""

    def values(self, features: NDArray[Any]) -> Floats:
        """A text that is none of the categories is a gap."""
        if self.categories is None:
            numbers = features[:, self.place].astype(np.float64)
            return np.where(np.isfinite(numbers), numbers, np.nan)
        marks = features[:, self.place : self.place + len(self.categories)] == 1
        return np.where(marks.any(axis=1), marks.argmax(axis=1), np.nan)

    @property
    def whole_values(self) -> range | None:
        """The whole numbers of its range, if that has whole ends and few enough to serve as categories."""
        is_whole = self.categories is None and self.low.is_integer() and self.high.is_integer()
        return range(int(self.low), int(self.high) + 1) if is_whole and self.high - self.low < MOST_LEVELS else None


class Variables:
    """Those of a study's encoder, whose `centre` and `scale` take each number's range to −1 to 1."""

    def __init__(self, encoder: Encoder) -> None:
        columns, self._by_key = encoder.columns or (), dict[str, Variable]()
        centre, scale = (np.broadcast_to(part, encoder.shape) for part in (encoder.centre or 0.0, encoder.scale))
        for column, place in zip(columns, accumulate((c.width for c in columns), initial=0), strict=False):
            low, high = (float(f"{centre[place] + side * scale[place]:.12g}") for side in (-1, 1))
            if not column.text:
                variable = Variable(column.name, place, column.categories, low, high, bool(column.date))
                self._by_key[column_key(column.name)] = variable

    def __getitem__(self, name: str) -> Variable:
        if (found := self._by_key.get(column_key(name))) is None:
            raise SettingError(f"the study names {name!r:.60}, which is no column. {suggest(name, self._by_key)}")
        return found
