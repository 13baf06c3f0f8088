"""Read the user's own data: tables, folders of files, arrays and PyTorch data sets."""

import io
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.basics import Ints, tidy_name
from fedpact.errors import InputError
from fedpact.tables import Cell, Table, as_cell, as_text, column_key, frame_table, read_bytes, read_table

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".npz")


@dataclass(frozen=True, eq=False)
class SourceRows:
    """Rows from one place. `row_owners` has each row's owner, or "" where the source names none."""

    origin: str
    body: Table | NDArray[Any]
    labels: list[Cell]
    row_owners: list[str]
    prepared: bool = False
    """Whether its maker has already turned it into model inputs."""
    places: list[int] | None = None
    """Each row's place in the arrays that it was taken from."""

    def where(self, row: int) -> str:
        """The place of a row, for messages."""
        if isinstance(self.body, Table):
            return f"{self.origin}, row {self.body.rows[row][0]}"
        return f"{self.origin}, row {self.places[row] if self.places else row}"

    def take(self, rows: Ints) -> "SourceRows":
        """Those `rows` alone. Each keeps its place for messages."""
        return replace(
            self,
            body=self.body.take(rows) if isinstance(self.body, Table) else self.body[rows],
            labels=[self.labels[row] for row in rows],
            row_owners=[self.row_owners[row] for row in rows],
            places=[self.places[row] if self.places else row for row in rows.tolist()],
        )

    def contents(self) -> Iterator[bytes]:
        """Each row with its owner and its label, as bytes that do not depend on the order of the columns."""
        for row, facts in enumerate(zip(self.row_owners, map(as_text, self.labels), strict=True)):
            if isinstance(self.body, Table):
                yield repr(
                    (facts, sorted(zip(self.body.keys, map(as_text, self.body.rows[row][1]), strict=True)))
                ).encode()
            else:
                yield repr(facts).encode() + self.body[row].astype("<f8").tobytes()

    def check_kind(self, *, table: bool) -> None:
        """Refuse arrays for a model that takes a table, and the other way round."""
        if isinstance(self.body, Table) != table:
            wanted = "a table" if table else "arrays"
            raise InputError(f"{self.origin} is not of the kind that the model takes. Give {wanted}.")

    def unknown_class(self, row: int, label: str) -> InputError:
        """The error for a label that is not among the classes."""
        return InputError(
            f"{self.where(row)} has the class {label!r}, which the publisher does not know. The list of classes is "
            "public, so state it as training.classes, or mend the label."
        )


def read_source(
    source: Any, label: str, owner: str, sole_owner: str = "", *, private: bool = False
) -> Iterator[SourceRows]:
    """`label` and `owner` name the columns. `sole_owner` owns all of `source`, whatever its rows say."""
    if isinstance(source, Mapping):
        for name, part in source.items():
            yield from read_source(part, label, owner, tidy_name(str(name)), private=private)
    elif isinstance(source, str | Path):
        yield from _read_path(Path(source), label, owner, sole_owner, private)
    elif hasattr(source, "columns"):
        yield _of_table(frame_table(source, sole_owner or "the data frame", [label]), label, owner, sole_owner)
    elif isinstance(source, tuple) and len(source) == 2 and hasattr(source[0], "shape"):
        yield _of_arrays(sole_owner or "the arrays", np.asarray(source[0]), np.asarray(source[1]), sole_owner)
    else:
        yield _of_pairs(source, sole_owner)


def data_files(folder: Path) -> list[Path]:
    """A name that starts with a dot or ~$ is a system's or Excel's own file, and is passed over."""
    return [file for file in sorted(folder.iterdir()) if file.suffix.lower() in SUFFIXES and file.name[0] not in ".~"]


def _read_path(path: Path, label: str, owner: str, sole_owner: str, private: bool) -> Iterator[SourceRows]:
    if path.is_dir():
        files = data_files(path)
        if not files:
            raise InputError(f"{path} holds no data. Put a file for each owner there, such as North.csv.")
        for file in files:
            yield from _read_path(file, label, owner, sole_owner or tidy_name(file.stem), private)
    elif path.suffix.lower() == ".npz":
        yield _of_npz(path, label, owner, sole_owner)
    else:
        yield _of_table(read_table(path, [label], private=private), label, owner, sole_owner)


def _of_table(table: Table, label: str, owner: str, sole_owner: str) -> SourceRows:
    row_owners = [sole_owner] * len(table.rows)
    if not sole_owner and column_key(owner) in table.keys:
        table.refuse_totals(owner)
        row_owners = list(map(tidy_name, table.texts(owner)))
        if "" in row_owners:
            raise InputError(f"{table.where(row_owners.index(''), owner)} is empty. Name the row's owner.")
    return SourceRows(str(table.path), table, table.cells(label), row_owners)


def _of_npz(path: Path, label: str, owner: str, sole_owner: str) -> SourceRows:
    try:
        with np.load(io.BytesIO(read_bytes(path)), allow_pickle=False) as file:
            arrays = {name.lower(): file[name] for name in file.files}
    except InputError:
        raise
    except (ValueError, OSError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read. Save arrays of numbers or of str with numpy.savez.") from error
    features, labels, owners = (
        next((arrays[name] for name in names if name in arrays), None)
        for names in (("features", "x"), (label.lower(), "labels", "y"), (owner.lower(), "owners"))
    )
    if features is None or labels is None:
        raise InputError(f"{path} holds the arrays {', '.join(arrays)}. Name two of them features and {label}.")
    return _of_arrays(str(path), features, labels, sole_owner or ("" if owners is None else owners))


def _of_pairs(dataset: Any, sole_owner: str) -> SourceRows:
    origin = f"the data of {sole_owner}" if sole_owner else "the data"
    try:
        pairs = [dataset[row] for row in range(len(dataset))] if hasattr(dataset, "__len__") else list(dataset)
        features, labels = (np.stack([np.asarray(value) for value in side]) for side in zip(*pairs, strict=True))
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{origin} cannot be read ({error}). Give (features, label) pairs of one shape.") from error
    return _of_arrays(origin, features, labels, sole_owner, prepared=True)


def _of_arrays(
    origin: str, features: NDArray[Any], labels: NDArray[Any], sole_owner: str | NDArray[Any], prepared: bool = False
) -> SourceRows:
    if features.dtype.kind not in "biuf" or features.ndim < 1 or not features.size:
        raise InputError(f"{origin}: the features must be numbers, with a row for each example.")
    row_owners = [sole_owner] * len(features) if isinstance(sole_owner, str) else sole_owner.ravel().tolist()
    if not len(features) == labels.size == len(row_owners):
        raise InputError(f"{origin} has {len(features):,} rows of features. Give as many labels and owners.")
    names = [tidy_name(as_text(as_cell(name))) for name in row_owners]
    body = features[:, None] if features.ndim == 1 else features
    return SourceRows(origin, body, list(map(as_cell, labels.ravel().tolist())), names, prepared)
