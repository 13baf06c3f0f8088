"""Tables as people save them: delimited text or a workbook, with titles, blanks and local number formats."""

import codecs
import csv
import difflib
import io
import math
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import charset_normalizer

from fedpact.errors import InputError, suggest

Cell = str | float
Row = tuple[int, list[Cell]]

MAX_BYTES = 512 * 2**20
_WORKBOOKS = (".xlsx", ".xlsm")
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # rows
_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"})
_TOTALS = frozenset({"total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "totale"})
_DECORATION = re.compile(r"^(?:[A-Z]{3}|[A-Z]{1,2}(?=\$))|[A-Z]{3}$")
_SPELLINGS = {
    mark: re.compile(
        rf"[+-]?(?:[1-9]\d{{0,2}}(?:[{group}\s'’]\d{{2,3}})*[{group}\s'’]\d{{3}}|\d+|(?=\{mark}\d))"
        rf"(?:\{mark}\d*)?(?:[eE][+-]?\d+)?"
    )
    for mark, group in ((".", ","), (",", "."))
}


def read_bytes(path: Path) -> bytes:
    """A file's content. One that cannot be read, or is larger than `MAX_BYTES`, is an `InputError`."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB. Use a smaller file.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error


def read_text(path: Path) -> str:
    """A file's text, decoded as UTF-8, UTF-16 or Windows-1252."""
    text = _decoded(read_bytes(path), ["utf_8", "utf_16", "cp1252"])
    if text is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return text


def _decoded(content: bytes, encodings: list[str]) -> str | None:
    # With one character to judge by, the first encoding that decodes it all wins. Given more, ™ in UTF-8 looks odd.
    match = charset_normalizer.from_bytes(
        content, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=encodings
    ).best()
    return None if match is None else str(match)


def _lines_apart(path: Path) -> list[str]:
    """Each line decoded by itself, so that a byte in one private row cannot change the text of another."""
    content = read_bytes(path)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content.decode("utf-16", "replace").encode()
    return [
        (not line.isascii() and _decoded(line, ["utf_8", "cp1252"])) or line.decode(errors="replace")
        for line in content.splitlines(keepends=True)
    ]


def column_key(header: Cell) -> str:
    """`Unit Cost ($)` and `unit_cost` are one column."""
    return re.sub(r"[\s_-]+", "_", str(header).strip().casefold())


def as_text(cell: Cell) -> str:
    """A cell as it would be typed: the number 3.0 is `3`."""
    return cell if isinstance(cell, str) else repr(cell).removesuffix(".0")


def is_missing(cell: Cell) -> bool:
    """Whether a cell is blank, or holds a usual mark for no value such as `NA` or `?`."""
    return isinstance(cell, str) and cell.casefold() in _MISSING


def mostly_numbers(cells: Sequence[Cell]) -> bool:
    """Whether more than half of the filled cells, among the first 2,000, can be read as numbers."""
    filled = [cell for cell in cells[:2000] if not is_missing(cell)]
    return 2 * sum(bool(_readings(cell)) for cell in filled) > len(filled)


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

    def numbers(self, columns: Iterable[str], blanks: Iterable[str] = _MISSING) -> dict[str, list[float]]:
        """The columns as numbers, with NaN for `blanks`.

        `1,234` has two readings. The other numbers of its column settle it, or else those of the other
        columns. Failing both, only a point in a file without semicolons is taken as a decimal mark. With a stated
        `decimal` or `cells_apart`, each cell is a `lone_number`.
        """
        empty = frozenset(blanks)
        readings = {
            column: [None if str(cell).casefold() in empty else _readings(cell) for cell in self.cells(column)]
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
        readings = (_readings(cell) for column in columns for cell in self.cells(column))
        return {next(iter(reading)) for reading in readings if len(reading) == 1}


def lone_number(cell: Cell, decimal: str | None, delimiter: str) -> float | None:
    """A cell's number, with no look at any other cell. None if it is no number, or could be two.

    Unless `decimal` is stated, `1,234` has a decimal comma between semicolons and none between commas, and `1.234` has
    a decimal point unless it stands between semicolons.
    """
    readings = _readings(cell)
    if len(set(readings.values())) <= 1:
        return next(iter(readings.values()), None)
    by_custom = {";": ",", ",": "."}.get(delimiter) if "," in str(cell) else None if delimiter == ";" else "."
    return readings.get(decimal or by_custom or "")


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), *, titles: bool = True, private: bool = False
) -> Table:
    """The table whose header is the first row that has all `required` columns. Only `titles` may stand above it.

    In a `private` one, each line is decoded by itself, and a stray quote is refused.
    """
    return _find_table(path, _layouts(path, private), required, optional, _HEADER_WITHIN if titles else 1)


def read_rows_apart(path: Path, column: str, faults: list[str]) -> Table:
    """The table that has `column`. A line of text is one row, and a bad row is left out and named in `faults`."""
    if path.suffix.lower() in (*_WORKBOOKS, ".parquet"):
        return _find_table(path, _layouts(path, True, faults), [column], (), _HEADER_WITHIN, faults)
    lines = _lines_apart(path)
    delimiters = _declared_delimiter("".join(lines[:1])) or _DELIMITERS
    headers = [(found, delimiter) for delimiter in delimiters if (found := _header(lines, delimiter, column))]
    if not headers:
        read_table(path, [column], private=True)  # its error says which columns there are
        raise InputError(f"{path} has no column {column!r}. Add a header row that has it.")
    # The header that ends first settles the separator, so no row below it can.
    header, delimiter = min(headers, key=lambda candidate: candidate[0][0])
    rows = _rows_of_lines(path, enumerate(lines[header[0] :], header[0] + 1), delimiter, faults)
    return _find_table(path, [(delimiter, chain([header], rows))], [column], (), 1, faults)


def _header(lines: list[str], delimiter: str, column: str) -> Row | None:
    """The first row that names `column`, with the line on which it ends. Its cells may span lines."""
    reader, key = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), column_key(column)
    with suppress(csv.Error):
        for _, cells in islice(_filled(reader), _HEADER_WITHIN):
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


