"""Tables as people save them: delimited text or a workbook, with titles, blanks and local number formats."""

from fedpact.tables.cells import Cell, as_cell, as_text, column_key, is_missing, lone_number, mostly_numbers
from fedpact.tables.reading import frame_table, read_rows_apart, read_table
from fedpact.tables.table import Table
from fedpact.tables.text import read_bytes, read_text

__all__ = [
    "Cell",
    "Table",
    "as_cell",
    "as_text",
    "column_key",
    "frame_table",
    "is_missing",
    "lone_number",
    "mostly_numbers",
    "read_bytes",
    "read_rows_apart",
    "read_table",
    "read_text",
]
