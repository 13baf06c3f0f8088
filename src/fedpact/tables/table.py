"""The rows under a header, and their columns as text or numbers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from fedpact.errors import InputError
from fedpact.tables.cells import MISSING, Cell, Row, as_text, column_key, lone_number, readings_of

_TOTALS = frozenset({"total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "totale"})


@dataclass(frozen=True)
class Table:
    """The rows under a header. Each keeps its row number in the file, for messages."""

    path: Path
    headers: list[str]
    rows: list[Row]
    delimiter: str
    decimal: str | None = None
    """The decimal mark, if it is stated."""
    cells_apart: bool = False
    """Whether the rows are private, so that no cell may settle how another is read."""

    @cached_property
    def keys(self) -> list[str]:
        """The headers in the form in which they are compared, which is that of `column_key`."""
        return [column_key(header) for header in self.headers]

    def where(self, row: int, column: str) -> str:
        """The file, row number and column of the cell in `rows[row]`, for an error message."""
        return f"{self.path}, row {self.rows[row][0]}, column {column}"

    def cells(self, column: str) -> list[Cell]:
        """One column, top to bottom. Case, spaces and hyphens in its name do not matter."""
        index = self.keys.index(column_key(column))
        return [cells[index] for _, cells in self.rows]

    def texts(self, column: str) -> list[str]:
        """One column, with its numbers turned into text."""
        return [as_text(cell) for cell in self.cells(column)]

    def refuse_totals(self, column: str) -> None:
        """Raise `InputError` if the column has a word such as `Total`, whose row would be taken for data."""
        for row, text in enumerate(self.texts(column)):
            if text.casefold().rstrip(":") in _TOTALS:
                raise InputError(f"{self.where(row, column)}: {text!r} looks like a total. Remove that row.")

    def take(self, rows: Iterable[int]) -> "Table":
        """A table of the rows at these indices, which keep their numbers in the file."""
        return replace(self, rows=[self.rows[row] for row in rows])

    def numbers(self, columns: Iterable[str], blanks: Iterable[str] = MISSING) -> dict[str, list[float]]:
        """The columns as numbers, with NaN for `blanks`.

        `1,234` has two readings. The other numbers of its column settle it, or else those of the other
        columns. Failing both, only a point in a file without semicolons is taken as a decimal mark. With a stated
        `decimal` or `cells_apart`, each cell is a `lone_number`.
        """
        empty = frozenset(blanks)
        readings = {
            column: [None if str(cell).casefold() in empty else readings_of(cell) for cell in self.cells(column)]
            for column in columns
        }
        marks = {column: {next(iter(r)) for r in cells if r and len(r) == 1} for column, cells in readings.items()}
        overall = set().union(*marks.values())
        return {
            column: [self._number(row, column, r, marks[column] or overall) for row, r in enumerate(cells)]
            for column, cells in readings.items()
        }

    def _number(self, row: int, column: str, readings: dict[str, float] | None, marks: set[str]) -> float:
        if readings is None:
            return math.nan
        values = set(readings.values())
        if len(values) == 1:
            return values.pop()
        cell = self.rows[row][1][self.keys.index(column_key(column))]
        if self.decimal or self.cells_apart:
            if (number := lone_number(cell, self.decimal, self.delimiter)) is not None:
                return number
        elif values and len(marks) == 1:
            return readings[next(iter(marks))]
        if not values:
            raise InputError(f"{self.where(row, column)}: {cell!r} is not a finite number. Write one such as 0.25.")
        if not marks and "." in str(cell) and self.delimiter != ";":
            return readings["."]
        low, high = sorted(values)
        raise InputError(
            f"{self.where(row, column)}: {cell!r} could mean {low:g} or {high:g}. Write {low:.4f} or {high:.0f}."
            + ' Or state the mark, as decimal = "." or ",".' * self.cells_apart
        )

    def decimal_marks(self, columns: Iterable[str]) -> set[str]:
        """The marks that the columns' unambiguous numbers have."""
        readings = (readings_of(cell) for column in columns for cell in self.cells(column))
        return {next(iter(reading)) for reading in readings if len(reading) == 1}
