"""Tables as people save them: delimited text, a workbook or Parquet, with titles, blanks and local number formats."""

from fedpact.tables.categories import category_places, natural_order
from fedpact.tables.cells import (
    Cell,
    as_cell,
    as_text,
    column_key,
    is_missing,
    is_scale,
    mostly_numbers,
    plain_name,
    readings_of,
    unit_of,
)
from fedpact.tables.faults import Faults
from fedpact.tables.layouts import FileKeys
from fedpact.tables.reading import frame_table, read_table
from fedpact.tables.table import Table
from fedpact.tables.text import parse_toml, read_bytes, read_text, read_toml
from fedpact.tables.units import unit_fault

__all__ = [
    "Cell",
    "Faults",
    "FileKeys",
    "Table",
    "as_cell",
    "as_text",
    "category_places",
    "column_key",
    "frame_table",
    "is_missing",
    "is_scale",
    "mostly_numbers",
    "natural_order",
    "parse_toml",
    "plain_name",
    "read_bytes",
    "read_table",
    "read_text",
    "read_toml",
    "readings_of",
    "unit_fault",
    "unit_of",
]
