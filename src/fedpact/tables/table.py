"""The rows under a header, and their columns as text or numbers."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats, Ints
from fedpact.errors import InputError
from fedpact.tables.cells import MISSING, Cell, as_text, column_key, customary_mark
from fedpact.tables.faults import Faults
from fedpact.tables.layouts import DateOrder
from fedpact.tables.stored import CellReadings, StoredColumn

_SUMMARY = re.compile(
    r"(grand |sub-?)?(totals?|totale|totaal|total général|total general|sum|suma|summe|razem|合計|合计|总计|итого"
    r"|gesamt(summe|ergebnis)?|insgesamt"
    r"|average|avg|mean|median|mittelwert|durchschnitt|moyenne)"
    r"\.?\s*($|[:(\[=\d]|(of|all|for|over|across)\b)|^(all|overall) (owners|sites)$"
)
_SUM_WORD = re.compile(r"\b((sub)?totals?|sum|summ[ae]|overall)\b|ergebnis\b|^all$")
_MOST_ADDED = 1000  # rows
_TOTAL_MEND = "Remove that row. If it is an owner, give it another name."

UnitFault = Callable[[str], str | None]
"""What is wrong with a unit or a currency's sign in a column, as the end of a sentence. None if it belongs there."""


def no_unit(unit: str) -> str:
    """The `UnitFault` of a column of bare numbers."""
    return "is not a finite number. Write one such as 0.25."


