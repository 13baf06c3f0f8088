"""Open the user's data: tables, folders of files, arrays and PyTorch data sets."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Ints
from fedpact.batches import batches, new_array, take_rows
from fedpact.data.arrays import read_arrays
from fedpact.data.dataset import row_keys
from fedpact.data.persons import Persons, persons_of
from fedpact.data.public_rows import GivenRows
from fedpact.errors import InputError, suggest
from fedpact.features import images
from fedpact.features.extracting import content_hash
from fedpact.names import tidy_name
from fedpact.tables import Cell, FileKeys, Table, as_cell, as_text, column_key, frame_table, plain_name, read_table
from fedpact.tables.stray_rows import refuse_stray_rows

SUFFIXES = (".csv", ".tsv", ".txt", ".data", ".dat", ".tab", ".xlsx", ".xlsm", ".parquet", ".npz")
_NO_KEYS = FileKeys()

NOT_TAGS = "not zeros and ones"  # stands for such a row of labels, which is a fault of that row alone


@dataclass(frozen=True, eq=False)
class SourceRows:
    """Rows from one place. `row_owners` has each row's owner, or "" where the source names none."""

    origin: str
    body: Table | NDArray[Any]
    labels: list[Cell]
    row_owners: list[str]
    prepared: bool = False
    """Whether its maker has already turned it into model inputs."""
    places: Ints | None = None
    """Each row's place in the arrays that it was taken from."""
    several_labels: bool = False
    """Whether its labels were a matrix. Each row's are then the places of its ones, with semicolons between."""
    notes: tuple[str, ...] = ()
    persons: Persons | None = None
    """None if no person column is named, or it has none of that name."""
    frame: Any = None
    """The whole data frame that its table was read from, if it was."""

    @property
    def are_files(self) -> bool:
        """Whether the body is the paths of images."""
        return not isinstance(self.body, Table) and self.body.dtype == object

    def where(self, row: int) -> str:
        """The place of a row, for messages."""
        if isinstance(self.body, Table):
            return f"{self.origin}, row {self.body.row_numbers[row]}"
        if self.are_files:
            return str(self.body[row])
        return f"{self.origin}, row {row if self.places is None else self.places[row]}"

    def take(self, rows: Ints) -> "SourceRows":
        """Those `rows` alone. Each keeps its place for messages."""
        return replace(
            self,
            body=self.body.take(rows) if isinstance(self.body, Table) else take_rows(self.body, rows),
            labels=[self.labels[row] for row in rows],
            row_owners=[self.row_owners[row] for row in rows],
            places=rows if self.places is None else self.places[rows],
            persons=None if self.persons is None else self.persons[rows],
        )

    def contents(self) -> Iterator[bytes]:
        """Each row with its owner and its label, as bytes that do not depend on the order of the columns."""
        cells = _rows_of(self.body) if isinstance(self.body, Table) else iter(())
        for row, facts in enumerate(zip(self.row_owners, map(as_text, self.labels), strict=True)):
            if isinstance(self.body, Table):
                yield repr((facts, sorted(zip(self.body.keys, next(cells), strict=True)))).encode()
            elif self.are_files:
                yield repr(facts).encode() + content_hash(self.body[row])
            else:
                yield repr(facts).encode() + self.body[row].astype("<f8").tobytes()

    def reading_notes(self) -> tuple[str, ...]:
        """What had to be assumed or passed over."""
        return (*self.notes, *(self.body.notes if isinstance(self.body, Table) else ()))

    def as_given(self) -> GivenRows:
        """For the rows of a table."""
        table = self.body
        assert isinstance(table, Table)
        places = table.row_numbers - table.header_row - 1
        return GivenRows(table, None if self.frame is None else self.frame.iloc[places])

    def keys(self) -> NDArray[np.uint64]:
        """`Examples.keys`, which do not depend on who is named as a row's owner."""
        return row_keys(replace(self, row_owners=[""] * len(self.labels)).contents())

    def refuse_unless_it_has_persons(self, column: str) -> None:
        """Raise `InputError` if its rows do not say whose they are."""
        if self.persons is not None:
            return
        if isinstance(self.body, Table):
            mend = suggest(column_key(column), self.body.keys)
            raise InputError(f"{self.origin} has no column {column!r}, which is to tell whose row each is. {mend}")
        kind = "A folder of images cannot tell that. " * self.are_files
        raise InputError(
            f"{self.origin} does not tell whose row each is, which the person column {column!r} asks for. {kind}"
            f"Give an .npz file with the arrays features, labels and {column}."
        )

    def as_private(self, public: "SourceRows | None" = None) -> "SourceRows":
        """These rows, of which none may settle how another is read. The `public` rows of their file may."""
        if not isinstance(self.body, Table):
            return self
        shown = public.body if public and isinstance(public.body, Table) else self.body.take([])
        return replace(self, body=replace(self.body, open_rows=shown))


