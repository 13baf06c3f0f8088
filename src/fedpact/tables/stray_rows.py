"""Find the rows that are no data: units, totals, footnotes and repeated headers.

All rows are looked at. So this may refuse a file, but it never decides which private rows are used.
"""

import copy
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fedpact.arrays import Bools, Floats
from fedpact.errors import InputError
from fedpact.tables.arrow import to_numpy
from fedpact.tables.cells import Cell, as_text, column_key, is_missing, readings_of, unit_of
from fedpact.tables.summary_words import is_never_a_name, summary_cells
from fedpact.tables.table import Table

_SAMPLE = 100  # rows that show what a column is like
_MOST_COLUMNS = 24  # of numbers, and of text: more tell nothing new
_MOST_TRIED = 20  # words in a column, or rows
_MOST_ALIKE = 5  # rows that are tried for one word
_FIRST_COLUMNS = LAST_ROWS = 3
_NEARBY = 2000  # rows
_FEWEST_ADDED = 5  # rows, of which one is not the sum by chance
_DASHES = re.compile(r"[(\[]?[-–—=_]+[)\]]?")
_FOOTNOTE = re.compile(r"[*†‡©]|# |\(\d+ \w+|(sources?|notes?|quelle|fuente|fonte|nota|注)\s*:", re.IGNORECASE)


class StrayRow(NamedTuple):
    """`row` is its index. It `adds_up` if it was found to be a sum or an average of other rows."""

    row: int
    message: str
    adds_up: bool = False


def stray_rows(table: Table) -> list[StrayRow]:
    """From the top. A word such as `Total` is not enough: the rest of its row must be unlike the others."""
    if len(table) < 2:
        return []
    rows, found = _Rows(table), dict[int, StrayRow]()
    for row, what, adds_up in (*rows.totals(), *rows.headers(), *rows.units(), *rows.footnotes()):
        words = f"{table.path}, row {table.row_numbers[row]} {what}, and is no data. Remove that row."
        found.setdefault(row, StrayRow(row, words, adds_up))
    return sorted(found.values())


def refuse_stray_rows(table: Table) -> None:
    """Raise `InputError` for the first."""
    if found := stray_rows(table):
        others = ", ".join(str(table.row_numbers[stray.row]) for stray in found[1:10])
        raise InputError(found[0].message + f" The same holds for row {others}." * bool(others))


def _is_number(cell: Cell) -> bool:
    """With or without a unit. F59 is an ID."""
    return bool(readings_of(unit_of(cell)[0])) and not re.match(r"[^\W\d]+\d", str(cell))


def _size(cell: Cell) -> float:
    return max(map(abs, readings_of(unit_of(cell)[0]).values()), default=0.0)


def _last_digit(cell: Cell) -> float:
    """The size of the last digit that is written, so that a rounded average is still one."""
    text = as_text(cell)
    decimals = re.search(r"[.,](\d+)\D*$", text)
    return 10.0 ** -((len(decimals[1]) if decimals else 0) + 2 * text.endswith("%"))


_Found = Iterator[tuple[int, str, bool]]


