"""A folder of exports as one table. Only their headers decide how they are put together."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from fedpact.data.sources import data_files
from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.owner.equal_rows import new_rows, overlaps, row_hashes
from fedpact.tables import FileKeys, Table, column_key, read_table
from fedpact.tables.headers import header_of
from fedpact.tables.parts import joined
from fedpact.tables.reading import has_columns
from fedpact.tables.stored import check_size

EqualRows = Literal["keep", "drop"]
_DESCRIBED = "the data set's description"


class Joined(NamedTuple):
    """All rows, the faults of those that could not be split, and a line on each export's place among them."""

    table: Table
    faults: list[str]
    places: list[str]


def shared_headers(folder: Path, keys: FileKeys, columns: Sequence[str], label: Sequence[str]) -> list[str]:
    """Those that all exports have. They may differ only in others than the listed `columns`."""
    return _shared({file: header_of(file, keys, columns or label) for file in _exports(folder)}, columns)


def join_exports(
    folder: Path, keys: FileKeys, columns: Sequence[str], label: Sequence[str], equal_rows: EqualRows | None
) -> Joined:
    """In the order of their names. With no word on `equal_rows`, exports that overlap are refused."""
    headers, faults = {file: header_of(file, keys, columns or label) for file in _exports(folder)}, list[str]()
    shared, tables = _shared(headers, columns), list[Table]()
    for file, names in headers.items():
        own = [name for name in names if column_key(name) in map(column_key, shared)]
        tables.append(_in_order(read_table(file, own, keys=keys, private=True, faults=faults), shared))
        check_size(folder, sum(map(len, tables)), len(shared))
    delimiter, tables = _delimiter(tables, keys), _without_overlap(tables, equal_rows)
    signs, places, first = dict[int, dict[str, int]](), [], 2
    for table in tables:
        for place, shown in table.shown_signs.items():
            signs[place] = dict.fromkeys(shown, first) | signs.get(place, {})
        places += [f"Rows {first} to {first + len(table) - 1} are from {table.path.name}."] * bool(len(table))
        first += len(table)
    whole = replace(
        joined(*tables),
        path=folder,
        row_numbers=np.arange(2, first),
        delimiter=delimiter,
        encoding=keys.encoding or "utf-8",
        notes=(*_unread(folder), *(note for table in tables for note in table.notes)),
        shown_signs=signs,
    )
    return Joined(whole, faults, places)


def _exports(folder: Path) -> list[Path]:
    if not (files := data_files(folder)):
        raise InputError(f"{folder} holds no export. Put CSV files, workbooks or Parquet files there.")
    if arrays := [file for file in files if file.suffix.lower() == ".npz"]:
        raise InputError(f"{arrays[0]} holds arrays, and only tables are joined. Name that file itself, or move it.")
    return files


def _unread(folder: Path) -> list[str]:
    others = sorted(file.name for file in {*folder.iterdir()} - {*data_files(folder)} if file.name[0] not in ".~")
    return [f"These in {folder.name} are not read: {', '.join(others[:10])}."] * bool(others)


def _shared(headers: dict[Path, list[str]], columns: Sequence[str]) -> list[str]:
    (first, names), keys = next(iter(headers.items())), {file: [*map(column_key, row)] for file, row in headers.items()}
    for file, own in keys.items():
        if twice := [key for key in own if own.count(key) > 1]:
            raise InputError(f"{file} has two columns named {twice[0]!r}. Remove or rename one.")
        for having, lacking in ((first, file), (file, first)):
            for name in headers[having]:
                if column_key(name) not in keys[lacking] and (not columns or _is_listed(name, columns)):
                    raise InputError(
                        f"{having} has the column {name[:60]!r}, and {lacking.name} has not. Give all exports the same "
                        f"header, or list the columns that count as columns in {_DESCRIBED}."
                    )
    return [name for name in names if all(column_key(name) in own for own in keys.values())]


def _is_listed(name: str, columns: Sequence[str]) -> bool:
    return any(has_columns([column], [name]) for column in columns)


def _in_order(table: Table, headers: list[str]) -> Table:
    places = [table.keys.index(column_key(name)) for name in headers]
    signs = {new: table.shown_signs[old] for new, old in enumerate(places) if old in table.shown_signs}
    stored = [table.column(place) for place in places]
    return replace(table, headers=headers, written_headers=(), stored=stored, picked=None, shown_signs=signs)


def _delimiter(tables: Sequence[Table], keys: FileKeys) -> str:
    """It tells how 1,234 is read, so the exports must agree on it unless the mark is stated."""
    having = {table.delimiter: table.path for table in tables if table.delimiter}
    if len(having) > 1 and not keys.decimal:
        (one, first), (other, second) = list(having.items())[:2]
        raise InputError(
            f"{first} has {one!r} between its cells, and {second.name} has {other!r}, so their numbers may be written "
            f'in two ways. Save them alike, or state decimal = "." or "," in {_DESCRIBED}.'
        )
    return next(iter(having), "")


def _without_overlap(tables: list[Table], equal_rows: EqualRows | None) -> list[Table]:
    if equal_rows == "keep":
        return tables
    hashes = [row_hashes(table) for table in tables]
    if equal_rows == "drop":
        return [table.take(rows) for table, rows in zip(tables, new_rows(hashes), strict=True)]
    mend = (
        f'say in {_DESCRIBED} what they are: equal_rows = "drop" for copies from an earlier export, or "keep" for '
        "different persons"
    )
    for one, other, count in overlaps(hashes):
        raise InputError(
            f"{tables[one].path} and {tables[other].path.name} have {count:,} rows in common. A person who is in both "
            f"would be two rows, and an ε is for one. Remove the copies, or {mend}."
        )
    if repeats := sum(map(len, hashes)) - len(set().union(*hashes)):
        warn(
            f"In {tables[0].path.parent}, rows equal an earlier one ({repeats:,} in all). An ε for one row does not "
            f"hold for a person who has two. Remove any copies, or {mend}."
        )
    return tables
