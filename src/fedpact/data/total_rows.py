"""Tell a total in an owner's file by its own cells and the publisher's scaling, so that no other row decides it.

A total holds other persons' values, which no ε would cover.
"""

from itertools import accumulate

import numpy as np

from fedpact.arrays import Bools, Floats
from fedpact.data.encoder import Encoder
from fedpact.data.schema import Schema
from fedpact.tables import Faults, Table, category_places, column_key, is_missing, readings_of
from fedpact.tables.summary_words import is_average, is_never_a_name, summary_cells

_ONLY_A_SUM = 20  # deviations from the publisher's mean
_LARGE = 4
_CENTRAL = 0.5


def total_rows(table: Table, encoder: Encoder, label_column: str) -> dict[int, str]:
    """What is wrong with each total or average, by its index. A firm called Total has numbers like any other."""
    if not (encoder.columns and all(table.has(column.name) for column in encoder.columns)):
        return {}
    deviations = _deviations(table, encoder)
    found = dict.fromkeys(np.flatnonzero(_mostly(deviations > _ONLY_A_SUM, deviations, 2)).tolist(), "")
    large = _mostly(np.abs(deviations) > _LARGE, deviations, 1)
    central = _mostly(np.abs(deviations) < _CENTRAL, deviations, 1) | (encoder.centre is None)
    for place, row, text in _strange_words(table, encoder, label_column):
        others = [c.name for c in encoder.columns if not c.is_numeric and column_key(c.name) != table.keys[place]]
        one = table.take([row])
        label = one.texts(label_column)[0]
        has_class = bool(encoder.target.names) and not is_missing(label)
        if has_class and not readings_of(label) and not large[row]:  # no sum of labels is a word
            continue
        lacking = sum(is_missing(one.cells(name)[0]) for name in others)
        before = [cell for other in range(place) if not is_missing(cell := one.cells(other)[0])]
        is_bare = 0 < lacking == len(others) and all(map(readings_of, before))
        is_mean = is_average(text) and central[row] and not (before or others)
        is_whole = has_class and all(value % 1 == 0 for value in readings_of(label).values())
        if (
            is_never_a_name(text)
            or (large[row] and (lacking or not others))
            or is_bare
            or (not is_whole and (is_mean or lacking > 1))
        ):
            found[row] = f" has {text[:40]!r}: it"
    return {
        row: f"{table.path}, row {table.row_numbers[row]}{sign} looks like a total or an average. Remove that row."
        for row, sign in sorted(found.items())
    }


def _strange_words(table: Table, encoder: Encoder, label_column: str) -> list[tuple[int, int, str]]:
    """The column, row and text of each word such as `Total` that is no category or class of the publisher's."""
    known = {column_key(column.name): column.categories or () for column in encoder.columns or ()}
    known[column_key(label_column)] = encoder.target.names
    found = []
    for place, key in enumerate(table.keys):
        rows = summary_cells(table.column(place))
        texts = table.take(rows).texts(place) if len(rows) else []
        strange = category_places(texts, known.get(key, ())) < 0
        found += [(place, int(rows[at]), texts[at]) for at in np.flatnonzero(strange)]
    return found


def _deviations(table: Table, encoder: Encoder) -> Floats:
    """For each row and each column of numbers. NaN where there is none, or the publisher's scaling is not known."""
    columns, table = encoder.columns or (), Schema.of(encoder).applied_to(table)
    numeric = [column.name for column in columns if column.is_numeric]
    parts = [np.full(len(table), np.nan, dtype=np.float32)]
    for column, end in zip(columns, accumulate(column.width for column in columns), strict=True):
        if column.is_numeric and encoder.centre and len(encoder.scale) == len(encoder.centre):
            amounts, start = column.amounts(table, numeric, Faults(refuses=False)), end - column.width
            with np.errstate(all="ignore"):
                parts.append(((amounts - encoder.centre[start]) / encoder.scale[start]).astype(np.float32))
    return np.column_stack(parts)


def _mostly(marks: Bools, deviations: Floats, fewest: int) -> Bools:
    count = marks.sum(axis=1)
    return np.asarray((count >= fewest) & (2 * count > (~np.isnan(deviations)).sum(axis=1)))
