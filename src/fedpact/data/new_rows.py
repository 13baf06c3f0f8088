"""Read the rows that a saved model is asked about, and hold them against those that it was trained on."""

import csv
import os
from collections.abc import Iterable, Iterator, Sequence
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
from fedpact.tables import Faults, FileKeys, Table, column_key, frame_table, read_table
from fedpact.tables.stray_rows import stray_rows
from fedpact.tables.text import WESTERN, lines_of

_FEWEST_TO_WARN = 5  # rows: fewer often have the same gap
MOST_NAMED = 5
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
    table = new_table(examples, names, encoder.encoding)
    refuse([stray.message for stray in stray_rows(table)], anyway)
    tell_of_reading(table, names)
    table = with_date_order(table, encoder)
    features = features_of(table, encoder, anyway, set())
    tell(differences(table, encoder, entries or entries_from_scaling(encoder), 1, features), len(table), anyway)
    return features


def tell_of_reading(table: Table, names: Sequence[str]) -> None:
    """Warn of what was assumed about the file and its header."""
    for note in table.notes:
        events.warn(note)
    for name in names:
        if (unit := table.unit_in_header(name)) and column_key(unit) not in column_key(name):
            events.warn(f"The column “{name} ({unit})” is read as {name}. Its unit is not converted.")


def features_of(table: Table, encoder: Encoder, anyway: bool, told: set[object]) -> Floats:
    """`told` has what earlier parts of the file have warned of, and gets what this one does."""

    def news(kind: str, by_column: dict[str, str]) -> list[str]:
        found = [words for column, words in by_column.items() if (kind, column) not in told]
        told.update((kind, column) for column in by_column)
        return found

    features = Schema.of(encoder).inputs(table, faults := Faults(), keep=False)
    refuse(news("misread", faults.misreads), anyway)
    for words in (*news("guess", faults.guesses)[:MOST_NAMED], *news("code", faults.codes)):
        events.warn(words)
    return features


def check_new_arrays(features: NDArray[Any], entries: Sequence[DictionaryEntry], *, anyway: bool) -> None:
    """Refuse arrays in another unit, such as pixels from 0 to 1 for a model of pixels from 0 to 255."""
    for entry in entries if len(features) else ():
        if entry.name == ARRAY:
            found = number_differences(entry, array_sample(features))
            tell((one for one in found if one.weight == "clear"), len(features), anyway)


def tell(found: Iterable[Difference], rows: int, anyway: bool) -> None:
    """Refuse the clear differences, and warn of the others."""
    clear = []
    for one in found:
        if one.weight == "clear":
            clear.append(one.message)
        elif one.kind != "empty" or rows >= _FEWEST_TO_WARN:
            events.warn(one.message)
    refuse(clear, anyway)


def refuse(faults: Sequence[str], anyway: bool) -> None:
    """With `anyway`, they are warnings."""
    if faults and not anyway:
        raise InputError("\n".join(faults[:MOST_NAMED]) + f" {_GO_ON}")
    for words in faults[:MOST_NAMED]:
        events.warn(words)


def new_table(examples: Any, names: list[str], trained_in: str | None) -> Table:
    """The cells of a file or a data frame, with every row in its place."""
    if hasattr(examples, "columns"):
        return frame_table(examples, "the data frame", names, every_row=True)
    if not isinstance(examples, str | os.PathLike):
        raise InputError(f"This model takes a table. Give a path or a data frame with {', '.join(names)}.")
    table = read_table(Path(examples), names, keys=FileKeys(usual_encoding=trained_in or WESTERN), every_row=True)
    refuse_skipped_rows(table, table.header_row, blank_lines(table))
    return table


def with_date_order(table: Table, encoder: Encoder) -> Table:
    """No row here is private, so one date may show how the others are read."""
    texts = {text for column in encoder.columns or () if column.date for text in table.texts(column.name)}
    order = shown_order(texts) if needs_order(texts) else None
    return replace(table, date_order=order) if order else table


def refuse_skipped_rows(table: Table, above: int, blanks: Iterator[int], *, warns: bool = True) -> bool:
    """Each later answer would belong to another row than it seems to. Tells whether any of `blanks` were passed.

    `above` is the number of the row before the table's first.
    """
    skipped = np.setdiff1d(np.arange(above + 1, table.row_numbers[-1] + 1), table.row_numbers, True).tolist()
    for number in skipped:
        if number not in blanks:  # both rise, so the file is read once
            raise InputError(
                f"{table.path}, row {number} is empty or repeats the header, so the answers after it would not be in "
                "their rows. Remove it, or write NA for each value that is missing."
            )
    if skipped and warns:
        events.warn(f"{table.path}, row {skipped[0]} is a blank line. Such lines are no rows, and get no prediction.")
    return bool(skipped)


def blank_lines(table: Table) -> Iterator[int]:
    """Those with no separator, which programs that read tables pass over. Beside one column, they would be gaps."""
    if table.delimiter and len(table.headers) > 1:
        lines = lines_of(table.path, table.encoding or "utf-8", strict=False)
        rows = enumerate(csv.reader(lines, delimiter=table.delimiter, skipinitialspace=True), 1)
        yield from (number for number, cells in rows if len(cells) < 2)
