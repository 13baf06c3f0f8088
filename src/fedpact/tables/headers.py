"""A table's header, found without a look at any row below it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path

from fedpact.errors import InputError
from fedpact.tables.cells import as_cell, as_text, column_key
from fedpact.tables.delimited import DELIMITERS, QuoteError, text_layouts
from fedpact.tables.layouts import HEADER_WITHIN, FileKeys, Layout, kind_of
from fedpact.tables.reading import has_columns, no_header
from fedpact.tables.typed import parquet_names
from fedpact.tables.workbooks import sheet_layouts


def header_of(path: Path, keys: FileKeys, required: Sequence[str] = ()) -> list[str]:
    """The names in the first row that has all `required` ones. With none, in the first that has several cells."""
    rows: Iterable[list[str]]
    if (kind := kind_of(path)) == "parquet":
        rows = [[as_text(as_cell(name)) for name in parquet_names(path)]]
    elif kind == "workbook":
        rows = (row for layout in sheet_layouts(path, keys, [], private=True) for row in _first_rows(layout))
    elif required:
        rows = (
            row for each in text_layouts(path, keys, partial(has_columns, required), []) for row in _first_rows(each)
        )
    else:
        rows = _widest_splits(path, keys)
    seen: list[str] = []
    for row in rows:
        if has_columns(required, row) if required else len(row) > 1:
            return row
        seen = seen if len(seen) > 1 else row
    if required:
        raise no_header(path, required, [column_key(name) for name in seen])
    raise InputError(f"{path} has no header with several columns. Add one.")


def _first_rows(layout: Layout) -> Iterator[list[str]]:
    with suppress(QuoteError):
        for _, cells in islice(layout.rows, HEADER_WITHIN):
            yield [as_text(cell) for cell in cells if cell != ""]


def _widest_splits(path: Path, keys: FileKeys) -> Iterator[list[str]]:
    """Each of the first rows, split at the separator that gives it most cells."""
    layouts = [_first_rows(layout) for layout in text_layouts(path, keys, lambda _: False, [])]
    for splits in zip_longest(*layouts, fillvalue=list[str]()):
        has_words = [[name for name in names if name.strip(DELIMITERS)] for names in splits]
        yield max(has_words, key=len)
