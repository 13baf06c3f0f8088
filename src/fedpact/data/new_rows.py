"""Read the table that a saved model is asked about."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from fedpact import events
from fedpact.arrays import Floats
from fedpact.data.columns import unknown_categories
from fedpact.data.encoder import Encoder
from fedpact.data.schema import Schema
from fedpact.errors import InputError
from fedpact.tables import Faults, FileKeys, Table, frame_table, read_table
from fedpact.tables.text import WESTERN


def read_new_rows(examples: Any, encoder: Encoder) -> Floats:
    """The features of a file or a data frame. A bad row is refused, and what had to be assumed is a warning."""
    names = [column.name for column in encoder.columns or ()]
    table = _table(examples, names, encoder.encoding)
    for note in table.notes:
        events.warn(note)
    for name in names:
        if (unit := table.unit_in_header(name)) and unit.casefold() not in name.replace("_", " "):
            events.warn(f"The column “{name} ({unit})” is read as {name}. Its unit is not converted.")
    features = Schema.of(encoder).inputs(table, faults := Faults(), keep=False)
    for words in list(faults.guesses.values())[:1]:
        events.warn(words)
    _warn_of_misspelt_categories(table, features, encoder)
    return features


def _table(examples: Any, names: list[str], trained_in: str | None) -> Table:
    if hasattr(examples, "columns"):
        return frame_table(examples, "the data frame", names, every_row=True)
    if not isinstance(examples, str | os.PathLike):
        raise InputError(f"This model takes a table. Give a path or a data frame with {', '.join(names)}.")
    table = read_table(Path(examples), names, keys=FileKeys(usual_encoding=trained_in or WESTERN))
    for row in np.flatnonzero(np.diff(table.row_numbers) > 1)[:1]:
        events.warn(f"{table.path}, row {table.row_numbers[row] + 1} is empty, and gets no prediction.")
    return table


def _warn_of_misspelt_categories(table: Table, features: Floats, encoder: Encoder) -> None:
    for column, unknown in unknown_categories(features, encoder.columns or ()):
        known = {category.casefold(): category for category in column.categories or ()}
        strangers = dict.fromkeys(table.take(np.flatnonzero(unknown)).texts(column.name))
        if text := next((text for text in strangers if text.casefold() in known), None):
            events.warn(f"{column.name}: the model does not know {text!r}. Write {known[text.casefold()]!r}.")
