"""The ways in which a file can be split into rows: delimited text, a workbook or Parquet."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from fedpact.errors import InputError
from fedpact.tables.cells import Row, as_cell
from fedpact.tables.text import lines_apart, read_bytes, read_text

WORKBOOKS = (".xlsx", ".xlsm")
DELIMITERS = ",;\t|"


def layouts_of(path: Path, private: bool, faults: list[str] | None = None) -> Iterator[tuple[str, Iterator[Row]]]:
    """The ways to read the file as rows: each sheet of a workbook, or text with each separator."""
    if path.suffix.lower() in WORKBOOKS:
        import openpyxl

        try:
            book = openpyxl.load_workbook(io.BytesIO(read_bytes(path)), read_only=True, data_only=True)
        except (zipfile.BadZipFile, KeyError) as error:
            raise InputError(f"{path} is not an Excel workbook. Save it again as .xlsx or CSV.") from error
        for sheet in book.worksheets:
            yield "", filled_rows(sheet.iter_rows(values_only=True))
        return
    if path.suffix.lower() == ".parquet":
        import pandas
        import pyarrow.parquet

        content = read_bytes(path)
        try:
            if faults is None:
                rows_of_file = frame_rows(pandas.read_parquet(io.BytesIO(content)))
            else:
                stored = pyarrow.parquet.read_table(io.BytesIO(content))
                rows_of_file = filled_rows([stored.column_names, *_arrow_rows(path, stored, 2, faults)])
        except (ValueError, OSError) as error:
            raise InputError(f"{path} is not a whole Parquet file. Save it again.") from error
        yield "", rows_of_file
        return
    lines = lines_apart(path) if private else io.StringIO(read_text(path), newline="").readlines()
    if declared := declared_delimiter("".join(lines[:1])):
        lines[0] = ""
    for delimiter in declared or DELIMITERS:
        try:
            rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"{path} cannot be read as a table: {error}. Check its quotes.") from error
        spans_lines = len(rows) < len(lines)
        yield (
            delimiter,
            filled_rows(_with_right_quotes(path, rows, lines, delimiter) if private and spans_lines else rows),
        )


def declared_delimiter(first_line: str) -> str | None:
    """The separator that a first line such as `sep=;` names."""
    declared = re.match(r'"?sep=(.)', first_line, re.IGNORECASE)
    return declared[1] if declared else None


def _with_right_quotes(path: Path, rows: list[list[str]], lines: list[str], delimiter: str) -> Iterator[list[str]]:
    """`rows`, and after them an error if a stray quote has made one cell of several people's rows."""
    yield from rows
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    last_whole = 0
    try:
        for _ in reader:
            last_whole = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{path}, line {last_whole + 1} has a quote that is not closed. Close or remove it."
        ) from error


def _arrow_rows(path: Path, stored: Any, first: int, faults: list[str]) -> list[Sequence[object]]:
    """The rows from number `first` on. One with a value that Python cannot hold, such as the year 0, is left empty."""
    try:
        return list(zip(*(column.to_pylist() for column in stored.columns), strict=True))
    except (ValueError, OverflowError) as error:
        if len(stored) == 1:
            faults.append(f"{path}, row {first} has a value that cannot be read ({error}). Mend it.")
            return [()]
    half = len(stored) // 2
    return _arrow_rows(path, stored[:half], first, faults) + _arrow_rows(path, stored[half:], first + half, faults)


def frame_rows(frame: Any) -> Iterator[Row]:
    """A data frame's header and rows. An index with a name is a column."""
    frame = frame.reset_index() if any(frame.index.names) else frame
    return filled_rows([list(frame.columns), *frame.astype(object).where(frame.notna(), None).to_numpy().tolist()])


def filled_rows(rows: Iterable[Sequence[object]]) -> Iterator[Row]:
    """The rows that are not empty, each with its number."""
    for number, row in enumerate(rows, 1):
        cells = [as_cell(value) for value in row]
        if any(cell != "" for cell in cells):
            yield number, cells
