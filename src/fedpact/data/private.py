"""Read rows that are private. How one is read depends on it and on public settings, never on another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedpact.basics import Bools, Ints
from fedpact.data.dataset import Examples
from fedpact.data.encoding import Encoder
from fedpact.data.selection import failing_rows, row_draws
from fedpact.data.sources import SourceRows, read_source
from fedpact.errors import InputError
from fedpact.features.images import opened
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
    if path.is_dir() or path.suffix.lower() == ".npz":
        (source,) = read_source(path, label_column, "", "owner", private=True)
    else:
        table = read_rows_apart(path, label_column, faults)
        source = SourceRows(str(path), table, table.cells(label_column), [""] * len(table.rows))

    def trial(rows: Ints) -> None:
        """All that can fail for a row. Features are taken only once, of the good ones."""
        part = source.take(rows)
        if part.are_files and not isinstance(part.body, Table):
            for file in part.body:
                opened(file)
        elif isinstance(part.body, Table) or not encoder.extractor:
            part.numbers(encoder.model_copy(update={"extractor": None}), decimal, apart=True)
        list(_labels(part, label_column, encoder, decimal))

    rows = np.arange(len(source.labels))
    private_examples(source.take(rows[:0]), label_column, encoder, decimal)  # for a missing column or a wrong shape
    failed = dict(failing_rows(rows, trial))
    usable = np.setdiff1d(rows, list(failed)).astype(np.int64)
    faults += [str(error) for error in failed.values()]
    examples = private_examples(source.take(usable), label_column, encoder, decimal)
    return OwnerRows(examples, [source.where(row) for row in usable.tolist()], faults)


def private_examples(source: SourceRows, label_column: str, encoder: Encoder, decimal: str | None) -> Examples:
    """`source` as examples for the publisher's `encoder`. The first bad row raises."""
    labels = list(_labels(source, label_column, encoder, decimal))
    features = source.numbers(encoder, decimal, apart=True)
    if features.shape[1:] != encoder.shape:
        raise InputError(f"{source.origin} has features of shape {features.shape[1:]}, not {encoder.shape}.")
    kind = np.int64 if encoder.classes or encoder.tags else np.float64
    return Examples(features, np.array(labels, dtype=kind), source.keys(encoder))


def _labels(source: SourceRows, column: str, encoder: Encoder, decimal: str | None) -> Iterator[float]:
    if encoder.tags:
        yield from (source.tag_bits(row, encoder.tags) for row in range(len(source.labels)))
        return
    classes, separator = encoder.classes, source.body.delimiter if isinstance(source.body, Table) else ""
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