def _rows_of(table: Table) -> Iterator[tuple[str, ...]]:
    for part in batches(len(table), 10 * len(table.keys)):
        some = table.take(np.arange(len(table))[part])
        yield from zip(*(some.texts(place) for place in range(len(table.keys))), strict=True)


def read_source(
    source: Any,
    label: str,
    owner: str,
    sole_owner: str = "",
    *,
    person: str | None = None,
    private: bool = False,
    keys: FileKeys = _NO_KEYS,
    faults: list[str] | None = None,
) -> Iterator[SourceRows]:
    """`label`, `owner` and `person` name the columns. `sole_owner` owns all of `source`, whatever its rows say.

    The other arguments are those of `read_table`.
    """
    if isinstance(source, Mapping):
        for name, part in source.items():
            holder = plain_name(tidy_name(str(name)))
            yield from read_source(part, label, owner, holder, person=person, private=private, keys=keys, faults=faults)
    elif isinstance(source, str | Path):
        table_in = partial(_table_in, label=label, private=private, keys=keys, faults=faults)
        yield from _read_path(Path(source), label, owner, sole_owner, person, table_in)
    elif hasattr(source, "columns"):
        table = replace(frame_table(source, sole_owner or "the data frame", [label]), date_order=keys.date_order)
        refuse_stray_rows(table)
        yield replace(_of_table(table, label, owner, sole_owner, person), frame=source)
    elif isinstance(source, tuple) and len(source) == 2 and hasattr(source[0], "shape"):
        yield _of_arrays(sole_owner or "the arrays", np.asarray(source[0]), np.asarray(source[1]), sole_owner)
    else:
        yield _of_pairs(source, sole_owner)


def _table_in(path: Path, label: str, private: bool, keys: FileKeys, faults: list[str] | None) -> Table:
    table = read_table(path, [label], private=private, keys=keys, faults=faults)
    if faults is None:  # a real owner's rows are each judged alone, as they are read
        refuse_stray_rows(table)
    return table


def data_files(folder: Path) -> list[Path]:
    """A name that starts with a dot or ~$ is a system's or Excel's own file, and is passed over."""
    files = (file for file in sorted(folder.iterdir()) if file.suffix.lower() in SUFFIXES and file.name[0] not in ".~")
    return [file for file in files if file.name.lower() not in ("readme.txt", "license.txt", "notes.txt")]


def _is_passed_over(file: Path) -> bool:
    return file.name[0] in ".~" or file.name.endswith(".account.sqlite")


def image_files(folder: Path) -> list[Path]:
    """Those in the folders inside `folder`."""
    found = (file for file in folder.glob("*/**/*") if file.suffix.lower() in images.SUFFIXES)
    return sorted(
        file for file in found if not any(part.startswith((".", "__")) for part in file.relative_to(folder).parts)
    )


def _holds_tables(folder: Path, pictures: list[Path]) -> bool:
    """Whether the pictures are charts beside owners' tables, and not examples in a folder for each class."""
    return len(data_files(folder)) >= min(2, len({file.parent for file in pictures}))


def holds_images(folder: Path) -> bool:
    """Whether it has examples in a folder for each class, and not tables."""
    return bool(pictures := image_files(folder)) and not _holds_tables(folder, pictures)


def _of_images(folder: Path, files: list[Path], sole_owner: str) -> SourceRows:
    """Each is at owner/class/name, or at class/name if the folder has one owner or none."""
    places = [[tidy_name(part) for part in file.relative_to(folder).parts[:-1]] for file in files]
    has_owners = not sole_owner and any(len(place) > 1 for place in places)
    for file, place in zip(files, places, strict=True):
        if has_owners and len(place) < 2:
            raise InputError(f"{file} is in no folder for its class. Put images at OWNER/CLASS/NAME.")
    owners = [place[0] if has_owners else sole_owner for place in places]
    return SourceRows(str(folder), np.array(files, dtype=object), [place[has_owners] for place in places], owners)


def _read_path(
    path: Path, label: str, owner: str, sole_owner: str, person: str | None, table_in: Callable[[Path], Table]
) -> Iterator[SourceRows]:
    pictures = image_files(path) if path.is_dir() else []
    if pictures and (sole_owner or not _holds_tables(path, pictures)):
        yield _of_images(path, pictures, sole_owner)
    elif path.is_dir():
        files = data_files(path)
        if not files:
            raise InputError(f"{path} holds no file that ends in {', '.join(SUFFIXES)}. Put one there for each owner.")
        others = [file.name for file in sorted(path.iterdir()) if file not in files and not _is_passed_over(file)]
        notes = [f"These in {path.name} are not read: {', '.join(others[:10])}."] if others else []
        notes += [
            f"{one.name} and {other.name} are both read. If one is a copy, remove it: its records would count twice, "
            "which no ε covers."
            for one, other in pairwise(sorted(files, key=lambda file: file.stem))
            if one.stem == other.stem
        ]
        for file in files:
            parts = _read_path(file, label, owner, sole_owner or plain_name(tidy_name(file.stem)), person, table_in)
            yield from (replace(part, notes=(*part.notes, *notes)) for part in parts)
    elif path.suffix.lower() == ".npz":
        yield _of_npz(path, label, owner, sole_owner, person)
    else:
        yield _of_table(table_in(path), label, owner, sole_owner, person)


