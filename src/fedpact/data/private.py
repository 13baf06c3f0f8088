"""Read rows that are private. How one is read depends on it and on public settings, never on another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fedpact.basics import Bools, Ints
from fedpact.data.dataset import Examples
from fedpact.data.encoding import Encoder, tabulate
from fedpact.data.selection import failing_rows, row_draws
from fedpact.data.sources import SourceRows, read_source
from fedpact.errors import InputError
from fedpact.tables import Table, as_text, is_missing, lone_number, read_rows_apart


@dataclass(frozen=True)
class OwnerRows:
    """An owner's usable rows, each one's place for messages, and what is wrong with each of the others."""

    examples: Examples
    places: list[str]
    faults: list[str]


def read_owner_file(path: Path, label_column: str, encoder: Encoder, decimal: str | None) -> OwnerRows:
    """A real owner's file. Only a fault of the whole file raises: a bad row must not show in whether it joins."""
    faults: list[str] = []
    if path.suffix.lower() == ".npz":
        (source,) = read_source(path, label_column, "", "owner", private=True)
    else:
        table = read_rows_apart(path, label_column, faults)
        source = SourceRows(str(path), table, table.cells(label_column), [""] * len(table.rows))

    def examples(rows: Ints) -> Examples:
        return private_examples(source.take(rows), label_column, encoder, decimal)

    rows = np.arange(len(source.labels))
    examples(rows[:0])  # raises for a missing column or a wrong shape
    failed = dict(failing_rows(rows, examples))
    usable = np.setdiff1d(rows, list(failed)).astype(np.int64)
    faults += [str(error) for error in failed.values()]
    return OwnerRows(examples(usable), [source.where(row) for row in usable.tolist()], faults)


def private_examples(source: SourceRows, label_column: str, encoder: Encoder, decimal: str | None) -> Examples:
    """`source` as examples for the publisher's `encoder`. The first bad row raises."""
    source.check_kind(table=encoder.columns is not None)
    if isinstance(source.body, Table):
        table = replace(source.body, decimal=decimal, cells_apart=True)
        features, separator = tabulate(table, encoder.columns or ()), table.delimiter
    else:
        features, separator = source.body, ""
    if features.shape[1:] != encoder.shape:
        raise InputError(f"{source.origin} has features of shape {features.shape[1:]}, not {encoder.shape}.")
    labels = list(_labels(source, label_column, encoder.classes, decimal, separator))
    return Examples(features, np.array(labels, dtype=np.int64 if encoder.classes else np.float64))


def _labels(
    source: SourceRows, column: str, classes: Sequence[str], decimal: str | None, separator: str
) -> Iterator[float]:
    places = {name: place for place, name in enumerate(classes)}
    for row, label in enumerate(source.labels):
        if (text := as_text(label)) in places:
            yield places[text]
            continue
        if is_missing(label):
            raise InputError(f"{source.where(row)} has no {column}. Give one, or remove the row.")
        number = lone_number(label, decimal, separator)
        if not classes and number is None:
            raise InputError(f"{source.where(row)} has the {column} {text!r}. Write a plain number, such as 0.25.")
        if classes and (number is None or as_text(number) not in places):  # 1 and 1.0 are one class
            raise source.unknown_class(row, text)
        yield places[as_text(number or 0.0)] if classes else number or 0.0


def held_out(sources: Sequence[SourceRows], owned: Bools, share: float, classes: bool) -> Bools:
    """Which of the `owned` rows, over all `sources`, are made public: each with the chance `share`.

    So is one row of each class that would have none. Removing a row that stays private then changes no other.
    """
    draws = row_draws((content for source in sources for content in source.contents()), "holdout")
    public = owned & (draws < share)
    labels = [as_text(label) for source in sources for label in source.labels]
    seen = {labels[row] for row in np.flatnonzero(public)}
    for row in np.flatnonzero(owned)[np.argsort(draws[owned])] if classes else ():
        public[row] |= labels[row] not in seen
        seen.add(labels[row])
    return public
