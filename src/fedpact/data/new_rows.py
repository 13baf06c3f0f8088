"""Read the rows that a saved model is asked about, and hold them against those that it was trained on."""

import csv
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact import events
from fedpact.arrays import Floats
from fedpact.data.comparison import Difference, differences, number_differences
from fedpact.data.dates import needs_order, shown_order
from fedpact.data.dictionary import ARRAY, DictionaryEntry, array_sample, entries_from_scaling
from fedpact.data.encoder import Encoder
from fedpact.data.schema import Schema
from fedpact.errors import InputError
from fedpact.tables import Faults, FileKeys, Table, frame_table, read_table
from fedpact.tables.stray_rows import stray_rows
from fedpact.tables.text import WESTERN, lines_of

_FEWEST_TO_WARN = 5  # rows: fewer often have the same gap
_MOST_NAMED = 5
_GO_ON = "If the rows are right as they are, give `anyway=True`."


def read_new_rows(
    examples: Any, encoder: Encoder, entries: Sequence[DictionaryEntry] = (), *, anyway: bool = False
) -> Floats:
    """The features of each row of a file or a data frame. A bad row is refused, and an assumption is a warning.

    Args:
        examples: A path or a data frame.
        encoder: The model's.
        entries: What the publisher's rows look like. Without them, what the encoder's scaling tells of that.
        anyway: Whether to answer for rows that are clearly unlike those, or that look like no data.
    """
    names = [column.name for column in encoder.columns or ()]
    table = _table(examples, names, encoder.encoding)
    _refuse([stray.message for stray in stray_rows(table)], anyway)
    for note in table.notes:
        events.warn(note)
    for name in names:
        if (unit := table.unit_in_header(name)) and unit.casefold() not in name.replace("_", " "):
            events.warn(f"The column “{name} ({unit})” is read as {name}. Its unit is not converted.")
    table = _with_date_order(table, [column.name for column in encoder.columns or () if column.date])
    features = Schema.of(encoder).inputs(table, faults := Faults(), keep=False)
    _refuse(list(faults.misreads.values()), anyway)
    for words in (*list(faults.guesses.values())[:_MOST_NAMED], *faults.codes.values()):
        events.warn(words)
    _tell(differences(table, encoder, entries or entries_from_scaling(encoder), 1, features), len(table), anyway)
    return features


def check_new_arrays(features: NDArray[Any], entries: Sequence[DictionaryEntry], *, anyway: bool) -> None:
    """Refuse arrays in another unit, such as pixels from 0 to 1 for a model of pixels from 0 to 255."""
    for entry in entries if len(features) else ():
        if entry.name == ARRAY:
            found = number_differences(entry, array_sample(features))
            _tell((one for one in found if one.weight == "clear"), len(features), anyway)


def _tell(found: Iterable[Difference], rows: int, anyway: bool) -> None:
    clear = []
    for one in found:
        if one.weight == "clear":
            clear.append(one.message)
        elif one.kind != "empty" or rows >= _FEWEST_TO_WARN:
            events.warn(one.message)
    _refuse(clear, anyway)


def _refuse(faults: Sequence[str], anyway: bool) -> None:
    if faults and not anyway:
        raise InputError("\n".join(faults[:_MOST_NAMED]) + f" {_GO_ON}")
    for words in faults[:_MOST_NAMED]:
        events.warn(words)


def _table(examples: Any, names: list[str], trained_in: str | None) -> Table:
    if hasattr(examples, "columns"):
        return frame_table(examples, "the data frame", names, every_row=True)
    if not isinstance(examples, str | os.PathLike):
        raise InputError(f"This model takes a table. Give a path or a data frame with {', '.join(names)}.")
    table = read_table(Path(examples), names, keys=FileKeys(usual_encoding=trained_in or WESTERN), every_row=True)
    _refuse_skipped_rows(table)
    return table


def _with_date_order(table: Table, columns: Sequence[str]) -> Table:
    """No row here is private, so one date may show how the others are read."""
    texts = {text for column in columns for text in table.texts(column)}
    order = shown_order(texts) if needs_order(texts) else None
    return replace(table, date_order=order) if order else table


def _refuse_skipped_rows(table: Table) -> None:
    """Each later answer would belong to another row than it seems to."""
    skipped = np.setdiff1d(np.arange(table.header_row + 1, table.row_numbers[-1]), table.row_numbers)
    if not len(skipped):
        return
    blank = _blank_lines(table) if table.delimiter and len(table.headers) > 1 else []
    for number in np.setdiff1d(skipped, blank)[:1]:
        raise InputError(
            f"{table.path}, row {number} is empty or repeats the header, so the answers after it would not be in "
            "their rows. Remove it, or write NA for each value that is missing."
        )
    events.warn(f"{table.path}, row {skipped[0]} is a blank line. Such lines are no rows, and get no prediction.")


def _blank_lines(table: Table) -> list[int]:
    """Those with no separator, which programs that read tables pass over. Beside one column, they would be gaps."""
    lines = lines_of(table.path, table.encoding or "utf-8", strict=False)
    rows = enumerate(csv.reader(lines, delimiter=table.delimiter, skipinitialspace=True), 1)
    return [number for number, cells in rows if len(cells) < 2]