def _of_table(table: Table, label: str, owner: str, sole_owner: str, person: str | None) -> SourceRows:
    row_owners = [sole_owner] * len(table)
    if not sole_owner and table.has(owner):
        table.refuse_totals(owner)
        texts = table.texts(owner)
        names = {text: plain_name(tidy_name(text)) for text in set(texts)}
        row_owners = [names[text] for text in texts]
        if "" in row_owners:
            raise InputError(f"{table.where(row_owners.index(''), owner)} is empty. Name the row's owner.")
    notes = []
    if sole_owner.lower() == "publisher" and table.has(owner) and len(set(table.texts(owner))) > 1:
        notes.append(f"The column {owner} is not used. If it is an input, give training.owner_column another name.")
    persons = persons_of(table.cells(person)) if person and table.has(person) else None
    return SourceRows(str(table.path), table, table.cells(label), row_owners, notes=tuple(notes), persons=persons)


def _of_npz(path: Path, label: str, owner: str, sole_owner: str, person: str | None) -> SourceRows:
    arrays = read_arrays(path)
    features, labels, owners = (
        next((arrays[name] for name in names if name in arrays), None)
        for names in (("features", "x"), (label.lower(), "labels", "y"), (owner.lower(), "owners"))
    )
    if features is None or labels is None:
        raise InputError(f"{path} holds the arrays {', '.join(arrays)}. Name two of them features and {label}.")
    rows = _of_arrays(str(path), features, labels, sole_owner or ("" if owners is None else owners))
    if person and (ids := arrays.pop(person.lower(), None)) is not None:
        if ids.size != len(features):
            raise InputError(f"{path} has {len(features):,} rows of features. Give as many in {person}.")
        rows = replace(rows, persons=persons_of(list(map(as_cell, ids.ravel().tolist()))))
    unread = [name for name, array in arrays.items() if all(array is not used for used in (features, labels, owners))]
    return replace(rows, notes=(f"These arrays of {path.name} are not used: {', '.join(unread[:10])}.",) * bool(unread))


def _of_pairs(dataset: Any, sole_owner: str) -> SourceRows:
    origin = f"the data of {sole_owner}" if sole_owner else "the data"
    try:
        pairs = dataset if hasattr(dataset, "__len__") else list(dataset)
        first, labels = np.asarray(pairs[0][0]), []
        features = new_array((len(pairs), *first.shape), first.dtype)
        for row in range(len(pairs)):
            example, label = pairs[row]
            np.stack([np.asarray(example)], out=features[row : row + 1])
            labels.append(np.asarray(label))
        stacked = np.stack(labels)
    except (TypeError, ValueError, RuntimeError, LookupError) as error:
        raise InputError(f"{origin} cannot be read ({error}). Give (features, label) pairs of one shape.") from error
    return _of_arrays(origin, features, stacked, sole_owner, prepared=True)


def _of_arrays(
    origin: str, features: NDArray[Any], labels: NDArray[Any], sole_owner: str | NDArray[Any], prepared: bool = False
) -> SourceRows:
    if features.dtype.kind not in "biuf" or features.ndim < 1 or not features.size:
        raise InputError(f"{origin}: the features must be numbers, with a row for each example.")
    row_owners = [sole_owner] * len(features) if isinstance(sole_owner, str) else sole_owner.ravel().tolist()
    several = labels.ndim == 2 and labels.shape[1] > 1 and len(labels) == len(features)
    if several:
        valid = np.isin(labels, (0, 1)).all(axis=1)
        labels = np.where(valid, [";".join(map(str, np.flatnonzero(row))) for row in labels], NOT_TAGS)
    if not len(features) == labels.size == len(row_owners):
        raise InputError(f"{origin} has {len(features):,} rows of features. Give as many labels and owners.")
    spelled = {name: plain_name(tidy_name(as_text(as_cell(name)))) for name in set(row_owners)}
    names = [spelled[name] for name in row_owners]
    body = features[:, None] if features.ndim == 1 else features
    return SourceRows(
        origin, body, list(map(as_cell, labels.ravel().tolist())), names, prepared, several_labels=several
    )
