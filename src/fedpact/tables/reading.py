"""Find the table in a file."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from fedpact import events
from fedpact.errors import InputError
from fedpact.tables.cells import Cell, Row, as_cell, as_text, column_key
from fedpact.tables.delimited import QuoteError, text_layouts
from fedpact.tables.layouts import HEADER_WITHIN, FileKeys, Layout, kind_of
from fedpact.tables.snapshot_file import read_snapshot
from fedpact.tables.stored import check_size, of_rows
from fedpact.tables.table import Table
from fedpact.tables.text import UNDECODED, read_bytes
from fedpact.tables.typed import TypedColumns, frame_columns, parquet_columns
from fedpact.tables.workbooks import sheet_layouts

_MOST_BLANK_HEADERS = 100  # in a run
_NO_KEYS = FileKeys()


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    keys: FileKeys = _NO_KEYS,
    titles: bool = True,
    private: bool = False,
    every_row: bool = False,
    faults: list[str] | None = None,
) -> Table:
    """The table whose header is the first row that has all `required` columns.

    Args:
        path: Delimited text, a workbook or Parquet.
        required: The columns that it must have.
        optional: Others that are known, so that a unit in their header is set aside.
        keys: What is stated about the file.
        titles: Whether other rows may stand above the header.
        private: Whether a row may be private. A merged cell then fills no other row.
        every_row: Whether a Parquet file keeps its empty rows.
        faults: With this list, a row that cannot be split into cells is left out and named there, and not refused.
            If the file is `private` too, no row decides whether or how another is read.
    """
    read_bytes(path, 0)  # refuses one that is too large
    if (kind := kind_of(path)) == "parquet":
        table = _of_parquet(path, required, optional, faults, every_row)
    elif kind == "snapshot":
        table = _of_snapshot(path, required, optional, faults)
    else:
        layouts = (
            sheet_layouts(path, keys, faults, private=private)
            if kind == "workbook"
            else text_layouts(path, keys, partial(has_columns, required), faults)
        )
        table, row_notes = next(find_tables(path, layouts, required, optional, HEADER_WITHIN if titles else 1, faults))
        if private and faults is None:  # a simulation keeps a table's notes in its plan
            for note in row_notes:
                events.warn(note)
        else:
            table = replace(table, notes=(*table.notes, *row_notes))
    return replace(table, decimal=keys.decimal, date_order=keys.date_order, section=keys.section)


def _of_parquet(
    path: Path, required: Sequence[str], optional: Sequence[str], faults: list[str] | None, every_row: bool
) -> Table:
    if faults is None:
        table = of_columns(path, parquet_columns(path, None), required, optional)
        return table if every_row and len(table) else _without_empty_rows(table)
    bad: dict[int, str] = {}
    table = _without_empty_rows(of_columns(path, parquet_columns(path, bad), required, optional), may_be_empty=True)
    faults += bad.values()
    return table.take(np.flatnonzero(~np.isin(table.row_numbers - 2, list(bad))))


def _of_snapshot(path: Path, required: Sequence[str], optional: Sequence[str], faults: list[str] | None) -> Table:
    kept, unsplit = read_snapshot(path)
    if faults is not None:
        faults += unsplit
    elif unsplit:
        raise InputError(unsplit[0])
    named = of_columns(path, TypedColumns(kept.headers, list(kept.stored), len(kept)), required, optional)
    return replace(kept, headers=named.headers, written_headers=named.written_headers)


def frame_table(frame: Any, name: str, required: Sequence[str], *, every_row: bool = False) -> Table:
    """A data frame, read as if it were a file. Empty rows are left out, unless `every_row` is wanted."""
    table = of_columns(Path(name), frame_columns(frame, Path(name)), required, ())
    return table if every_row and len(table) else _without_empty_rows(table)


def of_columns(path: Path, typed: TypedColumns, required: Sequence[str], optional: Sequence[str]) -> Table:
    """Their names are its header."""
    names = [as_text(as_cell(name)) for name in typed.names]
    headers = _headers(path, names, required, optional)
    if headers is None:
        raise no_header(path, required, list(map(column_key, names)))
    numbers = np.arange(typed.rows) + 2
    return Table(path, headers, typed.columns, numbers, "", notes=typed.notes, written_headers=tuple(names))


def _without_empty_rows(table: Table, *, may_be_empty: bool = False) -> Table:
    filled = np.zeros(len(table), dtype=bool)
    for column in table.stored:
        filled |= column.filled()
    if not (filled.any() or may_be_empty):
        raise InputError(f"{table.path} has a header but no rows. Add some.")
    return table if filled.all() else table.take(np.flatnonzero(filled))


def find_tables(
    path: Path,
    layouts: Iterable[Layout],
    required: Sequence[str],
    optional: Sequence[str],
    within: int,
    faults: list[str] | None,
    size: Callable[[int], int] | None = None,
) -> Iterator[tuple[Table, list[str]]]:
    """The table of the first layout that has the header, and the notes that depend on its rows.

    With a `size`, which gives a number of rows for a number of columns, it comes in parts.
    """
    wanted, nearest, bad_quote = set(map(column_key, required)), list[str](), None
    for layout in layouts:
        headers, above = None, list[Row]()
        try:
            for row in islice(layout.rows, within):
                if (headers := _headers(path, row[1], required, optional)) is not None:
                    break
                above.append(row)
                keys = [column_key(as_text(cell)) for cell in row[1]]
                nearest = max(nearest, keys, key=lambda found: (len(wanted & set(found)), len(found)))
        except QuoteError as error:
            bad_quote = bad_quote or error
        if headers is not None:
            layout.signs.clear()  # those so far were in titles
            for table in _under_header(path, layout, headers, row, above, faults, size):
                yield table, layout.row_notes
            return
    raise bad_quote if bad_quote and not nearest else no_header(path, required, nearest)


def _under_header(
    path: Path,
    layout: Layout,
    headers: list[str],
    header: Row,
    above: list[Row],
    faults: list[str] | None,
    size: Callable[[int], int] | None,
) -> Iterator[Table]:
    marks = "".join("x" if name else " " for name in headers)
    if (end := marks.find(" " * _MOST_BLANK_HEADERS)) > 0:  # or every row would be padded out to a stray cell
        if far := [name for name in headers[end:] if name]:
            layout.notes.append(f"In {path.name}, {far[0]!r} stands far to the right of the header, and is not used.")
        headers = headers[:end]
    body, most = _body(path, layout, list(header[1][: len(headers)]), faults), size(len(headers)) if size else None
    columns, numbers = of_rows(path, islice(body, most), len(headers))
    if not len(numbers) and faults is None:
        raise InputError(f"{path} has a header but no rows. Add some.")
    width = sum(cell != "" for cell in header[1])
    if full := [number for number, cells in above if sum(cell != "" for cell in cells) >= max(2, width)]:
        layout.notes.append(
            f"In {path.name}, row {full[0]} stands above the header in row {header[0]}, and is not used."
        )
    table = Table(
        path,
        headers,
        columns,
        numbers,
        layout.delimiter,
        notes=tuple(layout.notes),
        written_headers=tuple(map(as_text, header[1][: len(headers)])),
        shown_signs=layout.signs,
        encoding=layout.encoding,
        header_row=header[0],
    )
    for following in body:  # read ahead, so that the last part has all notes
        yield table
        columns, numbers = of_rows(path, islice(chain([following], body), most), len(headers))
        table = replace(table, stored=columns, row_numbers=numbers)
    yield table


def has_columns(required: Sequence[str], cells: Sequence[Cell]) -> bool:
    """Whether a row names them all, with or without a unit."""
    wanted = set(map(column_key, required))
    return wanted <= {column_key(_without_unit(as_text(cell), wanted)) for cell in cells}


def _headers(path: Path, cells: Sequence[Cell], required: Sequence[str], optional: Sequence[str]) -> list[str] | None:
    """The row as a header, unless it lacks a `required` column."""
    known = {*map(column_key, required), *optional}
    absent = known - {column_key(as_text(cell)) for cell in cells}  # `label (last year)` is no second `label`
    headers = [_without_unit(as_text(cell), absent) for cell in cells]
    keys = [column_key(header) for header in headers]
    if not set(map(column_key, required)) <= set(keys):
        return None
    check_size(path, 0, len(headers))
    for key, count in Counter(keys).items():
        if key in known and count > 1:
            raise InputError(f"{path} has two columns named {key!r}. Remove or rename one.")
    return headers


def no_header(path: Path, required: Sequence[str], nearest: list[str]) -> InputError:
    """The error for a file whose row most like a header has the keys `nearest`."""
    missing = next((key for key in map(column_key, required) if key not in nearest), column_key(required[0]))
    if any("\0" in key for key in nearest):
        return InputError(f"{path} is not text in UTF-8, or is no table at all. Save it as CSV in UTF-8, or as .xlsx.")
    if any(UNDECODED in key for key in nearest):
        return InputError(f"{path} has no column {missing!r}, and its header is in another encoding. Save it as UTF-8.")
    if close := difflib.get_close_matches(missing, nearest, 1, 0.75):
        return InputError(f"{path} has no column {missing!r}. Did you mean {close[0]!r}? Make the two names agree.")
    hint = f" Its columns seem to be: {', '.join(repr(key[:60]) for key in nearest[:12])}." if nearest else ""
    return InputError(f"{path} has no column {missing!r}. Add a header row with {', '.join(required[:30])}.{hint}")


def _without_unit(header: str, known: set[str]) -> str:
    bare = re.sub(r"\s*[(\[].*[)\]]$", "", header) if len(header) < 200 else header
    return bare if column_key(bare) in known and column_key(header) not in known else header


def _body(path: Path, layout: Layout, header: list[Cell], faults: list[str] | None) -> Iterator[Row]:
    width, first_short, first_repeat = len(header), None, None
    for number, cells in layout.rows:
        if width > 1 and cells == header:  # as in files that were joined
            first_repeat = first_repeat or number
        elif len(cells) == width:
            yield number, cells
        elif all(cell == "" for cell in cells[width:]):
            first_short = first_short or (number if len(cells) < width else None)
            yield number, [*cells[:width], *[""] * (width - len(cells))]
        else:
            quotes = ", and put quotes around a value that holds the separator" if layout.delimiter else ""
            fault = f"{path}, row {number} has more cells than the header. Give every column a header{quotes}."
            if faults is None:
                raise InputError(fault)
            faults.append(fault)
    if first_repeat:
        layout.row_notes.append(f"In {path.name}, rows that repeat the header, such as {first_repeat}, are not used.")
    if first_short and layout.delimiter:  # a workbook's cells keep their columns
        layout.row_notes.append(
            f"In {path.name}, row {first_short} has fewer cells than the header. Its last ones are taken as empty."
        )
