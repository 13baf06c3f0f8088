"""The values of a table that a study's public ranges and categories have no place for. Only its holder is told."""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from fedpact.data.columns import Column
from fedpact.data.comparison import Difference, Weight
from fedpact.data.encoder import Encoder
from fedpact.data.schema import Schema
from fedpact.tables import Faults, Table, is_missing
from fedpact.tables.gaps import written

_MANY = 0.05  # of the rows


def unplaced_values(table: Table, encoder: Encoder) -> Iterator[Difference]:
    """For each column that has some: texts that are none of its categories, or numbers beyond its range."""
    table, columns = Schema.of(encoder).applied_to(table), encoder.columns or ()
    numeric = [column.name for column in columns if column.is_numeric]
    for column, place in zip(columns, accumulate((column.width for column in columns), initial=0), strict=False):
        if column.categories is not None:
            yield from _unknown_texts(table, column)
            continue
        assert encoder.centre
        amounts = column.amounts(table, numeric, Faults(refuses=False))
        centre, reach = encoder.centre[place], encoder.scale[place]
        if len(rows := np.flatnonzero(np.abs(amounts - centre) > reach * (1 + 1e-9))):
            low, high = (written([float(f"{centre + side * reach:.10g}")], dates=bool(column.date)) for side in (-1, 1))
            words = (
                f"{column.name}: {len(rows):,} of {len(table):,} rows lie outside the study's range of {low} to "
                f"{high}. As an event or a category, such a number is a gap. Elsewhere it may count as less far out."
            )
            yield Difference(column.name, "units", "note", words, rows)


def _unknown_texts(table: Table, column: Column) -> Iterator[Difference]:
    texts, gaps = table.texts(column.name), column.gaps
    unplaced = np.flatnonzero(column.places(table, gaps=False) < 0).tolist()
    rows = [row for row in unplaced if not is_a_gap(texts[row]) and not (gaps and gaps.has(texts[row]))]
    if rows:
        words = (
            f"{column.name}: {len(rows):,} of {len(table):,} rows have a value such as {texts[rows[0]][:40]!r}, which "
            "counts as a gap, as it is none of the study's categories: "
            f"{', '.join(repr(name[:40]) for name in (column.categories or ())[:12])}."
        )
        weight: Weight = "doubt" if len(rows) > _MANY * len(table) else "note"
        yield Difference(column.name, "unknown-categories", weight, words, np.array(rows))
    elif len(unplaced) == len(table) > 0:
        words = f"{column.name}: none of the {len(table):,} rows has a value. Fill it."
        yield Difference(column.name, "empty", "doubt", words, np.array(unplaced))


def is_a_gap(text: str) -> bool:
    """Among categories, `None` is an answer, as to which treatment was given."""
    return is_missing(text) and text.lower() != "none"
