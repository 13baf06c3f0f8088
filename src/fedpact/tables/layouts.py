"""What kind of file holds a table, and one way to split it into rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from fedpact.errors import InputError
from fedpact.tables.cells import Row
from fedpact.tables.text import WESTERN, first_bytes

DateOrder = Literal["day", "month"]
HEADER_WITHIN = 50  # rows
SNAPSHOT = ".snapshot"
WORKBOOKS = (".xlsx", ".xlsm")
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
    """What is stated about a table's file. `section` is where in a scenario, for messages."""

    section: str = ""
    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    usual_encoding: str = WESTERN
    """That of a file which is not Unicode, if none is stated and its bytes may be looked at."""
    date_order: DateOrder | None = None
    """Which comes first in dates such as 03/04/2021."""

    def mend(self, key: str, value: str) -> str:
        """The words that tell how to state a key, if one can be stated for this file."""
        return f' If that is wrong, set {self.section}.{key} = "{value}".' if self.section else ""


@dataclass
class Layout:
    """One way to read a file: text with one separator, or one sheet of a workbook."""

    delimiter: str
    rows: Iterator[Row]
    notes: list[str] = field(default_factory=list)
    row_notes: list[str] = field(default_factory=list)
    """Those that depend on what the rows hold. Like `signs`, they are complete once the rows have been read."""
    signs: dict[int, dict[str, int]] = field(default_factory=dict)
    """By a column's place: each unit that a workbook shows beside its numbers, with the first row that has it."""
    encoding: str | None = None
    sheet: str | None = None


def kind_of(path: Path) -> str:
    """ "workbook", "parquet", "snapshot" or "text", by what the file holds. Any other kind is named and refused."""
    start = first_bytes(path, 4096)
    if path.suffix == SNAPSHOT:
        return "snapshot"
    for pattern, name in _OTHER_FORMATS.items():
        if re.match(pattern, start, re.DOTALL | re.IGNORECASE):
            raise InputError(f"{path} is {name}, which is not read. Save it as CSV or .xlsx.")
    if start.startswith(b"PK\x03\x04") or path.suffix.lower() in WORKBOOKS:
        return "workbook"
    return "parquet" if start.startswith(b"PAR1") or path.suffix.lower() == ".parquet" else "text"
