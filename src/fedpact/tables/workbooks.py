"""The sheets of an Excel workbook, as its user sees them."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from fedpact.errors import InputError, suggest
from fedpact.tables.cells import Cell, Row, as_cell
from fedpact.tables.layouts import FileKeys, Layout

_MOST_UNPACKED = 2**31  # bytes
_BROKEN = "broken"
_UNREADABLE = {"f": "is a formula with no stored result", _BROKEN: "holds a value that cannot be read"}


@contextmanager
def _named_errors(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which are not read
            yield
    except InputError:
        raise
    except Exception as error:  # a damaged archive fails in zipfile, zlib, the XML parser or openpyxl
        raise InputError(f"{path} is cut off, or is not an Excel workbook. Save it again as .xlsx or CSV.") from error


def sheet_layouts(path: Path, keys: FileKeys, faults: list[str] | None, *, private: bool) -> Iterator[Layout]:
    """The named sheet, or else the visible ones, from the one that opens."""
    import openpyxl

    with path.open("rb") as file:
        with _named_errors(path):
            if "[Content_Types].xml" not in ZipFile(file).namelist():
                raise InputError(f"{path} is a ZIP archive, and no workbook. Unpack it, and name the table inside.")
            if sum(member.file_size for member in ZipFile(file).infolist()) > _MOST_UNPACKED:
                raise InputError(f"{path} unpacks to more than the limit of 2 GiB. Save it as CSV or Parquet.")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            sheets.sort(key=lambda sheet: sheet is not book.active)
        if keys.sheet:
            sheets = [sheet for sheet in book.worksheets if sheet.title.casefold() == keys.sheet.casefold()]
            if not sheets:
                raise InputError(f"{path} has no sheet {keys.sheet!r}. {suggest(keys.sheet, book.sheetnames)}")
        for sheet in sheets:
            layout = Layout("", iter(()), sheet=sheet.title)
            layout.rows = _rows(path, book, sheet, layout, faults)
            merged = _merged_cells(path, sheet)
            if merged and not private:  # no private row may settle what another holds
                layout.rows = _with_merged(layout.rows, merged)
            if tall := next((cells.coord for cells in merged if cells.max_row > cells.min_row), None):
                rows = "their first row alone" if private else "each of their rows"
                layout.row_notes.append(f"In {path.name}, merged cells such as {tall} count for {rows}.")
            if others := [other.title for other in sheets if other is not sheet]:
                layout.notes.append(
                    f"Of {path.name}, only the sheet “{sheet.title}” was read.{keys.mend('sheet', others[0])}"
                )
            yield layout


def _rows(path: Path, book: Any, sheet: Any, layout: Layout, faults: list[str] | None) -> Iterator[Row]:
    """openpyxl's public reader trusts the stated size, pads every row, and takes a formula for an empty cell."""
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

    class Parser(WorkSheetParser):  # type: ignore[misc]
        def parse_cell(self, element: Any) -> dict[str, Any]:
            try:
                cell = super().parse_cell(element)
            except (ValueError, LookupError, OverflowError):  # such as letters where a number is stored
                return {"row": self.row_counter, "column": self.col_counter, "value": None, "data_type": _BROKEN}
            lacks_result = (
                cell["value"] is None and cell["data_type"] != "str" and element.find(FORMULA_TAG) is not None
            )
            return cell | {"data_type": "f"} if lacks_result else cell

    formats = {"date_formats": book._date_formats, "timedelta_formats": book._timedelta_formats}
    with _named_errors(path), sheet._get_source() as source:
        parser = Parser(source, sheet._shared_strings, data_only=True, epoch=book.epoch, **formats)
        for number, stored in parser.parse():
            cells = [
                ReadOnlyCell(sheet, **cell)
                for cell in stored
                if cell["value"] is not None or cell["data_type"] in _UNREADABLE
            ]
            if bad := next((cell for cell in cells if cell.data_type in _UNREADABLE), None):
                fault = (
                    f"{path}, cell {bad.coordinate} {_UNREADABLE[bad.data_type]}. Open the workbook in a spreadsheet "
                    "program, and save it."
                )
                if faults is None:
                    raise InputError(fault)
                faults.append(fault)
                continue
            for cell in cells:
                if cell._style_id and cell.data_type == "n" and (sign := _sign_in(cell.number_format)):
                    layout.signs.setdefault(cell.column - 1, {}).setdefault(sign, number)
            shown = {cell.column - 1: value for cell in cells if (value := _shown(cell)) != ""}
            if shown:
                yield number, [shown.get(place, "") for place in range(max(shown) + 1)]
        for kind, sizes in (("row", parser.row_dimensions), ("column", parser.column_dimensions)):
            if hidden := [name for name, size in sizes.items() if size.get("hidden") in ("1", "true")]:
                layout.row_notes.append(f"In {path.name}, hidden {kind}s such as {hidden[0]} are read like the others.")


@lru_cache(maxsize=256)
def _sign_in(number_format: str) -> str:
    """The currency, unit or % that this format shows beside a positive number."""
    positive = re.sub(r"[_*].", "", number_format.partition(";")[0])  # these pad a cell
    positive = re.sub(r"\[(?:\$([^\]-]*))?[^\]]*\]", lambda found: f'"{found[1] or ""}"', positive)
    parts = re.findall(r'"([^"]*)"|\\(.)|([%$€£¥])', positive)
    return "".join(map("".join, parts)).strip(" -()")


def _merged_cells(path: Path, sheet: Any) -> list[Any]:
    """They are listed after the rows, and a search of the bytes is far quicker than parsing those twice."""
    from openpyxl.worksheet.cell_range import CellRange

    names, tail = set(), b""
    with _named_errors(path), sheet._get_source() as source:
        while block := source.read(2**20):
            names.update(re.findall(rb'<(?:\w+:)?mergeCell ref="([A-Z0-9:]+)"', tail + block))
            tail = block[-100:]
        ranges = [CellRange(name.decode()) for name in names]
    return sorted(ranges, key=lambda cells: (cells.min_row, cells.min_col))


def _with_merged(rows: Iterator[Row], merged: list[Any]) -> Iterator[Row]:
    starting = defaultdict(list)
    for cells in merged:
        starting[cells.min_row].append(cells)
    spanning: dict[int, tuple[int, Cell]] = {}  # by column: the last row, and the value
    under_one_header: set[range] = set()  # elsewhere a number that is merged across columns holds for each
    for number, stored in rows:
        row = dict(enumerate(stored)) | {place: value for place, (last, value) in spanning.items() if number <= last}
        for cells in starting[number]:
            value = row.get(cells.min_col - 1, "")
            columns = range(cells.min_col - 1, cells.max_col)
            if isinstance(value, str):
                under_one_header.add(columns)
            for place in columns[:1] if columns in under_one_header else columns:
                row[place], spanning[place] = value, (cells.max_row, value)
        yield number, [row.get(place, "") for place in range(max(row) + 1)]


def _shown(cell: Any) -> Cell:
    """A whole number that is formatted with leading zeros is a code, such as 007."""
    if type(cell.value) is int and cell._style_id and re.fullmatch("00+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return as_cell(cell.value)
