"""The ways in which a file can be split into rows: text with each separator, or each sheet of a workbook."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from fedpact.errors import InputError
from fedpact.tables.cells import Row
from fedpact.tables.columns import tidy_cells
from fedpact.tables.text import WESTERN, encoding_of, lines_apart, lines_of, read_bytes

DELIMITERS = ",;\t|"
WORKBOOKS = (".xlsx", ".xlsm")
_LONGEST_CELL = 2**20
_OTHER_FORMATS = {  # none looks past the first line, where a private row could be
    rb"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls), or one with a password",
    rb"PK.{28}mimetypeapplication/vnd\.oasis": "an OpenDocument file (.ods)",
    rb"\x1f\x8b|\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd|7z\xbc\xaf": "packed with gzip or the like",
    rb"ARROW1|FEA1": "a Feather file",
    rb"SQLite format": "a database",
    rb"%PDF": "a PDF file",
    rb"(\xef\xbb\xbf)?\s*(\[\s*)*(\{\s*\"|\[\s*[\"\d\]])": "JSON",
    rb"(\xef\xbb\xbf)?\s*<(!doctype|\?xml|html|table)": "HTML or XML",
    rb"\s*(```|\|[^\n]*\|\s*\n)": "Markdown",
}


@dataclass(frozen=True)
class FileKeys:
    """What a scenario states about a table's file. `section` is where, for messages."""

    section: str = ""
    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None

    def mend(self, key: str, value: str) -> str:
        """The words that tell how to state a key, if one can be stated for this file."""
        return f' If that is wrong, set {self.section}.{key} = "{value}".' if self.section else ""


@dataclass
class Layout:
    """One way to read a file."""

    delimiter: str
    rows: Iterator[Row]
    notes: list[str] = field(default_factory=list)
    row_notes: list[str] = field(default_factory=list)
    """Those that depend on what the rows hold. Like `signs`, they are complete once the rows have been read."""
    signs: dict[int, dict[str, int]] = field(default_factory=dict)
    """By a column's place: each unit that a workbook shows beside its numbers, with the first row that has it."""


def kind_of(path: Path) -> str:
    """ "workbook", "parquet" or "text", by what the file holds. Any other kind is named and refused."""
    start = read_bytes(path, 4096)
    for pattern, name in _OTHER_FORMATS.items():
        if re.match(pattern, start, re.DOTALL | re.IGNORECASE):
            raise InputError(f"{path} is {name}, which is not read. Save it as CSV or .xlsx.")
    if start.startswith(b"PK\x03\x04") or path.suffix.lower() in WORKBOOKS:
        return "workbook"
    return "parquet" if start.startswith(b"PAR1") or path.suffix.lower() == ".parquet" else "text"


def text_layouts(path: Path, keys: FileKeys, private: bool) -> Iterator[Layout]:
    """A line such as `sep=;` leaves just one."""
    notes = []
    lines: Callable[[], Iterator[str]] = partial(lines_apart, path, keys.encoding)
    if not private:
        encoding = keys.encoding or encoding_of(path, f", or set {keys.section}.encoding" if keys.section else "")
        lines = partial(lines_of, path, encoding)
        if encoding == WESTERN and not keys.encoding:
            notes.append(f"{path.name} is not UTF-8, and was read as Windows-1252.{keys.mend('encoding', 'cp1250')}")
    declared = declared_delimiter(next(lines(), ""))
    for delimiter in declared or DELIMITERS:
        yield Layout(delimiter, _text_rows(path, lines(), delimiter, first=2 if declared else 1), list(notes))


def declared_delimiter(first_line: str) -> str | None:
    """The separator that a first line such as `sep=;` names."""
    declared = re.match(r'"?sep=(.)', first_line, re.IGNORECASE)
    return declared[1] if declared else None


def _text_rows(path: Path, lines: Iterator[str], delimiter: str, first: int) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    used: list[str] = []

    def noted() -> Iterator[str]:
        for line in lines:
            used.append(line)
            yield line

    number, line, is_spaced = 0, 1, None
    try:
        for number, cells in enumerate(csv.reader(noted(), delimiter=delimiter, skipinitialspace=True), 1):
            if is_spaced is None and len(cells) > 1:
                is_spaced = used[0].count(f"{delimiter} ") >= len(cells) - 1
            if len(used) > 1 and _swallows_rows(used, cells, delimiter, bool(is_spaced)):
                raise csv.Error
            line += len(used)
            used.clear()
            if number >= first and any(tidy := tidy_cells(cells)):
                yield number, tidy
    except csv.Error:
        raise QuoteError(
            f"{path}, line {line} has a quote that is not closed, or a huge cell. Close or remove it."
        ) from None


class QuoteError(InputError):
    """With another separator, the same quotes may be right."""


def _swallows_rows(lines: list[str], cells: list[str], delimiter: str, is_spaced: bool) -> bool:
    """Whether a row that spans `lines` comes from a stray quote: it is never closed, or holds what look like rows."""
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    # Prose has a space after its commas, and the cells of a row seldom do unless the header `is_spaced`.
    mark, gaps = re.escape(delimiter), len(cells) - 1
    if gaps and all(len(re.findall(f"{mark}(?! )", line)) == gaps for line in lines):
        return True
    separator = f"{mark}(?!$)" if is_spaced else f"{mark}(?! |$)"
    like_rows = [len(re.findall(separator, line.rstrip())) == gaps for line in lines if line.strip()]
    fewest = 2 if gaps > 1 and not is_spaced and like_rows[0] and like_rows[-1] else 3
    return gaps > 0 and sum(like_rows) >= max(fewest, 0.6 * len(like_rows))
