"""Tell a total in an owner's file by its own cells and the publisher's scaling, so that no other row decides it.

A total holds other persons' values, which no ε would cover.
"""

from collections.abc import Callable
from itertools import accumulate

import numpy as np

from fedpact.arrays import Bools, Floats, Ints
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
    target, labels = encoder.target, table.texts(label_column)
    worded = [
        (place, rows) for place in range(len(table.keys)) if len(rows := _strange(table, place, encoder, label_column))
    ]
    if target.names and target.one_per_row and not worded:  # no sum of its labels is a class
        return {}
    deviations = _deviations(table, encoder)
    blanks = {column_key(c.name): _blank(table, c.name) for c in encoder.columns if not c.is_numeric}
    is_bare = np.all([np.ones(len(table), dtype=bool), *blanks.values()], axis=0)
    unlabelled = _marks(labels, is_missing) if target.names else np.ones(len(table), dtype=bool)
    if target.names and target.one_per_row:
        unlabelled &= category_places(labels, target.names, gaps=False) < 0
    found = dict.fromkeys(
        np.flatnonzero(unlabelled & is_bare & _mostly(deviations > _ONLY_A_SUM, deviations, 2)).tolist(), ""
    )
    for place, rows in worded:
        some, own = table.take(rows), deviations[rows]
        texts, others = some.texts(place), [blank[rows] for key, blank in blanks.items() if key != table.keys[place]]
        lacking = np.sum([np.zeros(len(rows), dtype=int), *others], axis=0)
        is_first = np.all([np.ones(len(rows), dtype=bool), *(_blank(some, other) for other in range(place))], axis=0)
        is_central = _mostly(np.abs(own) < _CENTRAL, own, 1) | (encoder.centre is None)
        is_mean = is_first & is_central & _marks(texts, is_average) & (not others)
        # An average of labels is no class, and a sum of them is none that is a word.
        has_no_class = unlabelled[rows]
        may_be_sum = has_no_class | _marks(some.texts(label_column), lambda text: bool(readings_of(text)))
        is_total = (
            _marks(texts, is_never_a_name)
            | (_mostly(np.abs(own) > _LARGE, own, 1) & ((lacking > 0) | (not others)))
            | (may_be_sum & is_first & (lacking > 0) & (lacking == len(others)))
            | (has_no_class & (is_mean | (lacking > 1)))
        )
        found |= {int(rows[at]): f" has {texts[at]!r}: it" for at in np.flatnonzero(is_total)}
    words = {row: f"{sign} looks like a total or an average" for row, sign in found.items()}
    if not target.one_per_row:  # where no label is a label too, a footnote would pass for a row
        void = unlabelled & is_bare & np.all([_blank(table, c.name) for c in encoder.columns], axis=0)
        words |= dict.fromkeys(np.flatnonzero(void).tolist(), " has no value")
    return {row: f"{table.path}, row {table.row_numbers[row]}{words[row]}. Remove that row." for row in sorted(words)}


def _strange(table: Table, place: int, encoder: Encoder, label_column: str) -> Ints:
    """The rows that have a word such as `Total` there, which is no category or class of the publisher's."""
    if not len(rows := summary_cells(table.column(place))):
        return rows
    known = {column_key(column.name): column.categories or () for column in encoder.columns or ()}
    known.setdefault(column_key(label_column), encoder.target.names)
    return rows[category_places(table.take(rows).texts(place), known.get(table.keys[place], ())) < 0]


def _marks(texts: list[str], test: Callable[[str], bool]) -> Bools:
    passing = set(filter(test, set(texts)))
    return np.fromiter(map(passing.__contains__, texts), bool, len(texts))


def _blank(table: Table, column: str | int) -> Bools:
    return _marks(table.texts(column), is_missing)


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