def _declared_delimiter(first_line: str) -> str | None:
    declared = re.match(r'"?sep=(.)', first_line, re.IGNORECASE)
    return declared[1] if declared else None


def frame_table(frame: Any, name: str, required: Sequence[str]) -> Table:
    """A pandas data frame, read as if it were a file."""
    return _find_table(Path(name), [("", _frame_rows(frame))], required, (), 1)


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


def _layouts(path: Path, private: bool, faults: list[str] | None = None) -> Iterator[tuple[str, Iterator[Row]]]:
    """The ways to read the file as rows: each sheet of a workbook, or text with each separator."""
    if path.suffix.lower() in _WORKBOOKS:
        import openpyxl

        try:
            book = openpyxl.load_workbook(io.BytesIO(read_bytes(path)), read_only=True, data_only=True)
        except (zipfile.BadZipFile, KeyError) as error:
            raise InputError(f"{path} is not an Excel workbook. Save it again as .xlsx or CSV.") from error
        for sheet in book.worksheets:
            yield "", _filled(sheet.iter_rows(values_only=True))
        return
    if path.suffix.lower() == ".parquet":
        import pandas
        import pyarrow.parquet

        content = read_bytes(path)
        try:
            if faults is None:
                rows_of_file = _frame_rows(pandas.read_parquet(io.BytesIO(content)))
            else:
                stored = pyarrow.parquet.read_table(io.BytesIO(content))
                rows_of_file = _filled([stored.column_names, *_arrow_rows(path, stored, 2, faults)])
        except (ValueError, OSError) as error:
            raise InputError(f"{path} is not a whole Parquet file. Save it again.") from error
        yield "", rows_of_file
        return
    lines = _lines_apart(path) if private else io.StringIO(read_text(path), newline="").readlines()
    if declared := _declared_delimiter("".join(lines[:1])):
        lines[0] = ""
    for delimiter in declared or _DELIMITERS:
        try:
            rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"{path} cannot be read as a table: {error}. Check its quotes.") from error
        spans_lines = len(rows) < len(lines)
        yield delimiter, _filled(_with_right_quotes(path, rows, lines, delimiter) if private and spans_lines else rows)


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


def _frame_rows(frame: Any) -> Iterator[Row]:
    frame = frame.reset_index() if any(frame.index.names) else frame
    return _filled([list(frame.columns), *frame.astype(object).where(frame.notna(), None).to_numpy().tolist()])


def _filled(rows: Iterable[Sequence[object]]) -> Iterator[Row]:
    for number, row in enumerate(rows, 1):
        cells = [as_cell(value) for value in row]
        if any(cell != "" for cell in cells):
            yield number, cells


def as_cell(value: object) -> Cell:
    """A value from a file or a data frame as a finite float, or else as trimmed text. None and NaN are empty."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        if math.isfinite(value):
            return float(value) + 0.0  # −0 equals 0, so a cache would let one cell decide how another is read
        return "" if math.isnan(value) else str(value)
    if isinstance(value, datetime):  # as a CSV file has it
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else unicodedata.normalize("NFC", str(value).strip())


@lru_cache(maxsize=2**16)
def _readings(cell: Cell) -> dict[str, float]:
    """The cell's value under each decimal mark that fits it."""
    if isinstance(cell, float):
        return {".": cell, ",": cell}
    text = cell
    if not (text[:1].isdigit() and text[-1:].isdigit()):
        text = "".join(c for c in _DECORATION.sub("", text) if unicodedata.category(c) != "Sc").strip()
        text = re.sub(r"^\((.*)\)$", r"-\1", text).replace("−", "-")
    scale = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").strip()
    found = {}
    for mark, spelling in _SPELLINGS.items():
        if spelling.fullmatch(text):
            value = float(re.sub(rf"[^\d{mark}eE+-]", "", text).replace(",", ".")) / scale
            if math.isfinite(value):
                found[mark] = value
    return found
