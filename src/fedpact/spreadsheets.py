"""Tables as CSV files that a spreadsheet opens safely."""

import csv
import io
from collections.abc import Mapping, Sequence

from fedpact.names import visible


def spreadsheet_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    text = visible(text)
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "'")) else text


def csv_bytes(rows: Sequence[Mapping[str, object]]) -> bytes:
    """Excel needs the byte order mark. It falls on a first column "row", so that no reader finds it in another."""
    text = io.StringIO()
    columns = list(dict.fromkeys(key for row in rows for key in row))
    lines: list[list[object]] = [
        ["row", *columns],
        *([number, *map(row.get, columns)] for number, row in enumerate(rows, 1)),
    ]
    csv.writer(text).writerows([spreadsheet_text(v) if isinstance(v, str) else v for v in line] for line in lines)
    return text.getvalue().encode("utf-8-sig")
