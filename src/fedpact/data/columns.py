"""How one column of a table is read. The publisher's rows settle that, never an owner's."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Bools, Floats, Ints
from fedpact.data.spellings import date_days, duration_days, with_numbers
from fedpact.records import Record, omitted_if
from fedpact.tables import Faults, Table, as_text, category_places, unit_fault
from fedpact.tables.gaps import Gaps, written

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
    duration: Literal["h:mm", "h:mm:ss"] | None = omitted_if(None)
    """For durations, which become days: whether a cell such as 1:30 is known to be hours and minutes."""
    truths: bool = omitted_if(False)
    """Whether its numbers are all 0 or 1, so that a word such as `yes` stands for one."""
    gaps: Gaps | None = omitted_if(None)
    """What stands for no value, besides a blank."""

    @property
    def width(self) -> int:
        """How many inputs it gives."""
        return self.text or (1 + self.marks_missing if self.categories is None else len(self.categories))

    @property
    def is_numeric(self) -> bool:
        """Whether its cells are written as numbers."""
        return self.categories is None and not self.text and not self.date and not self.duration

    def with_gaps(self, gaps: Gaps, public: Floats) -> "Column":
        """With these codes, and with a mark for gaps if its `public` amounts have any."""
        has_gaps = self.marks_missing or bool(gaps.among(public, dates=bool(self.date)).any())
        return self.model_copy(update={"gaps": gaps, "marks_missing": has_gaps})

    def places(self, table: Table, *, gaps: bool = True) -> Ints:
        """Each row's place among its categories, or −1. With `gaps`, a blank is a category such as `None` too."""
        return category_places(self._blanked(table).texts(self.name), self.categories or (), gaps=gaps)

    def amounts(self, table: Table, beside: Sequence[str], faults: Faults) -> Floats:
        """Its numbers or its days in `table`, with NaN for a missing one. `beside` are all columns of numbers."""
        amounts, dates = self._as_written(self._blanked(table), beside, faults), bool(self.date)
        if self.gaps and (coded := self.gaps.among(amounts, dates=dates)).any():
            faults.codes[self.name] = (
                f"{self.name}: {coded.sum():,} of {len(table):,} rows have "
                f"{written(np.unique(amounts[coded]).tolist(), dates=dates)}, which is read as a gap."
            )
            return np.where(coded, np.nan, amounts)
        return amounts

    def _blanked(self, table: Table) -> Table:
        return self.gaps.blanked(table, self.name) if self.gaps else table

    def _as_written(self, table: Table, beside: Sequence[str], faults: Faults) -> Floats:
        if self.date:
            return date_days(table, self.name, self.date, faults)
        if self.duration:
            return duration_days(table, self.name, self.duration, faults)
        table = with_numbers(table, self.name, self.unit, faults, truths=self.truths)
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

    def _bad(self, table: Table, row: int, words: str, faults: Faults) -> None:
        faults.add(row, f"{table.where(row, self.name)}: {words}")


def unknown_categories(features: NDArray[Any], columns: Sequence[Column]) -> Iterator[tuple[Column, Bools]]:
    """For each column of categories, the rows of `features` that have none of them."""
    for column, end in zip(columns, accumulate(column.width for column in columns), strict=True):
        if column.categories:
            yield column, np.asarray(features[:, end - column.width : end].max(axis=1, initial=0) == 0)
