"""A table that has been split into cells, as an Arrow file. Each cell stays the text or the number that it was."""

from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fedpact.errors import InputError
from fedpact.formats.reading import read_format
from fedpact.records import Record
from fedpact.tables.arrow import empty_texts, to_arrow, to_numpy
from fedpact.tables.stored import StoredColumn, of_values
from fedpact.tables.table import Table

FORMAT = 1
_KEY = b"fedpact"


class _About(Record):
    format: int = FORMAT
    headers: list[str]
    delimiter: str
    encoding: str | None
    notes: tuple[str, ...]
    signs: dict[int, dict[str, int]]
    faults: list[str]


def write_snapshot(file: BinaryIO, table: Table, faults: list[str]) -> None:
    """With the `faults` of the rows that could not be split."""
    import pyarrow

    arrays = {}
    for place, header in enumerate(table.headers):
        column = table.column(place)
        if column.values is not None and np.isinf(column.values).any():  # beside texts, all values must be finite
            column = of_values(column.cells(), table.path)
        arrays[f"{place} {header}"] = empty_texts(len(table)) if column.texts is None else column.texts
        if column.values is not None:
            arrays[f"{place}#"] = to_arrow(column.values.astype(float))
    about = _About(
        headers=table.headers,
        delimiter=table.delimiter,
        encoding=table.encoding,
        notes=table.notes,
        signs={place: dict(signs) for place, signs in table.shown_signs.items()},
        faults=faults,
    )
    whole = pyarrow.table(arrays, metadata={_KEY: about.model_dump_json()})
    with pyarrow.ipc.new_file(file, whole.schema) as writer:
        writer.write(whole)


def read_snapshot(path: Path) -> tuple[Table, list[str]]:
    """The table, with its headers as they were written, and the faults that came with it."""
    import pyarrow

    try:
        with pyarrow.OSFile(str(path)) as file:
            whole = pyarrow.ipc.open_file(file, options=pyarrow.ipc.IpcReadOptions(use_threads=False)).read_all()
        about = read_format(path, _About, (whole.schema.metadata or {})[_KEY], FORMAT)
        columns = [StoredColumn(whole[f"{at} {name}"].combine_chunks()) for at, name in enumerate(about.headers)]
    except (OSError, KeyError, pyarrow.ArrowException) as error:
        raise InputError(f"{path} is damaged, or is no snapshot. Restore it, or name another file.") from error
    columns = [
        replace(column, values=to_numpy(whole[f"{place}#"])) if f"{place}#" in whole.column_names else column
        for place, column in enumerate(columns)
    ]
    table = Table(
        path,
        about.headers,
        columns,
        np.arange(len(whole)) + 2,
        about.delimiter,
        encoding=about.encoding,
        notes=about.notes,
        shown_signs=about.signs,
    )
    return table, about.faults
