"""A table of any length, a part at a time. The limits on a table's size hold for each part."""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fedpact.tables.arrow import empty_texts
from fedpact.tables.delimited import text_layouts
from fedpact.tables.layouts import HEADER_WITHIN, FileKeys, kind_of
from fedpact.tables.reading import find_tables, has_columns, of_columns, read_table
from fedpact.tables.stored import StoredColumn
from fedpact.tables.table import Table
from fedpact.tables.text import WESTERN, marked_encoding
from fedpact.tables.typed import parquet_parts
from fedpact.tables.workbooks import sheet_layouts

MOST_ROWS = 50_000
_MOST_CELLS = 2_000_000


class TablePart(NamedTuple):
    """Some rows in a run. `typed` has them as a Parquet file holds them."""

    table: Table
    typed: Any = None


def table_parts(
    path: Path, required: Sequence[str], optional: Sequence[str], usual_encoding: str, width: int
) -> Iterator[TablePart]:
    """Every row that `read_table` gives with `every_row`. A row counts as at least `width` cells."""

    def size(columns: int) -> int:
        return min(MOST_ROWS, max(1, _MOST_CELLS // max(columns, width)))

    if (kind := kind_of(path)) == "parquet":
        for first, typed, batch in parquet_parts(path, size):
            table = of_columns(path, typed, required, optional)
            yield TablePart(replace(table, row_numbers=table.row_numbers + first), batch)
        return
    if kind == "snapshot":
        yield TablePart(read_table(path, required, optional))
        return
    notes = []
    if kind == "workbook":
        layouts = sheet_layouts(path, FileKeys(), None, private=False)
    else:
        encoding = marked_encoding(path) or ("utf-8" if _is_utf8(path) else usual_encoding)
        notes += [f"{path.name} is not UTF-8, and was read as Windows-1252."] * (encoding == WESTERN)
        layouts = text_layouts(path, FileKeys(encoding=encoding), partial(has_columns, required), None)
    for table, row_notes in find_tables(path, layouts, required, optional, HEADER_WITHIN, None, size):
        yield TablePart(replace(table, notes=(*notes, *table.notes, *row_notes)))


def _is_utf8(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            for _ in codecs.iterdecode(iter(partial(file.read, 2**20), b""), "utf-8"):
                pass
        except UnicodeDecodeError:
            return False
    return True


def joined(*tables: Table) -> Table:
    """The rows of some parts of one file, in a table that holds on to no other rows."""
    columns = [_joined([table.column(place) for table in tables], tables) for place in range(len(tables[0].headers))]
    numbers = np.concatenate([table.row_numbers for table in tables])
    return replace(tables[-1], stored=columns, row_numbers=numbers, picked=None)


def _joined(columns: Sequence[StoredColumn], tables: Sequence[Table]) -> StoredColumn:
    import pyarrow

    pairs, texts, values = list(zip(columns, map(len, tables), strict=True)), None, None
    if any(column.texts is not None for column in columns):
        texts = pyarrow.concat_arrays([empty_texts(size) if c.texts is None else c.texts for c, size in pairs])
    if any(column.values is not None for column in columns):
        values = np.concatenate([np.full(size, np.nan) if c.values is None else c.values for c, size in pairs])
    return StoredColumn(texts, values if values is None or texts is None else values.astype(float))