class _Rows:
    def __init__(self, table: Table) -> None:
        self.table = table
        sample = table.take(np.unique(np.linspace(0, len(table) - 1, _SAMPLE).astype(int)))
        self.numeric: list[int] = []
        self.worded: list[int] = []
        """The other columns that are nearly always filled."""
        self.seen: dict[int, Counter[Cell]] = {}
        for place in range(len(table.keys)):
            if len(self.numeric) == _MOST_COLUMNS and table.stored[place].texts is None:
                continue
            self.seen[place] = seen = Counter(cell for cell in sample.cells(place) if not is_missing(cell))
            if 2 * sum(count for cell, count in seen.most_common(20) if _is_number(cell)) > sum(
                count for _, count in seen.most_common(20)
            ):
                self.numeric += [place] * (len(self.numeric) < _MOST_COLUMNS)
            elif seen and seen.total() >= min(0.8 * len(sample), len(sample) - 1):
                self.worded += [place] * (len(self.worded) < _MOST_COLUMNS)

    def _cells(self, row: int) -> dict[int, Cell]:
        one = self.table.take([row])
        return {place: one.cells(place)[0] for place in self.seen}

    @cached_property
    def _numbers(self) -> Floats:
        columns = []
        for place in self.numeric:
            found = self.table.column(place).readings()
            is_comma = found.marks == {","} or (not found.marks and self.table.delimiter == ";")
            columns.append(found.comma if is_comma else found.point)
        return np.column_stack(columns) if columns else np.zeros((len(self.table), 0))

    def totals(self) -> _Found:
        # Further right, a word among numbers is named as a bad cell, and a sum is found without its word.
        places = [place for place in self.seen if place < _FIRST_COLUMNS or place not in self.numeric]
        headed = {place: rows for place in places if len(rows := summary_cells(self.table.column(place)))}
        is_plain = np.ones(len(self.table), dtype=bool)
        for place, rows in headed.items():
            if 2 * len(rows) > len(self.table) > 2:  # they are its categories
                continue
            is_plain[:] = True
            is_plain[rows] = False
            by_word: dict[str, list[int]] = {}
            for row, text in zip(rows.tolist(), self.table.take(rows).texts(place), strict=True):
                by_word.setdefault(text, []).append(row)
            words = min(len(by_word), _MOST_TRIED)
            for text, having in list(by_word.items())[-_MOST_TRIED:]:
                verdicts = self._verdicts(having[-_MOST_ALIKE:], place, is_plain, words)
                # A category's rows would add up now and then by chance, and a subtotal's always do.
                if 2 * sum(is_total for is_total, _ in verdicts) > len(verdicts):
                    what = f"has {text[:40]!r}: it looks like a total or an average"
                    yield from ((row, what, any(adds_up for _, adds_up in verdicts)) for row in having)
        count = len(self.table)
        for row in {0, *range(max(0, count - LAST_ROWS), count)} if count > 2 else ():
            if self._adds_up_without_a_word(row):
                yield row, "is the total or the average of the other rows", True

    def _verdicts(self, rows: list[int], place: int, is_plain: Bools, words: int) -> list[tuple[bool, bool]]:
        """A word that recurs heads groups, so the rows just above tell enough, and a long table need not be read."""
        start = max(0, rows[0] - _NEARBY) if len(rows) == _MOST_ALIKE and len(self.table) > 5 * _NEARBY else None
        if start is None:
            return [self._judge(row, place, is_plain, words) for row in rows]
        near = copy.copy(self)
        near.table = self.table.take(np.arange(start, rows[-1] + 1))
        vars(near).pop("_numbers", None)
        return [near._judge(row - start, place, is_plain[start : rows[-1] + 1], words) for row in rows]

    def _judge(self, row: int, place: int, is_plain: Bools, words: int) -> tuple[bool, bool]:
        """Whether the row with a word at `place` is a total, and whether it adds up. Its column has so many `words`."""
        cells = self._cells(row)
        texts = [cells[other] for other in self.worded if other != place]
        lacking = sum(map(is_missing, texts))
        start = row - int(np.argmin(np.append(is_plain[:row][::-1], False)))
        plain, numbers = np.flatnonzero(is_plain), self._numbers
        usual = numbers[plain]
        groups = [plain, plain[plain < row], np.arange(start, row)]
        # With its texts in place, a row is ordinary unless its numbers leave no doubt.
        bar = (0.05 if lacking == len(texts) > 0 else 2e-3) / words
        if any(self._chance(row, cells, numbers[rows], usual) < bar for rows in groups if len(rows) > 1):
            return True, True
        has_number = bool(np.isfinite(numbers[row]).any())
        is_total = (
            (place in self.numeric and len(self.seen[place]) > 10 and _is_first(cells, place) and has_number)
            or (is_never_a_name(as_text(cells[place])) and (lacking > 0 or not texts))
            or (lacking == len(texts) > 1 and has_number)
            or (lacking == len(texts) and _dwarfs(numbers[row], usual))
        )
        return is_total, False

    def _adds_up_without_a_word(self, row: int) -> bool:
        cells = self._cells(row)
        is_bare = bool(self.worded) and all(self.seen[place][cells[place]] < 2 for place in self.worded)
        is_bare &= any(is_missing(cells[place]) for place in (*self.worded, *self.numeric))
        count = row or len(self.table) - 1
        if count < (2 if is_bare else _FEWEST_ADDED):
            return False
        largest = [self._is_largest(place, cells[place]) for place in self.numeric if not is_missing(cells[place])]
        if not is_bare and 2 * sum(largest) < max(2, len(largest)):
            return False  # which spares an ordinary table the reading of its numbers
        others = self._numbers[:row] if row else self._numbers[1:]
        return self._chance(row, cells, others, others, means=is_bare) < (1.5e-3 if is_bare else 1e-5)

    def _is_largest(self, place: int, cell: Cell) -> bool:
        size = _size(cell)
        return all(size > _size(other) for other in self.seen[place] if other != cell)

    def _chance(self, row: int, cells: dict[int, Cell], added: Floats, plain: Floats, *, means: bool = True) -> float:
        """How likely a row like the `plain` ones would be as near to the sums or the averages of the `added`."""
        chances, misses = [], 0
        for place, value, column, usual in zip(self.numeric, self._numbers[row], added.T, plain.T, strict=True):
            known, usual = column[np.isfinite(column)], usual[np.isfinite(usual)]
            if np.isnan(value) or len(known) < 2:
                continue
            with np.errstate(all="ignore"):
                digit, largest = max(0.51 * _last_digit(cells[place]), 1e-6 * abs(value)), np.abs(usual).max()
                is_sum = abs(known.sum() - value) <= max(digit, 1e-4 * abs(value))
                if is_sum and abs(value) > largest:
                    chances.append(max(1e-3, digit / abs(value) * (largest / value) ** 2))
                elif is_sum or (means and min(abs(known.mean() - value), abs(np.median(known) - value)) <= digit):
                    chances.append(min(1.0, max(1e-3, 2 * digit / usual.std(), (usual == value).mean())))
                else:
                    misses += 1
        return float(np.prod(chances)) if len(chances) >= misses else 1.0

    def headers(self) -> _Found:
        import pyarrow.compute as compute

        names = [column_key(name) for name in self.table.written_headers or self.table.headers]
        place = next((place for place, name in enumerate(names) if name), 0)
        if (texts := self.table.column(place).texts) is None:
            return
        pattern = "^" + re.sub(r"[\W_]", ".", names[place][:30]).replace(".", ".+")
        for row in np.flatnonzero(to_numpy(compute.match_substring_regex(texts, pattern, ignore_case=True)))[
            :_MOST_TRIED
        ].tolist():
            if all(column_key(as_text(cell)) == names[at] for at, cell in self._cells(row).items() if names[at]):
                yield row, "repeats the header", False

    def units(self) -> _Found:
        """Under the header, a row that has no number and no value that another row has."""
        few = [place for place in self.worded if 4 * len(self.seen[place]) <= self.seen[place].total()]
        cells = self._cells(0)
        if any(self.seen[place][cell] > 1 for place, cell in cells.items()):
            return
        judged = [as_text(cells[place]) for place in (*self.numeric, *few)]
        if any(_is_number(cells[place]) for place in self.numeric):
            return
        named = [text for text in judged if not is_missing(text) or _DASHES.fullmatch(text)]
        is_alone = len(judged) == 1 and any(map(str.isdigit, judged[0]))  # a slip, which is named as it is read
        has_own_id = any(not is_missing(cells[place]) for place in self.worded if place not in few)
        only_dashes = all(map(_DASHES.fullmatch, named))
        if not named or is_alone or (has_own_id and only_dashes) or not (self.numeric or len(named) > 1):
            return
        if all(is_missing(cells[place]) or self.table.cells(place).count(cells[place]) == 1 for place in few):
            yield 0, "looks like a row of units or a second header", False

    def footnotes(self) -> _Found:
        """A sentence that stands alone in its row, in a column of short cells."""
        if len(self.numeric) + len(self.worded) < 2:
            return
        filled = np.zeros(len(self.table), dtype=np.int64)
        for place in self.seen:
            filled += self.table.column(place).filled()
        for row in np.flatnonzero(filled == 1)[-_MOST_TRIED:].tolist():
            for place, cell in self._cells(row).items():
                if isinstance(cell, str) and not is_missing(cell) and not _is_number(cell):
                    usual = [as_text(other) for other in self.seen[place] if other != cell]
                    is_long = len(cell.split()) > 2 * np.median([len(text.split()) for text in usual] or [1])
                    is_marked = _FOOTNOTE.match(cell) and 2 * sum(bool(_FOOTNOTE.match(t)) for t in usual) <= len(usual)
                    if is_marked or (is_long and 2 * sum(len(text.split()) > 2 for text in usual) <= len(usual)):
                        yield row, f"has only {cell[:40]!r}: it looks like a footnote", False


def _is_first(cells: dict[int, Cell], place: int) -> bool:
    return all(is_missing(cell) for other, cell in cells.items() if other < place)


def _dwarfs(row: Floats, others: Floats) -> bool:
    """As a total does that was left when rows were added or removed."""
    if len(others) < _FEWEST_ADDED:
        return False
    known = np.isfinite(row)
    large = np.abs(row[known]) > 3 * np.nan_to_num(np.abs(others[:, known])).max(axis=0)
    return bool(2 * large.sum() > known.sum() > 1)
