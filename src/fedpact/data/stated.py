"""A data set with no public row. The scenario states its columns, and private sums will give their scaling."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fedpact.data.choosing import Reading
from fedpact.data.columns import Column
from fedpact.data.dataset import Dataset, Examples, joined
from fedpact.data.encoding import Encoder
from fedpact.data.private import private_examples
from fedpact.data.sources import read_source
from fedpact.data.user_data import PUBLISHER, TEST, owners_of, rows_by_owner
from fedpact.errors import SettingError
from fedpact.tables import column_key

Stated = Mapping[str, Sequence[Any]]
"""By a column's name: its least and greatest number, or its categories as text."""


def stated_encoder(stated: Stated, reading: Reading) -> Encoder:
    """It takes each range to −1 to 1, and each category to 0 or 1."""
    by_key = {column_key(name): values for name, values in stated.items()}
    label = by_key.pop(column_key(reading.label_column), None)
    if not by_key or len(by_key) + (label is not None) < len(stated):
        raise SettingError("training.columns must name each input once, and at least one. Mend it.")
    columns, centre, scale = [], list[float](), list[float]()
    for name, values in sorted(by_key.items()):
        is_text = isinstance(values[0], str)
        kind: dict[str, Any] = {"categories": values} if is_text else {"unit": "", "above_one": float(values[-1]) > 1}
        columns.append(Column(name=name, **kind))
        centre += [0.0] * len(values) if is_text else [(values[0] + values[1]) / 2]
        scale += [1.0] * len(values) if is_text else [(values[1] - values[0]) / 2]
    return Encoder(shape=(len(centre),), columns=columns, centre=centre, scale=scale, **_label_facts(label, reading))


def _label_facts(label: Sequence[Any] | None, reading: Reading) -> dict[str, Any]:
    is_range = label is not None and not isinstance(label[0], str)
    if reading.task == "regression":
        if label is None or not is_range:
            raise SettingError(f"training.columns needs the range of {reading.label_column}. Add it.")
        return {"label_centre": (label[0] + label[1]) / 2, "label_scale": (label[1] - label[0]) / 2}
    classes = reading.classes or (None if is_range else label)
    if not classes:
        raise SettingError('training.classes is missing. With no public rows, state them, such as ["0", "1"].')
    return {"classes": classes, "class_shares": [1 / len(classes)] * len(classes)}


def load_stated(source: Any, stated: Stated, reading: Reading) -> Dataset:
    """`source` has the owners' rows for a simulation. A publisher of a real federation has None."""
    encoder = stated_encoder(stated, reading)
    none = Examples(np.zeros((0, *encoder.shape)), np.zeros(0, dtype=np.int64 if encoder.classes else np.float64))
    if source is None:
        return Dataset(none, none, none, encoder, {})
    parts = list(read_source(source, reading.label_column, reading.owner_column, private=True, keys=reading.file))
    row_owners = owners_of(parts)
    if not len(row_owners) or "" in row_owners:
        raise SettingError("training.dataset must say who owns each row. Add training.owner_column, or give a folder.")
    if {name.lower() for name in set(row_owners)} & {PUBLISHER, TEST}:
        raise SettingError("training.dataset has public rows, which say more than training.columns. Remove either.")
    owned = joined(
        [private_examples(part.by_custom(), reading.label_column, encoder, reading.file.decimal) for part in parts]
    )
    return Dataset(owned, none, none, encoder, rows_by_owner(row_owners))