@dataclass(frozen=True, eq=False)
class Table:
    """The rows under a header. Each keeps its row number in the file, for messages."""

    path: Path
    headers: list[str]
    stored: Sequence[StoredColumn]
    row_numbers: Ints
    delimiter: str
    decimal: str | None = None
    """The decimal mark, if it is stated."""
    date_order: DateOrder | None = None
    """What comes first in a date that could be two, if that is stated."""
    open_rows: "Table | None" = None
    """The rows of its file that may show the decimal mark. By default all of the table's, so none may be private."""
    by_custom: bool = False
    """Whether a number that could be two, and that nothing settles, is read as is usual. Otherwise it is a bad cell."""
    usual_decimal: str | None = None
    """The mark that is usual. By default the separator tells it."""
    encoding: str | None = None
    """That in which a text file was read."""
    notes: tuple[str, ...] = ()
    """What had to be assumed or passed over to read it."""
    written_headers: tuple[str, ...] = ()
    """With the units in brackets that `headers` may have lost."""
    shown_signs: Mapping[int, Mapping[str, int]] = field(default_factory=dict)
    """By a column's place: each unit that a workbook shows beside its numbers, with the first row that has it."""
    section: str = ""
    """Where a scenario can state how it is read, for messages."""
    header_row: int = 1
    picked: Ints | None = None
    """The rows of `stored` that it has, if not all."""

    def __len__(self) -> int:
        return len(self.row_numbers)

    @cached_property
    def keys(self) -> list[str]:
        """The headers in the form in which they are compared, which is that of `column_key`."""
        return [column_key(header) for header in self.headers]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {key: place for place, key in reversed(list(enumerate(self.keys)))}

    def has(self, column: str) -> bool:
        """Case, spaces and hyphens in a column's name do not matter."""
        return column_key(column) in self._places

    def where(self, row: int, column: str) -> str:
        """The file, row number and column of a cell, for an error message."""
        return f"{self.path}, row {self.row_numbers[row]}, column {column}"

    def column(self, column: str | int) -> StoredColumn:
        """By its name or its place."""
        whole = self.stored[column if isinstance(column, int) else self._places[column_key(column)]]
        return whole if self.picked is None else whole.take(self.picked)

    def cells(self, column: str | int) -> list[Cell]:
        """One column, top to bottom."""
        return self.column(column).cells()

    def texts(self, column: str | int) -> list[str]:
        """One column, with its numbers turned into text."""
        stored = self.column(column)
        return cast(list[str], stored.cells()) if stored.values is None else list(map(as_text, stored.cells()))

    def refuse_totals(self, column: str) -> None:
        """Raise `InputError` if the column has a word such as `Total`, whose row would be taken for data."""
        texts = self.texts(column)
        for text in dict.fromkeys(texts):
            if _SUMMARY.match(text.casefold()):
                where = self.where(texts.index(text), column)
                raise InputError(f"{where}: {text!r} looks like a total or an average. {_TOTAL_MEND}")

    def refuse_sums(self, column: str, amounts: Mapping[str, Floats]) -> None:
        """The same for a name such as `North Total`, which an owner could have, if its row adds up those above it."""
        for row, text in enumerate(self.texts(column)):
            if row > 1 and _SUM_WORD.search(text.casefold()):
                sums = (np.nancumsum(values[row - 1 :: -1][:_MOST_ADDED])[1:] for values in amounts.values())
                pairs = [(values[row], above) for values, above in zip(amounts.values(), sums, strict=True)]
                matches = [np.isclose(above, value, rtol=1e-9, atol=0) for value, above in pairs if value > 0]
                if matches and np.all(matches, axis=0).any():
                    raise InputError(f"{self.where(row, column)}: {text!r} adds up the rows above it. {_TOTAL_MEND}")

    def unit_in_header(self, column: str) -> str:
        """What stands in brackets at the end of the header, as it is written."""
        written = (self.written_headers or self.headers)[self._places[column_key(column)]]
        return "".join(re.findall(r"[(\[](.*)[)\]]$", written))

    def take(self, rows: Iterable[int] | Ints) -> "Table":
        """A table of the rows at these indices, which keep their numbers in the file."""
        places = np.asarray(rows, dtype=np.int64)
        return replace(
            self, row_numbers=self.row_numbers[places], picked=places if self.picked is None else self.picked[places]
        )

    def numbers(self, columns: Iterable[str], blanks: Iterable[str] = MISSING) -> dict[str, list[float]]:
        """Columns of bare numbers, with NaN for `blanks`. The first bad cell raises."""
        names = list(columns)
        return {name: self.column_numbers(name, names, blanks).tolist() for name in names}

    def column_numbers(
        self,
        column: str,
        beside: Sequence[str],
        blanks: Iterable[str] = MISSING,
        unit_fault: UnitFault = no_unit,
        faults: Faults | None = None,
    ) -> Floats:
        """One column as numbers. A bad cell goes to `faults`, and by default raises.

        `1,234` and `1.234` each have two readings. A stated `decimal` settles them, or else the `open_rows` of their
        column, or else those of the columns `beside` it. Failing all three, they are bad cells unless `by_custom`.
        """
        found, faults = self.column(column).readings(frozenset(blanks)), faults or Faults()
        numbers = np.where(np.isnan(found.point), found.comma, found.point)
        bad = dict.fromkeys(np.flatnonzero(np.isnan(numbers) & ~found.missing).tolist(), no_unit(""))
        for unit, rows in found.units.items():
            bad |= dict.fromkeys(rows.tolist(), fault) if (fault := unit_fault(unit)) else {}
        if len(two_ways := found.two_ways):
            marks = self._marks_of(two_ways, column, beside, found, faults)
            numbers[two_ways] = np.where(marks == ",", found.comma[two_ways], found.point[two_ways])
            bad |= {row: self._could_be_two(found, row) for row in two_ways[marks == ""].tolist()}
        rows_to_name = sorted(bad)[: 1 if faults.refuses else None]
        for row, text in zip(rows_to_name, self.take(rows_to_name).texts(column) if bad else (), strict=True):
            faults.add(row, f"{self.where(row, column)}: {text[:80]!r} {bad[row]}")
        return numbers

    def _marks_of(
        self, rows: Ints, column: str, beside: Sequence[str], found: CellReadings, faults: Faults
    ) -> NDArray[np.str_]:
        """The decimal mark of each of these cells, which have two readings. "" where nothing settles it."""
        if self.decimal:
            return np.full(len(rows), self.decimal)
        whole = found.marks or self.decimal_marks(beside)
        shown = whole
        if self.open_rows is not None:
            shown = self.open_rows.decimal_marks([column]) or self.open_rows.decimal_marks(beside)
        if shown or not self.by_custom:
            marks = np.full(len(rows), min(shown) if len(shown) == 1 else "")
        elif self.usual_decimal:
            marks = np.full(len(rows), self.usual_decimal)
        else:
            marks = np.array([customary_mark(text, self.delimiter) or "" for text in self.take(rows).texts(column)])
        # All rows are looked at for a word to whoever holds them, and never for a number.
        contradicted = len(whole) == 1
        doubtful = (marks != min(whole)) if contradicted else np.full(len(rows), not (shown or self.usual_decimal))
        for place in np.flatnonzero(doubtful & (marks != ""))[:1].tolist():
            row = int(rows[place])
            read = (found.comma if marks[place] == "," else found.point)[row]
            others = f", though other numbers there have the decimal mark {min(whole)!r}" if contradicted else ""
            (faults.misreads if contradicted else faults.guesses)[column] = (
                f"{self.where(row, column)} could mean two numbers, and is read as {read:g}{others}. Write numbers "
                f"without thousands separators, and with other than three decimals.{self._stating_the_mark}"
            )
            is_settled = bool(shown or self.usual_decimal)
            if (doubtful & (marks != "")).sum() == 1 or (is_settled and self._rows_with_a_mark(column, beside) == 1):
                faults.lone.add(column)
        return marks

    def _rows_with_a_mark(self, column: str, beside: Sequence[str]) -> int:
        """How many rows show a decimal mark: in the column, or if none does there, in those beside it."""
        telling = self.column(column).readings().telling
        if not telling.any():
            telling = np.any([self.column(other).readings().telling for other in beside], axis=0)
        return int(telling.sum())

    def _could_be_two(self, found: CellReadings, row: int) -> str:
        low, high = sorted((found.point[row], found.comma[row]), key=abs)
        return f"could mean {low:g} or {high:g}. Write {low:.4f} or {high:.0f}.{self._stating_the_mark}"

    @property
    def _stating_the_mark(self) -> str:
        return f' Or state the mark, as {self.section}.decimal = "." or ",".' if self.section else ""

    def undecoded(self, columns: Iterable[str]) -> Iterator[tuple[int, str]]:
        """Each cell of these columns with bytes that are no text in the file's encoding: its row, and its fault."""
        for column in columns:
            for row in self.column(column).undecoded().tolist():
                yield row, f"{self.where(row, column)} is not text in {self.encoding}. Save the file as UTF-8."

    def follows_custom(self, columns: Sequence[str]) -> bool:
        """Whether the columns have the decimal mark that is usual with the separator, and custom settles each cell."""
        if self.decimal_marks(columns) - {"," if self.delimiter == ";" else "."}:
            return False
        for column in () if self.delimiter == "," else columns:  # between commas it settles all
            two_ways = self.take(self.column(column).readings().two_ways)
            if not all(customary_mark(text, self.delimiter) for text in two_ways.texts(column)):
                return False
        return True

    def decimal_marks(self, columns: Iterable[str]) -> set[str]:
        """The marks that the columns' unambiguous numbers have."""
        key = tuple(columns)
        if key not in self._known_marks:
            self._known_marks[key] = set().union(*(self.column(column).readings().marks for column in key))
        return set(self._known_marks[key])

    @cached_property
    def _known_marks(self) -> dict[tuple[str, ...], set[str]]:
        return {}
