"""The columns of a Parquet file or a data frame, which know their own types."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fedpact.errors import InputError
from fedpact.tables.arrow import to_numpy
from fedpact.tables.stored import StoredColumn, check_size, of_values, release_unused, repeated

_VALUES_AT_ONCE = 50_000


class TypedColumns(NamedTuple):
    """The headers, their columns, the number of rows, and what was not read."""

    names: list[str]
    columns: list[StoredColumn]
    rows: int
    notes: tuple[str, ...] = ()


def parquet_columns(path: Path, faults: dict[int, str] | None) -> TypedColumns:
    """With `faults`, a value that cannot be read is named there."""
    import pyarrow.parquet

    with _named_errors(path):
        shape = pyarrow.parquet.read_metadata(path)
        groups = (shape.row_group(group).total_byte_size for group in range(shape.num_row_groups))
        check_size(path, shape.num_rows, shape.num_columns, sum(groups) // 2)
        names, nested = _names(path, shape)
        # As dictionaries, long texts that repeat stay as small as they are in the file.
        with pyarrow.parquet.ParquetFile(path, read_dictionary=[name for name in names if name not in nested]) as file:
            columns = [
                StoredColumn(values=np.full(shape.num_rows, np.nan))
                if name in nested
                else _of_arrow(path, file.read([name], use_threads=False).column(0), faults)
                for name in names
            ]
    release_unused()
    return TypedColumns(names, columns, shape.num_rows, _notes(path, nested))


def parquet_names(path: Path) -> list[str]:
    """Its headers."""
    import pyarrow.parquet

    with _named_errors(path):
        return _names(path, pyarrow.parquet.read_metadata(path))[0]


def parquet_parts(path: Path, size: Callable[[int], int]) -> Iterator[tuple[int, TypedColumns, Any]]:
    """How many rows came before each part, its columns, and its Arrow batch. `size` gives its rows from its columns."""
    import pyarrow.parquet

    with _named_errors(path), pyarrow.parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
        (names, nested), first = _names(path, file.metadata), 0
        if not file.metadata.num_rows:
            raise InputError(f"{path} has a header but no rows. Add some.")
        for batch in file.iter_batches(size(len(names)), columns=names, use_threads=False):
            columns = [
                StoredColumn(values=np.full(len(batch), np.nan))
                if name in nested
                else _of_arrow(path, pyarrow.chunked_array([batch.column(name)]), None, first)
                for name in names
            ]
            yield first, TypedColumns(names, columns, len(batch), _notes(path, nested)), batch
            first += len(batch)


@contextmanager
def _named_errors(path: Path) -> Iterator[None]:
    import pyarrow

    try:
        yield
    except InputError:
        raise
    except (ValueError, OSError, pyarrow.ArrowException) as error:
        raise InputError(f"{path} is not a whole Parquet file. Save it again.") from error


def _names(path: Path, shape: Any) -> tuple[list[str], list[str]]:
    """Of all columns, and of those that hold lists or records."""
    import pyarrow

    fields = [field for field in shape.schema.to_arrow_schema() if not field.name.startswith("__index_level_")]
    if len({field.name for field in fields}) < len(fields):
        raise InputError(f"{path} has two columns of one name. Rename one.")
    return [field.name for field in fields], [field.name for field in fields if pyarrow.types.is_nested(field.type)]


def _notes(path: Path, nested: list[str]) -> tuple[str, ...]:
    return tuple(f"In {path.name}, the column {name} holds lists or records, and is taken as empty." for name in nested)


def _of_arrow(path: Path, column: Any, faults: dict[int, str] | None, start: int = 0) -> StoredColumn:
    import pyarrow

    if pyarrow.types.is_integer(column.type) or pyarrow.types.is_floating(column.type):
        values = to_numpy(column)
        if pyarrow.types.is_floating(column.type) or not (np.abs(values.astype(float)) > 2**53).any():
            return StoredColumn(values=values)

    if pyarrow.types.is_string(column.type) or pyarrow.types.is_large_string(column.type):
        coded = column.combine_chunks().dictionary_encode(null_encoding="encode")
        with suppress(UnicodeError):  # its row is found below
            return repeated(of_values(coded.dictionary.to_pylist(), path), to_numpy(coded.indices), path)

    def python_values(part: Any, first: int) -> Iterator[object]:
        try:
            yield from part.to_pylist() if len(part) <= _VALUES_AT_ONCE else halves(part, first)
        except (ValueError, OverflowError) as error:  # such as the year 0
            if isinstance(error, InputError):
                raise
            if len(part) > 1:
                yield from halves(part, first)
                return
            fault = f"{path}, row {first + 2} has a value that cannot be read ({error}). Mend it."
            if faults is None:
                raise InputError(fault) from error
            faults[first] = fault
            yield None

    def halves(part: Any, first: int) -> Iterator[object]:
        half = len(part) // 2
        yield from python_values(part[:half], first)
        yield from python_values(part[half:], first + half)

    if pyarrow.types.is_dictionary(column.type):
        for chunk in column.chunks:
            is_text = pyarrow.types.is_string(chunk.type.value_type)  # as bytes, one bad value does not raise here
            values = (chunk.dictionary.view(pyarrow.binary()) if is_text else chunk.dictionary).to_pylist()
            lengths = np.array([len(value if isinstance(value, bytes) else str(value)) for value in values] or [0])
            check_size(path, len(column), 1, int(lengths[np.nan_to_num(to_numpy(chunk.indices)).astype(int)].sum()))
    return of_values(python_values(column, start), path)


def frame_columns(frame: Any, path: Path) -> TypedColumns:
    """Of pandas, Arrow or Polars. An index with a name is a column."""
    frame = frame.to_pandas() if hasattr(frame, "to_pandas") else frame
    if any(frame.index.names):
        twice = [name for name in frame.index.names if name in frame.columns]
        frame = frame.reset_index(twice, drop=True) if twice else frame
        frame = frame.reset_index() if any(frame.index.names) else frame
    check_size(path, *frame.shape)
    columns = []
    for _, series in frame.items():
        is_plain = isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf"
        if is_plain and (series.dtype.kind == "f" or not (series.abs() > 2**53).any()):
            columns.append(StoredColumn(values=series.to_numpy(copy=True)))
        elif series.dtype.name in ("str", "string", "category"):  # each spelling is read once
            codes, distinct = series.factorize()
            cells = of_values([None, *distinct.astype(object).tolist()], path)
            columns.append(repeated(cells, codes.astype(np.int64) + 1, path))
        else:
            columns.append(of_values(series.astype(object).where(series.notna(), None).tolist(), path))
    return TypedColumns(list(frame.columns), columns, len(frame))
