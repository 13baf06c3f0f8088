"""A data set with no public row. The scenario states its columns, and private sums will give their scaling."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fedpact.data.columns import Column
from fedpact.data.dataset import Dataset, Examples, joined
from fedpact.data.encoder import Encoder
from fedpact.data.inference import with_stated_gaps
from fedpact.data.reading import Reading
from fedpact.data.schema import Schema
from fedpact.data.splitting import PUBLISHER, TEST, owners_of, rows_by_owner
from fedpact.data.user_data import (
    read_sources,
    refuse_private_encoding,
    refuse_two_currencies,
    simulated_examples,
    unexplained_ids,
)
from fedpact.errors import SettingError, suggest
from fedpact.tables import column_key
from fedpact.tables.gaps import Gaps, plausible_beside
from fedpact.targets import Number, Survival

Stated = Mapping[str, Sequence[Any]]
"""By a column's name: its least and greatest number, or its categories as text."""


def stated_encoder(stated: Stated, reading: Reading) -> Encoder:
    """It takes each range to −1 to 1, and each category and each mark of a gap to 0 or 1."""
    by_key = {column_key(name): values for name, values in stated.items()}
    ranged, named = reading.time_column or reading.label_column, len(by_key)
    label = by_key.pop(column_key(ranged), None)
    by_key.pop(column_key(reading.label_column), None)
    if not by_key or named < len(stated):
        raise SettingError("training.columns must name each input once, and at least one. Mend it.")
    for name, _ in reading.missing_by_column:
        if column_key(name) not in (known := [*by_key, column_key(ranged)]):
            raise SettingError(f"training.missing has {name!r}, which training.columns lacks. {suggest(name, known)}")
    columns, centre, scale = [], list[float](), list[float]()
    for name, values in sorted(by_key.items()):
        column, marks = stated_column(name, values, reading), len(values)
        if column.categories is None:
            centre.append((values[0] + values[1]) / 2)
            scale.append((values[1] - values[0]) / 2)
            marks = column.width - 1
        columns.append(column)
        centre += [0.0] * marks
        scale += [1.0] * marks
    target = reading.target_kind.stated(ranged, label, reading.classes)
    if isinstance(target, Number | Survival) and label:
        target = replace(target, gaps=_gaps(ranged, label, reading))
    return Encoder(shape=(len(centre),), columns=columns, centre=centre, scale=scale, **target.stored())


def stated_column(name: str, values: Sequence[Any], reading: Reading) -> Column:
    """No row tells whether a number has gaps, so it gets a mark for them."""
    if isinstance(values[0], str):
        return with_stated_gaps(Column(name=name, categories=values), reading)
    truths = tuple(values) == (0, 1)
    column = Column(name=name, unit="", above_one=values[1] > 1, truths=truths, marks_missing=reading.screen)
    return with_stated_gaps(column, reading).model_copy(update={"gaps": _gaps(name, values, reading)})


def _gaps(name: str, ends: Sequence[float], reading: Reading) -> Gaps | None:
    gaps = Gaps.stated(codes := reading.codes_of(name))
    if reading.screen and not reading.states_codes_of(name):
        return gaps.model_copy(update={"plausible": plausible_beside(ends[0], ends[1], reach=1)})
    return gaps if codes else None


def load_stated(source: Any, stated: Stated, reading: Reading) -> Dataset:
    """`source` has the owners' rows for a simulation. A publisher of a real federation has None."""
    encoder = stated_encoder(stated, reading)
    none = Examples(np.zeros((0, *encoder.shape)), np.zeros(0, dtype=encoder.target.dtype))
    if source is None:
        return Dataset(none, none, none, encoder, {})
    parts = read_sources(source, reading, private=True)
    row_owners = owners_of(parts)
    if not len(row_owners) or "" in row_owners:
        raise SettingError("training.dataset must say who owns each row. Add training.owner_column, or give a folder.")
    if {name.lower() for name in set(row_owners)} & {PUBLISHER, TEST}:
        raise SettingError("training.dataset has public rows, which say more than training.columns. Remove either.")
    for part in parts:
        refuse_private_encoding(part, reading.file)
    refuse_two_currencies(parts, encoder, reading)
    owned = joined([simulated_examples(part.as_private(), Schema.of(encoder), reading) for part in parts])
    return Dataset(
        owned, none, none, encoder, rows_by_owner(row_owners), repeated_ids=unexplained_ids(parts, reading, stated)
    )
