"""The rows that a model is explained on, and their groups."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats
from fedpact.data.dataset import Examples
from fedpact.data.new_rows import new_table
from fedpact.data.owner_file import read_owner_file
from fedpact.data.schema import Schema
from fedpact.data.sources import SourceRows
from fedpact.errors import InputError, suggest
from fedpact.explaining.inputs import InputColumn, input_columns
from fedpact.explaining.performance import Groups
from fedpact.models.predictor import Predictor
from fedpact.tables import Faults, Table, column_key, is_missing, natural_order

_MOST_GROUPS, _MOST_NUMBERS = 100, 10
_MISSING = "(missing)"


@dataclass(frozen=True, eq=False)
class ExplainedRows:
    """`labelled` are the same rows, if they have labels. `table` has their other columns too."""

    features: NDArray[Any]
    labelled: Examples | None = None
    table: Table | None = None

    @classmethod
    def read(cls, model: Predictor, data: Any, label_column: str, *, anyway: bool = False) -> "ExplainedRows":
        """A table is read as `predict` reads it, and need have no labels."""
        encoder = model.metadata.encoder
        if not encoder.columns:
            if not isinstance(data, str | os.PathLike):
                raise InputError("This model takes no table. Give `data=` as an .npz file or a folder of images.")
            examples = read_owner_file(Path(data), encoder, label_column, private=False).examples
            return cls(examples.features, examples)
        table = new_table(data, [column.name for column in encoder.columns], encoder.encoding)
        features = model.features_of(data, anyway=anyway)
        if not table.has(label_column):
            return cls(features, None, table)
        source = SourceRows(str(table.path), table, table.cells(label_column), [""] * len(table))
        return cls(features, Examples(features, Schema.of(encoder).labels(source, label_column, Faults())), table)

    def groups(self, model: Predictor, by: str) -> Groups:
        """By a column of the model's or of the table. Many numbers make four groups."""
        columns = {column_key(c.column.name): c for c in input_columns(model) if not c.column.text}
        column, table = columns.get(column_key(by)), self.table
        if column and not (table and column.column.categories):  # the table knows the rare categories too
            return _of_input(column, self.features)
        if table is None or not table.has(by):
            names = table.headers if table else [c.column.name for c in columns.values()]
            mend = "" if table else " For a column that the model does not take, give `data=`."
            raise InputError(f"There is no column {by!r} to group by. {suggest(by, names)}{mend}")
        texts = [_MISSING if is_missing(text) else text for text in table.texts(by)]
        names = sorted(set(texts), key=natural_order)
        if len(names) > _MOST_NUMBERS and (numbers := _as_numbers(table, by)) is not None:
            return _quarters(numbers, lambda value: f"{value:.10g}")
        if len(names) > _MOST_GROUPS:
            raise InputError(f"{by} has {len(names):,} different values. Group by a column with up to {_MOST_GROUPS}.")
        return _named(texts, names)


def _as_numbers(table: Table, column: str) -> Floats | None:
    try:
        return table.column_numbers(column, [column], unit_fault=lambda _: None)
    except InputError:
        return None


def _of_input(column: InputColumn, features: NDArray[Any]) -> Groups:
    values = column.values(features)
    distinct = np.unique(values).tolist()
    if not column.column.categories and len(distinct) > _MOST_NUMBERS:
        return _quarters(values, column.written)
    return _named(list(map(column.written, values.tolist())), list(map(column.written, distinct)))


def _named(texts: Sequence[str], names: Sequence[str]) -> Groups:
    each = np.array(texts)
    return [(name, np.flatnonzero(each == name)) for name in dict.fromkeys(names)]


def _quarters(values: Floats, written: Callable[[float], str]) -> Groups:
    known = np.isfinite(values)
    quarter = np.where(known, np.searchsorted(np.quantile(values[known], [0.25, 0.5, 0.75]), values), 4)

    def name(inside: Floats) -> str:
        return " to ".join(dict.fromkeys(map(written, (inside.min(), inside.max()))))

    members = {number: np.flatnonzero(quarter == number) for number in np.unique(quarter).tolist()}
    return [(_MISSING if number == 4 else name(values[rows]), rows) for number, rows in members.items()]
