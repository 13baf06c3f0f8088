"""Find the table among the rows of a file."""

import csv
import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from fedpact.errors import InputError, suggest
from fedpact.tables.cells import Cell, Row, as_cell, as_text, column_key
from fedpact.tables.layouts import DELIMITERS, WORKBOOKS, declared_delimiter, filled_rows, frame_rows, layouts_of
from fedpact.tables.table import Table
from fedpact.tables.text import lines_apart

_HEADER_WITHIN = 50  # rows


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), *, titles: bool = True, private: bool = False
) -> Table:
    """The table whose header is the first row that has all `required` columns. Only `titles` may stand above it.

    In a `private` one, each line is decoded by itself, and a stray quote is refused.
    """
    return _find_table(path, layouts_of(path, private), required, optional, _HEADER_WITHIN if titles else 1)


def read_rows_apart(path: Path, column: str, faults: list[str]) -> Table:
    """The table that has `column`. A line of text is one row, and a bad row is left out and named in `faults`."""
    if path.suffix.lower() in (*WORKBOOKS, ".parquet"):
        return _find_table(path, layouts_of(path, True, faults), [column], (), _HEADER_WITHIN, faults)
    lines = lines_apart(path)
    delimiters = declared_delimiter("".join(lines[:1])) or DELIMITERS
    headers = [(found, delimiter) for delimiter in delimiters if (found := _header(lines, delimiter, column))]
    if not headers:
        read_table(path, [column], private=True)  # its error says which columns there are
        raise InputError(f"{path} has no column {column!r}. Add a header row that has it.")
    # The header that ends first settles the separator, so no row below it can.
    header, delimiter = min(headers, key=lambda candidate: candidate[0][0])
    rows = _rows_of_lines(path, enumerate(lines[header[0] :], header[0] + 1), delimiter, faults)
    return _find_table(path, [(delimiter, chain([header], rows))], [column], (), 1, faults)


def frame_table(frame: Any, name: str, required: Sequence[str]) -> Table:
    """A pandas data frame, read as if it were a file."""
    return _find_table(Path(name), [("", frame_rows(frame))], required, (), 1)


def _header(lines: list[str], delimiter: str, column: str) -> Row | None:
    """The first row that names `column`, with the line on which it ends. Its cells may span lines."""
    reader, key = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), column_key(column)
    with suppress(csv.Error):
        for _, cells in islice(filled_rows(reader), _HEADER_WITHIN):
            if any(column_key(_without_unit(as_text(cell), [key])) == key for cell in cells):
                return reader.line_num, cells
    return None


def _rows_of_lines(path: Path, lines: Iterable[tuple[int, str]], delimiter: str, faults: list[str]) -> Iterator[Row]:
    for number, line in lines:
        if (cells := _line_cells(line, delimiter)) is None:
            faults.append(
                f"{path}, row {number} has a quote that is not closed, or a huge cell. Keep a row to one line."
            )
        elif any(cell != "" for cell in cells):
            yield number, cells


def _line_cells(line: str, delimiter: str) -> list[Cell] | None:
    try:
        # A quote that is left open would take the empty second line in.
        cells, *rest = csv.reader([line, ""], delimiter=delimiter, skipinitialspace=True)
    except csv.Error:
        return None
    return [as_cell(cell) for cell in cells] if rest else None


def _find_table(
    path: Path,
    layouts: Iterable[tuple[str, Iterator[Row]]],
    required: Sequence[str],
    optional: Sequence[str],
    within: int,
    faults: list[str] | None = None,
) -> Table:
    wanted = [column_key(column) for column in required]
    known = [*wanted, *optional]
    nearest: list[str] = []
    for delimiter, rows in layouts:
        for _, (_, cells) in zip(range(within), rows, strict=False):
            headers = [_without_unit(as_text(cell), known) for cell in cells]
            keys = [column_key(header) for header in headers]
            if set(wanted) <= set(keys):
                _check_header(path, keys, known, optional)
                return Table(path, headers, _body(path, rows, len(keys), faults), delimiter)
            nearest = max(nearest, keys, key=lambda found: (len(set(found) & set(wanted)), len(found)))
    missing = next(column for column in wanted if column not in nearest)
    if close := difflib.get_close_matches(missing, nearest, 1, 0.75):
        raise InputError(f"{path} has no column {missing!r}. Did you mean {close[0]!r}? Make the two names agree.")
    hint = f" Its columns seem to be: {', '.join(map(repr, nearest[:12]))}." if nearest else ""
    raise InputError(f"{path} has no column {missing!r}. Add a header row with {', '.join(required)}.{hint}")


def _without_unit(header: str, known: Sequence[str]) -> str:
    bare = re.sub(r"\s*[(\[].*[)\]]$", "", header)
    return bare if column_key(bare) in known else header


def _check_header(path: Path, keys: list[str], known: Sequence[str], optional: Sequence[str]) -> None:
    absent = [column for column in optional if column not in keys]
    for key in keys:
        if key in known and keys.count(key) > 1:
            raise InputError(f"{path} has two columns named {key!r}. Remove or rename one.")
        if key not in known and difflib.get_close_matches(key, absent, cutoff=0.85):
            raise InputError(f"{path}: unknown column {key!r}. {suggest(key, absent)}")


def _body(path: Path, rows: Iterator[Row], width: int, faults: list[str] | None) -> list[Row]:
    body = []
    for number, cells in rows:
        if all(cell == "" for cell in cells[width:]):
            body.append((number, (cells + [""] * width)[:width]))
            continue
        fault = (
            f"{path}, row {number} has more cells than the header. Put quotes around a value that holds the separator."
        )
        if faults is None:
            raise InputError(fault)
        faults.append(fault)
    if not body and faults is None:
        raise InputError(f"{path} has a header but no rows. Add some.")
    return body
