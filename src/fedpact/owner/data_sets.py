"""An owner's data sets: where the rows of each are, and how they are read. The home keeps them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, ValidationError

from fedpact.data.sources import holds_images
from fedpact.errors import InputError, suggest
from fedpact.events import warn
from fedpact.files import Location, write_whole
from fedpact.formats.reading import read_format
from fedpact.home import Home
from fedpact.owner.budget import account_for
from fedpact.owner.exports import EqualRows, Joined, join_exports, shared_headers
from fedpact.owner.queries import SqlQuery, checked_url, query_headers
from fedpact.records import Record
from fedpact.scenario.fields import Whole
from fedpact.scenario.table_keys import Encoding
from fedpact.tables import FileKeys, read_text, read_toml
from fedpact.tables.headers import header_of
from fedpact.tables.layouts import DateOrder
from fedpact.tables.reading import has_columns

FORMAT = 1
_FOLDER = "data-sets"
_NAME = r"\w([\w .()-]{0,78}[\w)])?"
_CHOICES = {"account", "person_column", "ignore_columns", "encoding", "sheet", "decimal", "date_order"}
_WANTED = {
    "rows": "a round number above 0",
    "columns": "a list of names",
    "ignore_columns": "a list of names",
    "encoding": "an encoding such as cp1252",
    "decimal": '"." or ","',
    "date_order": '"day" or "month"',
    "equal_rows": '"keep" or "drop"',
}


class DataSet(Record):
    """It has a `path` or `sql`. Nothing in it comes from its rows."""

    model_config = ConfigDict(extra="forbid")

    format: int = FORMAT
    name: str
    path: Path | None = None
    sql: SqlQuery | None = None
    rows: Annotated[Whole, Field(ge=1)] | None = None
    """Roughly how many it has. This is public."""
    columns: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    account: str | None = None
    person_column: str | None = None
    ignore_columns: tuple[str, ...] = ()
    encoding: Encoding | None = None
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: DateOrder | None = None
    equal_rows: EqualRows | None = None

    @property
    def choices(self) -> dict[str, Any]:
        """The arguments of `Dealing.at` by which its snapshot is read."""
        return self.model_dump(include=_CHOICES, exclude_defaults=True)

    @property
    def file_keys(self) -> FileKeys:
        """How its files are split into cells."""
        return FileKeys(encoding=self.encoding, sheet=self.sheet, decimal=self.decimal, date_order=self.date_order)

    @property
    def kind(self) -> Literal["query", "exports", "images", "arrays", "table"]:
        """As its `path` is now."""
        if self.path is None:
            return "query"
        if not self.path.exists():
            raise InputError(f"{self.path}, the data set {self.name}, is not there. Check the path.")
        if self.path.is_dir():
            return "images" if holds_images(self.path) else "exports"
        return "arrays" if self.path.suffix.lower() == ".npz" else "table"

    def joined(self, label: str | None = None) -> Joined:
        """The rows of its exports."""
        assert self.path
        return join_exports(self.path, self.file_keys, self.columns or (), [label] if label else [], self.equal_rows)


def data_sets(home: Home) -> dict[str, DataSet]:
    """By name."""
    files = sorted((home.path / _FOLDER).glob("[!.]*.json"))
    return {each.name: each for each in (read_format(file, DataSet, read_text(file), FORMAT) for file in files)}


def add_data_sets(home: Home, given: Sequence[Location]) -> list[DataSet]:
    """Try each file, folder or TOML description, and keep them all or none. One replaces another of its name."""
    found, before = [described(Path(each)) for each in given], data_sets(home)
    by_name = {name.casefold(): each for name, each in before.items()}
    for place, each in enumerate(found):
        if any(other != each and other.name.casefold() == each.name.casefold() for other in found[:place]):
            raise InputError(f"Two data sets are named {each.name!r}. Rename one, or give it a name in a description.")
        _try(each)
    for each in found:
        if each.path:
            account_for(home, each.path, each.account)  # counts what was recorded beside the file
        if (old := by_name.get(each.name.casefold())) and old != each:
            warn(f"The data set {each.name} is changed. Jobs that have a snapshot keep theirs.")
        write_whole(home.folder(_FOLDER) / f"{each.name.casefold()}.json", each.model_dump_json(indent=1).encode())
    return found


def headers(data_set: DataSet, label: str | None = None) -> tuple[str, ...] | None:
    """Its listed columns, or else its headers. None for arrays and images. A `label` tells a header from a title."""
    return data_set.columns or _found_headers(data_set, [label] if label else [])


def _found_headers(data_set: DataSet, label: Sequence[str]) -> tuple[str, ...] | None:
    kind, keys, columns = data_set.kind, data_set.file_keys, data_set.columns or ()
    if data_set.sql:
        return tuple(query_headers(data_set.sql, data_set.name))
    assert data_set.path
    if kind == "exports":
        return tuple(shared_headers(data_set.path, keys, columns, label))
    return tuple(header_of(data_set.path, keys, columns or label)) if kind == "table" else None


def _try(data_set: DataSet) -> None:
    """The owner is at the keyboard now, and may not be when a job comes."""
    named = [name for name in (*(data_set.columns or ()), data_set.person_column) if name]
    if (found := _found_headers(data_set, named)) is None:
        return
    if missing := [name for name in named if not has_columns([name], found)]:
        raise InputError(f"The data set {data_set.name} has no column {missing[0]!r}. {suggest(missing[0], found)}")
    if data_set.kind == "exports":
        data_set.joined(data_set.person_column)


def described(path: Path) -> DataSet:
    """The data set at `path`, or the one that a TOML file there describes."""
    path = path.expanduser().absolute()
    if path.suffix.lower() != ".toml":
        path = Path(os.path.normpath(path))
        name = re.sub(r"[^\w .()-]+", "-", path.name if path.is_dir() else path.stem)[:60].strip(" .-(")
        return DataSet(name=name if re.fullmatch(_NAME, name) else "data", path=path)
    keys = {"name": path.stem} | read_toml(path)
    _refuse_unfit(keys, path)
    for key in keys.keys() & {"path", "password_file", "authority"}:
        keys[key] = path.parent / Path(keys[key]).expanduser()
    if sql := {key: keys.pop(key) for key in SqlQuery.model_fields if key in keys}:
        keys["sql"] = sql | {"database": checked_url(sql["database"], path)}
    try:
        return DataSet(**keys)
    except ValidationError as error:  # its own words would quote the value
        key = str(error.errors()[0]["loc"][0])
        raise InputError(f"{path}: {key} must be {_WANTED.get(key, 'text in quotes')}. Mend it.") from None


def _refuse_unfit(keys: dict[str, Any], path: Path) -> None:
    known = sorted({*DataSet.model_fields, *SqlQuery.model_fields} - {"format", "sql"})
    for key, value in keys.items():
        if key not in known:
            raise InputError(f"{path} has the unknown key {key!r}. {suggest(key, known)}")
        if key in ("name", "path", *SqlQuery.model_fields) and not (isinstance(value, str) and value.strip()):
            raise InputError(f"{path}: {key} must be text in quotes. Mend it.")
    if not re.fullmatch(_NAME, keys["name"]):
        raise InputError(
            f"{path}: {keys['name']!r} is no name for a data set. Set name to letters, digits and hyphens."
        )
    sql = keys.keys() & SqlQuery.model_fields.keys()
    if sql if "path" in keys else not sql >= {"database", "query"}:
        raise InputError(f"{path} must have either a path, or a database and a query. Mend it.")
    if "equal_rows" in keys and not ("path" in keys and (path.parent / Path(keys["path"]).expanduser()).is_dir()):
        raise InputError(f"{path}: equal_rows is only for a folder of exports. Remove it, or check the path.")
