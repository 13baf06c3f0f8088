"""Read new rows a part at a time, and yet as `read_new_rows` reads and judges them all at once.

The file is gone through twice. The first pass keeps a sample, and the few rows that show how the others are written.
"""

import pickle
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedpact import events
from fedpact.arrays import Floats
from fedpact.data import new_rows
from fedpact.data.comparison import differences
from fedpact.data.dates import written_date
from fedpact.data.dictionary import DictionaryEntry, entries_from_scaling
from fedpact.data.encoder import Encoder
from fedpact.tables import Table, column_key
from fedpact.tables.parts import TablePart, joined, table_parts
from fedpact.tables.stored import CellReadings, StoredColumn
from fedpact.tables.stray_rows import LAST_ROWS, stray_rows
from fedpact.tables.text import WESTERN

_ROWS_ABOVE = 2000  # that a row is judged beside, since a subtotal may add up some of an earlier part


def read_in_parts(
    path: Path,
    encoder: Encoder,
    entries: Sequence[DictionaryEntry],
    optional: Sequence[str],
    scratch: Path,
    anyway: bool,
) -> Iterator[tuple[TablePart, Floats]]:
    """Each part with its features. The last refusal may come after the last part.

    Between the passes the parts wait in a file with no name in `scratch`, as splitting text into cells is slow.
    """
    names, entries = [column.name for column in encoder.columns or ()], entries or entries_from_scaling(encoder)
    survey, told, count = _Survey(encoder), set[object](), 0
    local: dict[tuple[str, str], str] = {}
    with tempfile.TemporaryFile(dir=scratch) as waiting:
        for part in table_parts(path, names, optional, encoder.encoding or WESTERN, encoder.shape[0]):
            survey.add(part.table)
            pickle.dump(part, waiting)
            count += 1
        new_rows.refuse(survey.strays(), anyway)
        new_rows.tell_of_reading(survey.last, names)
        waiting.seek(0)
        for done in range(count):
            part = pickle.load(waiting)
            table = new_rows.with_date_order(joined(part.table, survey.telling) if count > 1 else part.table, encoder)
            features = new_rows.features_of(table, encoder, anyway, told)[: len(part.table)]
            if count > 1:
                first, last = part.table.row_numbers[[0, -1]]
                for one in differences(part.table, encoder, entries, 3, features):
                    local.setdefault((one.column, one.kind), f"In rows {first:,} to {last:,}, {one.message}")
                events.advance(events.Stage.SCORING, done + 1, count)
            yield part, features
    # A part of a sorted file is unlike the whole, so only a sample of all can refuse it.
    sample = new_rows.with_date_order(joined(survey.sample, survey.telling), encoder) if count > 1 else table
    found = differences(sample, encoder, entries, 1, None if count > 1 else features)
    opening = f"In a sample of {path.name}, " * (count > 1)
    new_rows.tell([one._replace(message=opening + one.message) for one in found], len(sample), anyway)
    for key in sorted(local.keys() - {(one.column, one.kind) for one in found}):
        events.warn(local[key])


class _Survey:
    """What the whole file tells, in bounded memory."""

    last: Table
    """The last part, below some rows of the one before."""
    sample: Table
    telling: Table
    """The first row with each decimal mark, currency and order of dates in each column. Each part is read with them."""

    def __init__(self, encoder: Encoder) -> None:
        self._columns = encoder.columns or ()
        self._seen: set[tuple[str, object]] = set()
        self._rng, self._lots, self._size = np.random.default_rng(0), np.zeros(0), 0
        self._blanks: Iterator[int] = iter(())
        self._skipped = False
        self._strays: dict[int, str] = {}
        self._sums: dict[str, float] = {}
        self._judged = 0

    def add(self, table: Table) -> None:
        telling = table.take(sorted(set(self._telling_rows(table))))
        if not self._size:
            self._size, self._blanks, end = len(table), new_rows.blank_lines(table), table.header_row
            self.sample, self.telling, self.last = table.take([]), joined(telling), table
        else:
            end, above = int(self.last.row_numbers[-1]), max(0, len(self.last) - _ROWS_ABOVE)
            self._judge(self.last, len(self.last) - LAST_ROWS)
            self.telling = joined(self.telling, telling)
            self.last = joined(self.last.take(np.arange(above, len(self.last))), table)
        self._skipped |= new_rows.refuse_skipped_rows(table, end, self._blanks, warns=not self._skipped)
        lots = np.append(self._lots, self._rng.random(len(table)))
        drawn = np.sort(np.argsort(lots)[: self._size])
        self.sample, self._lots = joined(self.sample, table).take(drawn), lots[drawn]

    def strays(self) -> list[str]:
        """Once all parts are added."""
        had_others = bool(self._judged)
        self._judge(self.last, len(self.last))
        if had_others:  # a total at the end adds up the last rows, and one that stands for all above them
            rest = [StoredColumn(values=np.array([self._above(key)])) for key in self.last.keys]
            above = replace(self.last, stored=rest, row_numbers=np.zeros(1, np.int64), picked=None)
            for stray in stray_rows(table := joined(above, self.last)):
                if stray.adds_up and stray.row >= len(table) - LAST_ROWS:
                    self._strays.setdefault(int(table.row_numbers[stray.row]), stray.message)
        return list(self._strays.values())

    def _above(self, key: str) -> float:
        return self._sums[key] - _sum(self.last, key) if key in self._sums else np.nan

    def _judge(self, table: Table, end: int) -> None:
        """The rows before `end` that are not judged yet. So only the file's own ends are taken for ends."""
        for stray in stray_rows(table):
            number = int(table.row_numbers[stray.row])
            if number > self._judged and stray.row < end and len(self._strays) < new_rows.MOST_NAMED:
                self._strays[number] = stray.message
        self._judged = int(table.row_numbers[max(end, 1) - 1])

    def _telling_rows(self, table: Table) -> Iterator[int]:
        for column in self._columns:
            first: dict[object, int] = {}
            if column.is_numeric:
                found = table.column(column.name).readings()
                for mark, own, other in ((".", found.point, found.comma), (",", found.comma, found.point)):
                    if (only := np.isnan(other) & ~np.isnan(own)).any():
                        first[mark] = int(only.argmax())
                first |= {unit: int(rows[0]) for unit, rows in list(found.units.items())[: new_rows.MOST_NAMED]}
                key = column_key(column.name)
                self._sums[key] = self._sums.get(key, 0.0) + _total(found, table)
            elif column.date:
                for row, date in enumerate(map(written_date, table.texts(column.name))):
                    first.setdefault(date and (date.shown, date.is_open, date.has_points), row)
            yield from (row for what, row in first.items() if (column.name, what) not in self._seen)
            self._seen |= {(column.name, what) for what in first}


def _sum(table: Table, column: str) -> float:
    return _total(table.column(column).readings(), table)


@np.errstate(over="ignore", invalid="ignore")
def _total(found: CellReadings, table: Table) -> float:
    is_comma = found.marks == {","} or (not found.marks and table.delimiter == ";")
    return float(np.nansum(found.comma if is_comma else found.point))
