"""A table's cells, kept by column in about as much memory as their text or their numbers."""

import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fedpact.arrays import Floats, Ints
from fedpact.errors import InputError
from fedpact.tables.arrow import blanked, of_texts, to_arrow, to_numpy
from fedpact.tables.cells import MISSING, Cell, Row, as_cell, readings_of, unit_of
from fedpact.tables.text import UNDECODED

MOST_CELLS = 100_000_000
MOST_COLUMNS = 20_000
_MOST_TEXT = 2**30  # bytes
_CELLS_AT_ONCE = 50_000
_SHORT = 100  # characters
_PLAIN = r"^-?\d{1,15}(\.\d{1,40})?([eE][+-]?\d\d?)?$"
_TWO_WAYS = r"^-?[1-9]\d{0,2}\.\d{3}$"


def check_size(path: Path, rows: int, columns: int, text: int = 0) -> None:
    """Refuse a table past the limits."""
    if columns > MOST_COLUMNS:
        raise InputError(
            f"{path} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}. Give arrays in an .npz file."
        )
    if rows * columns > MOST_CELLS or text > _MOST_TEXT:
        raise InputError(
            f"{path} is past the limit of {MOST_CELLS:,} cells and 1 GiB of text, with {rows:,} rows of {columns:,} "
            "columns. Use fewer, or give arrays in an .npz file."
        )


@dataclass(frozen=True)
class CellReadings:
    """Each cell's number if its decimal mark is a point, and if it is a comma. NaN where it is then no number."""

    point: Floats
    comma: Floats
    missing: Any
    units: dict[str, Ints]
    """The cells that have each unit."""

    @property
    def two_ways(self) -> Ints:
        """The cells whose number depends on the mark."""
        return np.flatnonzero(np.abs(self.point - self.comma) > 0)

    @property
    def telling(self) -> Any:
        """Marks the cells that are a number with one of the two marks alone."""
        return np.isnan(self.point) != np.isnan(self.comma)

    @property
    def has_a_lone_unit(self) -> bool:
        """Whether all cells with a unit have the same, but for one."""
        sizes = [len(rows) for rows in self.units.values()]
        return sum(sizes) - max(sizes, default=0) == 1

    @property
    def marks(self) -> set[str]:
        """Those that some cell can only have."""
        lacks_point, lacks_comma = np.isnan(self.point), np.isnan(self.comma)
        return {
            mark for mark, only in ((".", lacks_comma & ~lacks_point), (",", lacks_point & ~lacks_comma)) if only.any()
        }


@dataclass(frozen=True)
class StoredColumn:
    """`texts` is an Arrow array. `values` has the cells that the file itself holds as numbers, and NaN for the rest."""

    texts: Any = None
    values: Any = None

    def take(self, rows: Ints) -> "StoredColumn":
        """Those `rows` alone."""
        return StoredColumn(
            None if self.texts is None else self.texts.take(to_arrow(rows)),
            None if self.values is None else self.values.take(rows),
        )

    def cells(self) -> list[Cell]:
        """Equal texts are one object, so a column of few values takes little room."""
        if self.texts is None:
            return [as_cell(value) for value in self.values.tolist()]
        coded = self.texts.dictionary_encode()
        cells = np.array([*coded.dictionary.to_pylist(), ""], dtype=object)[to_numpy(coded.indices)]
        if self.values is not None:
            cells[~np.isnan(self.values)] = self.values[~np.isnan(self.values)].tolist()
        return cells.tolist()

    def spellings(self) -> list[str]:
        """Each of its texts once, but for the empty one."""
        return [] if self.texts is None else [text for text in self.texts.unique().to_pylist() if text]

    def with_signs(self) -> list[str]:
        """Each text once that has more than digits, marks and signs."""
        import pyarrow.compute as compute

        if self.texts is None:
            return []
        others = self.texts.filter(compute.invert(compute.ascii_is_decimal(self.texts)))
        return list(others.filter(compute.match_substring_regex(others, r"[^-+.,\d]")).unique().to_pylist())

    def with_numbers(self, numbers: Mapping[str, float]) -> "StoredColumn":
        """With these numbers in the place of their texts."""
        coded = self.texts.dictionary_encode()
        found = np.array([numbers.get(text, np.nan) for text in coded.dictionary.to_pylist()], float)
        found = found[to_numpy(coded.indices)]
        values = found if self.values is None else np.where(np.isnan(found), self.values, found)
        return StoredColumn(blanked(self.texts, ~np.isnan(found)), values)

    def filled(self) -> Any:
        """Marks the cells that are not empty."""
        import pyarrow.compute as compute

        has_text = False if self.texts is None else to_numpy(compute.binary_length(self.texts)) > 0
        return has_text | (False if self.values is None else ~np.isnan(self.values))

    def undecoded(self) -> Ints:
        """The places of the cells with bytes that were no text."""
        import pyarrow.compute as compute

        marks = np.zeros(0, bool) if self.texts is None else to_numpy(compute.match_substring(self.texts, UNDECODED))
        return np.flatnonzero(marks)

    def percentages(self) -> Ints:
        """The places of the cells that end in %."""
        import pyarrow.compute as compute

        marks = np.zeros(0, bool) if self.texts is None else to_numpy(compute.ends_with(self.texts, "%"))
        return np.flatnonzero(marks)

    def readings(self, blanks: Iterable[str] = MISSING) -> CellReadings:
        """Plain numbers are read all at once, and any other text once for each spelling."""
        import pyarrow.compute as compute

        point = np.full(len(self.texts), np.nan) if self.values is None else self.values.astype(float)
        comma, missing, units = point.copy(), np.isnan(point), dict[str, list[Any]]()
        if self.texts is None:
            point[np.isinf(point)] = comma[np.isinf(comma)] = np.nan
            return CellReadings(point, comma, missing & ("" in blanks), {})

        def matching(pattern: str) -> Any:
            return to_numpy(compute.match_substring_regex(self.texts, pattern))

        plain = matching(_PLAIN)
        point[plain] = to_numpy(self.texts.filter(to_arrow(plain)).cast("float64"))
        whole, two_ways = plain & ~matching(r"\."), np.flatnonzero(matching(_TWO_WAYS))
        comma[whole], comma[two_ways] = point[whole], (1000 * point[two_ways]).round()
        others = np.flatnonzero(missing & ~plain)
        coded = self.texts.take(to_arrow(others)).dictionary_encode()
        spellings, codes = coded.dictionary.to_pylist(), to_numpy(coded.indices)
        parts = [unit_of(text) for text in spellings]
        for found, mark in ((point, "."), (comma, ",")):
            found[others] = np.array([readings_of(bare).get(mark, np.nan) for bare, _ in parts])[codes]
        missing[:] = False
        missing[others] = np.array([text.casefold() in blanks for text in spellings], dtype=bool)[codes]
        for code, (_, unit) in enumerate(parts):
            if unit:
                units.setdefault(unit, []).append(code)
        rows = {unit: others[np.isin(codes, having)] for unit, having in units.items()}
        return CellReadings(point, comma, missing, rows)


