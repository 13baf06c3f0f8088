"""The rows of a text file, such as CSV."""

import codecs
import csv
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from fedpact.errors import InputError
from fedpact.tables.cells import Row
from fedpact.tables.layouts import HEADER_WITHIN, FileKeys, Layout
from fedpact.tables.stored import tidy_cells
from fedpact.tables.text import MAX_BYTES, UNDECODED, WESTERN, encoding_of, lines_of, marked_encoding

DELIMITERS = ",;\t|"
_MOST_LIKE_ROWS = 10  # lines in one cell. More are taken for other persons' rows.
_LONGEST_CELL = 2**20
_SHIFTING = re.compile(r"iso2022|hz|utf-7|.*escape")  # encodings in which a line can change the next one's letters


class QuoteError(InputError):
    """With another separator, the same quotes may be right."""


def text_layouts(
    path: Path, keys: FileKeys, is_header: Callable[[list[str]], bool], faults: list[str] | None
) -> Iterator[Layout]:
    """That whose header ends first, so that no row below it can settle the separator. With no header, all.

    With `faults`, no row decides whether or how another is read: the encoding is not looked for, and a row that is
    well-formed but cannot be used is named there.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))  # or one huge cell would end the reading
    encoding, notes = _encoding(path, keys, look=faults is None), []
    if encoding == WESTERN and not keys.encoding:
        notes.append(f"{path.name} is not UTF-8, and was read as Windows-1252.{keys.mend('encoding', 'cp1250')}")
    first_lines = list(islice(lines_of(path, encoding, strict=False), 20 * HEADER_WITHIN))
    declared = re.match(r'"?sep=(.)', "".join(first_lines[:1]), re.IGNORECASE)
    delimiters = declared[1] if declared else DELIMITERS
    ends = {mark: end for mark in delimiters if (end := _end_of_header(first_lines, mark, is_header))}
    for delimiter in min(ends, key=ends.__getitem__, default=delimiters):
        lines, first = lines_of(path, encoding, strict=faults is None), 2 if declared else 1
        rows = _records(path, lines, delimiter, first, faults if ends else None)
        yield Layout(delimiter, rows, list(notes), encoding=encoding)


def _encoding(path: Path, keys: FileKeys, *, look: bool) -> str:
    known = marked_encoding(path) or keys.encoding
    if look:
        return known or encoding_of(path, keys.usual_encoding, f", or set {keys.section}.encoding" * bool(keys.section))
    if known and _SHIFTING.match(codecs.lookup(known).name):
        raise InputError(f"In {known}, one private row of {path} could change another. Save it as UTF-8.")
    return known or "utf-8"


def rows_not_in_utf8(path: Path, delimiter: str) -> list[int]:
    """The numbers of the rows with bytes that are no text in UTF-8."""
    rows = csv.reader(lines_of(path, "utf-8", strict=False), delimiter=delimiter, skipinitialspace=True)
    return [number for number, cells in enumerate(rows, 1) if UNDECODED in "".join(cells)]


def _end_of_header(lines: list[str], delimiter: str, is_header: Callable[[list[str]], bool]) -> int | None:
    """The number of its last line. Its cells may span lines."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):
        for cells in islice(filter(any, map(tidy_cells, reader)), HEADER_WITHIN):
            if is_header(cells):
                return reader.line_num
    return None


def _records(path: Path, lines: Iterator[str], delimiter: str, first: int, faults: list[str] | None) -> Iterator[Row]:
    """The rows from the number `first` on. A cell in quotes may span lines.

    A quote that is not closed always raises, as nothing tells where the rows below it begin.
    """
    used: list[str] = []

    def noted() -> Iterator[str]:
        for line in chain(lines, [""]):  # a quote that the last line leaves open takes the empty one in
            used.append(line)
            yield line

    line, is_spaced = 1, None
    for number, cells in enumerate(csv.reader(noted(), delimiter=delimiter, skipinitialspace=True), 1):
        if is_spaced is None and len(cells) > 1:
            is_spaced = used[0].count(f"{delimiter} ") >= len(cells) - 1
        fault = None
        if len(used) > 1 or len(used[0]) > _LONGEST_CELL:
            if len(used) > 1 and not _is_closed(used, delimiter):
                raise QuoteError(f"{path}, line {line} has a quote that is not closed. Close or remove it.")
            if max(map(len, cells)) > _LONGEST_CELL:
                fault = f"{path}, line {line} has a quote that is closed too late, or a huge cell. Mend it."
            elif len(used) > 1 and _holds_rows(used, cells, delimiter, bool(is_spaced)):
                fault = (
                    f"{path}, line {line} has a quote that is not closed until line {line + len(used) - 1}, and takes "
                    "in what look like rows. Close or remove it."
                )
                if len(used) > _MOST_LIKE_ROWS:
                    raise QuoteError(fault)
        line += len(used)
        used.clear()
        if fault and faults is not None:
            faults.append(fault)
        elif fault:
            raise QuoteError(fault)
        elif number >= first and any(tidy := tidy_cells(cells)):
            yield number, tidy


def _is_closed(lines: list[str], delimiter: str) -> bool:
    """Whether each quoted cell of a row ends where a cell can end."""
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def _holds_rows(lines: list[str], cells: list[str], delimiter: str, is_spaced: bool) -> bool:
    """Whether a row that spans `lines` seems to come from two stray quotes."""
    # Prose has a space after its commas, and the cells of a row seldom do unless the header `is_spaced`.
    mark, gaps = re.escape(delimiter), len(cells) - 1
    if gaps and all(len(re.findall(f"{mark}(?! )", line)) == gaps for line in lines):
        return True
    separator = f"{mark}(?!$)" if is_spaced else f"{mark}(?! |$)"
    like_rows = [len(re.findall(separator, line.rstrip())) == gaps for line in lines if line.strip()]
    fewest = 2 if gaps > 1 and not is_spaced and like_rows[0] and like_rows[-1] else 3
    return gaps > 0 and sum(like_rows) >= max(fewest, 0.6 * len(like_rows))
