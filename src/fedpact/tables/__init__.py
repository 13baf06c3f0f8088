"""Tables as people save them: delimited text, a workbook or Parquet, with titles, blanks and local number formats."""

from fedpact.tables.cells import (
    Cell,
    as_cell,
    as_text,
    column_key,
    is_missing,
    is_scale,
    lone_number,
    mostly_numbers,
    plain_name,
    readings_of,
    unit_of,
)
from fedpact.tables.layouts import FileKeys
from fedpact.tables.reading import frame_table, read_rows_apart, read_table
from fedpact.tables.table import Table
from fedpact.tables.text import is_unicode, parse_toml, read_bytes, read_text

__all__ = [
    "Cell",
    "FileKeys",
    "Table",
    "as_cell",
    "as_text",
    "column_key",
    "frame_table",
    "is_missing",
    "is_scale",
    "is_unicode",
    "lone_number",
    "mostly_numbers",
    "parse_toml",
    "plain_name",
    "read_bytes",
    "read_rows_apart",
    "read_table",
    "read_text",
    "readings_of",
    "unit_of",
]
