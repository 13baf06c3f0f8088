"""How one column of a table is read. The publisher's rows settle that, never an owner's."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Bools, Floats
from fedpact.data.dates import days_of
from fedpact.records import Record, omitted_if
from fedpact.tables import Faults, Table, as_text, is_missing, unit_fault

MOST_CATEGORIES = 100


class Column(Record):
    """A table's column. It has an input for each of its `categories`, and all are zero for any other text."""

    name: str
    categories: tuple[str, ...] | None = None
    marks_missing: bool = False
    """Whether a second input tells that the number is missing."""
    text: int = omitted_if(0)
    """For free text: how many features the extractor gives."""
    date: str | None = omitted_if(None)
    """For dates: the form that they are written in."""
    unit: str | None = omitted_if(None)
    """What may stand beside a number. None takes any currency's sign."""
    above_one: bool = omitted_if(False)
    """Whether its numbers are no fractions, so that 45% could stand for 45 as well as for 0.45."""

    @property
    def width(self) -> int:
        """How many inputs it gives."""
        return self.text or (1 + self.marks_missing if self.categories is None else len(self.categories))

    @property
    def is_numeric(self) -> bool:
        """Whether its cells are written as numbers."""
        return self.categories is None and not self.text and not self.date

    def amounts(self, table: Table, beside: Sequence[str], faults: Faults) -> Floats:
        """Its numbers or its days in `table`, with NaN for a missing one. `beside` are all columns of numbers."""
        if self.date:
            return self._days(table, self.date, faults)
        numbers = table.column_numbers(self.name, beside, unit_fault=partial(unit_fault, self.unit), faults=faults)
        if self.unit == "%":  # beside 45%, a spreadsheet's 0.45 is the same amount, but 45 is a hundred times as much
            large = np.flatnonzero(np.abs(numbers) > 1)
            for row, cell in zip(large.tolist(), table.take(large).cells(self.name), strict=True):
                if not (text := as_text(cell)).endswith("%"):
                    self._bad(table, row, f"{text!r} stands among percentages. Write it with its % sign.", faults)
        elif self.above_one:
            words = "this is a percentage, in a column of plain numbers. Write it as the others are, with no % sign."
            for row in table.column(self.name).percentages().tolist():
                self._bad(table, row, words, faults)
        return numbers

    def _days(self, table: Table, form: str, faults: Faults) -> Floats:
        texts = table.texts(self.name)
        days = {text: np.nan if is_missing(text) else days_of(text, form) for text in set(texts)}
        for row, text in enumerate(texts) if None in days.values() else ():
            if days[text] is None:
                self._bad(table, row, f"{text[:80]!r} is not a date. Write one such as 2030-01-31.", faults)
        return np.array([days[text] for text in texts], dtype=float)

    def _bad(self, table: Table, row: int, words: str, faults: Faults) -> None:
        faults.add(row, f"{table.where(row, self.name)}: {words}")


def unknown_categories(features: NDArray[Any], columns: Sequence[Column]) -> Iterator[tuple[Column, Bools]]:
    """For each column of categories, the rows of `features` that have none of them."""
    for column, end in zip(columns, accumulate(column.width for column in columns), strict=True):
        if column.categories:
            yield column, np.asarray(features[:, end - column.width : end].max(axis=1, initial=0) == 0)
