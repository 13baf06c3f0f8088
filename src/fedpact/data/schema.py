"""How rows become numbers. The publisher, a simulation, a real owner and a saved model all read by this alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats, Ints
from fedpact.batches import new_array
from fedpact.data.columns import Column
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.data.persons import NOBODY
from fedpact.data.sources import SourceRows
from fedpact.data.spellings import name_currencies
from fedpact.errors import InputError, suggest
from fedpact.features import images
from fedpact.features.extracting import Failed, extract
from fedpact.features.extractor import Extractor
from fedpact.tables import Faults, Table
from fedpact.tables.stored import of_values
from fedpact.tables.table import UnitFault
from fedpact.targets import Target, Unlabelled
from fedpact.targets.base import LabelCells

MOST_INPUTS = 2 * 10**9  # rows times inputs
_COLUMNS_AT_ONCE = 16  # so that each line of the processor's cache is written once


@dataclass(frozen=True)
class Schema:
    """It is inferred once from public rows, or stated, and an `Encoder` stores it.

    A row's numbers follow from the schema and that row. Only a file's decimal mark may come from its other rows, and
    then from none that is private.
    """

    target: Target
    columns: tuple[Column, ...] | None = None
    """None for arrays and images."""
    extractor: Extractor | None = None
    decimal: str | None = None
    """The mark that the publisher stated."""
    shown_marks: Mapping[str, str] = field(default_factory=dict)
    """By separator: the decimal mark that the public rows show, where the separator's custom would not do."""
    shape: tuple[int, ...] | None = None
    """Of a row's features, once public rows have been read."""

    @classmethod
    def of(cls, encoder: Encoder) -> "Schema":
        """The one that `encoder` stores."""
        marks = dict(encoder.shown_marks)
        return cls(encoder.target, encoder.columns, encoder.extractor, encoder.decimal, marks, encoder.shape)

    def encoder(self) -> Encoder:
        """One that stores it, and that scales nothing yet."""
        return Encoder(
            shape=self.shape or (),
            columns=self.columns,
            extractor=self.extractor,
            decimal=self.decimal,
            shown_marks=tuple(self.shown_marks.items()),
            **self.target.stored(),
        )

    def read(self, source: SourceRows, label_column: str, faults: Faults) -> tuple[Examples, Ints]:
        """The usable rows of `source`, and their indices. Each other row goes to `faults`."""
        if isinstance(source.body, Table) != (self.columns is not None):
            wanted = "arrays" if self.columns is None else "a table"
            raise InputError(f"{source.origin} is not of the kind that the model takes. Give {wanted}.")
        labels = self.labels(source, label_column, faults)
        for row in () if source.persons is None else np.flatnonzero(source.persons == NOBODY).tolist():
            faults.add(row, f"{source.where(row)} names no person. Give its person's ID.")
        if isinstance(source.body, Table):
            features = self.inputs(source.body, faults)
            usable = _usable(source, faults)
            features = features[usable] if faults.by_row else features
        else:
            if source.are_files and not faults.refuses:  # otherwise the first bad image raises as it is used
                _try_images(source.body, faults)
            tried = _usable(source, faults)

            def failed(place: int, why: str) -> None:
                faults.add(row := int(tried[place]), f"{source.where(row)} {why}")

            features = self._of_arrays(source.take(tried) if faults.by_row else source, failed)
            usable = _usable(source, faults)
            features = features if len(usable) == len(tried) else features[np.isin(tried, usable)]
        if self.shape is not None and features.shape[1:] != self.shape:
            raise InputError(f"{source.origin} has features of shape {features.shape[1:]}, not {self.shape}.")
        keys = source.take(usable).keys() if self.extractor else None
        return Examples(
            features, labels[usable], keys, None if source.persons is None else source.persons[usable]
        ), usable

    def inputs(self, table: Table, faults: Faults, *, keep: bool = True) -> Floats:
        """A table's features, with NaN where a number is missing. With `keep`, those of texts are cached."""
        table, columns = self.applied_to(table), self.columns or ()
        width, numeric = sum(column.width for column in columns), [c.name for c in columns if c.is_numeric]
        self._refuse_unfit(table, width)
        _report_undecoded(table, [column.name for column in columns], faults)
        inputs, start, waiting = new_array((len(table), width), np.float64), 0, list[Floats]()

        def write_waiting() -> None:
            nonlocal start
            if waiting:
                block = np.column_stack(waiting)
                inputs[:, start : start + block.shape[1]] = block
                start += block.shape[1]
                waiting.clear()

        for column in columns:
            if column.categories is None and not column.text:
                numbers = column.amounts(table, numeric, faults)
                waiting += [numbers, np.isnan(numbers)][: column.width]
                if len(waiting) >= min(_COLUMNS_AT_ONCE, width // 10):
                    write_waiting()
                continue
            write_waiting()
            block, texts = inputs[:, start : start + column.width], table.texts(column.name) if column.text else []
            failed = partial(_report_cell, table, column.name, faults)
            block[:] = extract(self.extractor, texts, keep=keep, failed=failed) if column.text and self.extractor else 0
            if column.categories:
                places = column.places(table, gaps=not isinstance(self.target, Unlabelled))
                block[np.flatnonzero(places >= 0), places[places >= 0]] = 1
            start += column.width
        write_waiting()
        return inputs

    def applied_to(self, table: Table) -> Table:
        """`table`, with the decimal mark for the numbers that its file leaves open."""
        return replace(table, by_custom=True, usual_decimal=self.decimal or self.shown_marks.get(table.delimiter))

    def _refuse_unfit(self, table: Table, width: int) -> None:
        for column in self.columns or ():
            if not table.has(column.name):
                taker = "study" if isinstance(self.target, Unlabelled) else "model"
                raise InputError(f"{table.path} has no column {column.name!r}, which the {taker} takes. Add it.")
        if len(table) * width > MOST_INPUTS:
            mend = (
                "List columns with many categories in training.ignore_columns." if table.section else "Use fewer rows."
            )
            raise InputError(
                f"{table.path} gives {width:,} inputs for each of {len(table):,} rows, and the limit is "
                f"{MOST_INPUTS:,} in all. {mend}"
            )

    def labels(self, source: SourceRows, column: str, faults: Faults) -> NDArray[Any]:
        """One for each row. That of a row in `faults` means nothing."""
        return self.target.read(self._label_cells(source, column, faults))

    def _label_cells(self, source: SourceRows, column: str, faults: Faults) -> LabelCells:
        def beside(other: str) -> LabelCells:
            if not (isinstance(table := source.body, Table) and table.has(other)):
                mend = suggest(other, table.headers) if isinstance(table, Table) else "Give a table."
                raise InputError(f"{source.origin} has no column {other!r}, which is to hold each row's time. {mend}")
            return self._label_cells(replace(source, labels=table.cells(other)), other, faults)

        def numbers(unit_fault: UnitFault) -> Floats:
            table = source.body if isinstance(source.body, Table) else _table_of_labels(source, column)
            found = self.applied_to(table).column_numbers(column, table.keys, unit_fault=unit_fault, faults=faults)
            name_currencies(table, column, None, faults)
            return found

        def bad(row: int, words: str) -> None:
            faults.add(row, f"{source.where(row)} {words}")

        if isinstance(source.body, Table):
            _report_undecoded(source.body, [column], faults)
        section = source.body.section if isinstance(source.body, Table) else ""
        return LabelCells(column, source.labels, numbers, bad, beside, section)

    def _of_arrays(self, source: SourceRows, failed: Failed) -> NDArray[Any]:
        assert not isinstance(source.body, Table)
        if self.extractor:
            return extract(self.extractor, source.body, failed=failed)
        if source.are_files:
            raise InputError(f"{source.origin} holds images, but the model takes arrays. Give an .npz file.")
        return source.body


def _usable(source: SourceRows, faults: Faults) -> Ints:
    return np.delete(np.arange(len(source.labels)), list(faults.by_row))


def _report_undecoded(table: Table, columns: list[str], faults: Faults) -> None:
    """Where bad rows are refused, such bytes have refused the file."""
    for row, words in () if faults.refuses else table.undecoded(columns):
        faults.add(row, words)


def _report_cell(table: Table, column: str, faults: Faults, row: int, why: str) -> None:
    faults.add(row, f"{table.where(row, column)} {why}")


def _try_images(files: NDArray[Any], faults: Faults) -> None:
    for row, file in enumerate(files):
        try:
            images.opened(file)
        except InputError as error:
            faults.add(row, str(error))


def _table_of_labels(source: SourceRows, column: str) -> Table:
    """For arrays, whose labels may be numbers written as text. None settles how another is read."""
    path, places = Path(source.origin), np.arange(len(source.labels)) if source.places is None else source.places
    table = Table(path, [column], [of_values(source.labels, path)], places, "")
    return replace(table, open_rows=table.take([]))