def release_unused() -> None:
    """Arrow keeps the memory that it has freed, where NumPy cannot use it."""
    import pyarrow

    pyarrow.default_memory_pool().release_unused()


def of_rows(path: Path, rows: Iterator[Row], width: int) -> tuple[list[StoredColumn], Ints]:
    """The columns of `rows`, which all have that `width`, and each row's number."""
    import pyarrow

    numbers, texts, block, size = array("q"), [], list[Cell](), 0
    values: list[Floats | None] = []

    def keep_block() -> None:
        nonlocal size
        try:
            texts.append(of_texts(block))
            values.append(None)
        except TypeError:  # it has numbers
            texts.append(of_texts([cell if isinstance(cell, str) else "" for cell in block]))
            values.append(np.array([np.nan if isinstance(cell, str) else cell for cell in block]))
        size += texts[-1].nbytes - 4 * len(block)
        check_size(path, len(numbers), width, size)
        block.clear()

    for number, cells in rows:
        numbers.append(number)
        block.extend(cells)
        if len(block) >= _CELLS_AT_ONCE:
            keep_block()
    keep_block()
    typed = None
    if any(part is not None for part in values):
        typed = np.concatenate(
            [np.full(len(text), np.nan) if part is None else part for text, part in zip(texts, values, strict=True)]
        )
    flat, starts = pyarrow.concat_arrays(texts), np.arange(len(numbers)) * width
    texts.clear()
    values.clear()
    release_unused()
    columns = [
        StoredColumn(flat.take(to_arrow(starts + place)), None if typed is None else typed[place::width])
        for place in range(width)
    ]
    del flat
    release_unused()
    return columns, np.array(numbers, dtype=np.int64)


def of_values(values: Iterable[object], path: Path) -> StoredColumn:
    """From a column of a data frame or a Parquet file that is not plain numbers."""
    places, known = array("q"), dict[str, int]()

    def new_cells() -> Iterator[Row]:
        """A short text that repeats is tidied just once."""
        count = 0
        for value in values:
            if type(value) is str and len(value) <= _SHORT:
                if (place := known.get(value)) is not None:
                    places.append(place)
                    continue
                if len(known) < _CELLS_AT_ONCE:
                    known[value] = count
            places.append(count)
            yield count, [as_cell(value)]
            count += 1

    distinct = of_rows(path, new_cells(), 1)[0][0]
    return repeated(distinct, np.array(places, dtype=np.int64), path)


def repeated(distinct: StoredColumn, rows: Ints, path: Path) -> StoredColumn:
    """Those `rows` of a column of texts, unless they would be past the limits."""
    import pyarrow.compute as compute

    check_size(path, len(rows), 1, int(to_numpy(compute.binary_length(distinct.texts))[rows].sum()))
    return distinct.take(rows)


def tidy_cells(cells: list[str]) -> list[str]:
    """`as_cell` for a row of text."""
    trimmed = [cell.strip() for cell in cells]
    return trimmed if "".join(trimmed).isascii() else [unicodedata.normalize("NFC", cell) for cell in trimmed]
