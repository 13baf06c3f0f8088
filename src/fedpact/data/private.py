"""Read rows that are private. How one is read depends on it and on public settings, never on another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fedpact.arrays import Bools
from fedpact.data.columns import name_places, tabulate
from fedpact.data.dataset import Examples
from fedpact.data.encoding import Encoder
from fedpact.data.labels import label_unit_fault
from fedpact.data.selection import row_draws
from fedpact.data.sources import SourceRows, read_source
from fedpact.errors import InputError
from fedpact.features.images import opened
from fedpact.tables import FileKeys, Table, as_text, is_missing, lone_number, plain_name, read_rows_apart, unit_of


@dataclass(frozen=True)
class OwnerRows:
    """An owner's usable rows, each one's place for messages, and what is wrong with each of the others."""

    examples: Examples
    places: list[str]
    faults: list[str]


def read_owner_file(
    path: Path, label_column: str, encoder: Encoder, decimal: str | None, keys: FileKeys | None = None
) -> OwnerRows:
    """A real owner's file. Only a fault of the whole file raises: a bad row must not show in whether it joins."""
    faults: list[str] = []
    if path.is_dir() or path.suffix.lower() == ".npz":
        source, *others = read_source(path, label_column, "", "owner", private=True)
        if others:
            raise InputError(f"{path} holds several tables. Name the one that is yours.")
    else:
        table = replace(
            read_rows_apart(path, label_column, faults, keys or FileKeys()), decimal=decimal, cells_apart=True
        )
        source = SourceRows(str(path), table, table.cells(label_column), [""] * len(table)).by_custom()
    rows = np.arange(len(source.labels))
    private_examples(source.take(rows[:0]), label_column, encoder, decimal)  # for a missing column or a wrong shape
    failed = _bad_rows(source, label_column, encoder, decimal)
    usable = np.setdiff1d(rows, list(failed)).astype(np.int64)
    examples = private_examples(source.take(usable), label_column, encoder, decimal)
    return OwnerRows(
        examples, [source.where(row) for row in usable.tolist()], faults + [failed[row] for row in sorted(failed)]
    )


def _bad_rows(source: SourceRows, label_column: str, encoder: Encoder, decimal: str | None) -> dict[int, str]:
    """What is wrong with each row that cannot be used. Features are then taken only once, of the good ones."""
    failed: dict[int, str] = {}
    if isinstance(source.body, Table):
        tabulate(source.body, [c for c in encoder.columns or () if c.categories is None and not c.text], faults=failed)
    label_of = _label_reader(source, label_column, encoder, decimal)
    for row in range(len(source.labels)):
        try:
            label_of(row)
            if not isinstance(source.body, Table) and source.are_files:
                opened(source.body[row])
        except InputError as error:
            failed.setdefault(row, str(error))
    return failed


def private_examples(source: SourceRows, label_column: str, encoder: Encoder, decimal: str | None) -> Examples:
    """`source` as examples for the publisher's `encoder`. The first bad row raises."""
    labels = list(map(_label_reader(source, label_column, encoder, decimal), range(len(source.labels))))
    features = source.numbers(encoder, decimal, apart=True)
    if features.shape[1:] != encoder.shape:
        raise InputError(f"{source.origin} has features of shape {features.shape[1:]}, not {encoder.shape}.")
    kind = np.int64 if encoder.classes or encoder.tags else np.float64
    return Examples(features, np.array(labels, dtype=kind), source.keys(encoder))


def _label_reader(source: SourceRows, column: str, encoder: Encoder, decimal: str | None) -> Callable[[int], float]:
    """From a row to its label as a number, with no look at any other row."""
    places, separator = name_places(encoder.classes), source.body.delimiter if isinstance(source.body, Table) else ""

    def label_of(row: int) -> float:
        if encoder.tags:
            return source.tag_bits(row, encoder.tags)
        label = source.labels[row]
        text = as_text(label)
        if (place := places.get(text, places.get(plain_name(text)))) is not None:
            return place
        if is_missing(label):
            raise InputError(f"{source.where(row)} has no {column}. Give one, or remove the row.")
        if encoder.classes:
            if text.isascii() and text.isdecimal() and (place := places.get(text.lstrip("0") or "0")) is not None:
                return place  # 01 where the class is 1
            raise source.unknown_class(row, text)
        bare, unit = unit_of(label)
        if (number := lone_number(bare, decimal, separator)) is None or (
            unit and label_unit_fault(encoder.label_unit, unit)
        ):
            raise InputError(f"{source.where(row)} has the {column} {text!r}. Write a plain number, such as 0.25.")
        return number

    return label_of


def held_out(sources: Sequence[SourceRows], owned: Bools, share: float, classes: bool) -> Bools:
    """Which of the `owned` rows, over all `sources`, are made public: each with the chance `share`.

    So is one row of each class that would have none. Removing a row that stays private then changes no other.
    """
    draws = row_draws((content for source in sources for content in source.contents()), "holdout")
    public = owned & (draws < share)
    labels = [plain_name(as_text(label)) for source in sources for label in source.labels]
    seen = {labels[row] for row in np.flatnonzero(public)}
    for row in np.flatnonzero(owned)[np.argsort(draws[owned])] if classes else ():
        public[row] |= labels[row] not in seen
        seen.add(labels[row])
    return public
