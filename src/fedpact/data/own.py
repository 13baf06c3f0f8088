"""Make a data set of the user's own rows: split them, and encode them by the publisher's part alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.basics import Ints
from fedpact.data.dataset import Dataset, Examples
from fedpact.data.encoding import Column, Encoder, tabulate
from fedpact.data.sources import SourceRows, read_source
from fedpact.errors import InputError, suggest
from fedpact.tables import Table, as_text, column_key, is_missing, mostly_numbers

PUBLISHER, TEST = "publisher", "test"
HOLDOUT = 0.3
_MOST_CLASSES = 1000


@dataclass(frozen=True)
class Reading:
    """How to read the rows. The fields are keys of a scenario's `[training]` section."""

    label_column: str = "label"
    owner_column: str = "owner"
    ignore_columns: tuple[str, ...] = ()
    task: str = "classification"
    classes: tuple[str, ...] | None = None
    holdout: float | None = None
    standardise: bool | None = None


def load_own(source: Any, reading: Reading, *, private: bool) -> Dataset:
    """With `private`, no row that belongs to an owner is made public unless `holdout` allows it."""
    sheets = list(read_source(source, reading.label_column, reading.owner_column))
    if not sheets:
        raise InputError("training.dataset is empty. Give each owner's data.")
    row_owners = np.array([name for sheet in sheets for name in sheet.row_owners])
    values = np.concatenate([_label_values(sheet, reading.label_column, reading.task) for sheet in sheets])
    if reading.task == "classification":
        _refuse_measurements(values, reading.label_column)
    strata = np.unique(values, return_inverse=True)[1] if reading.task == "classification" else np.zeros(len(values))

    owned, publisher, test = _stated_parts(row_owners)
    named, before = bool(len(owned) == 0 or row_owners[owned[0]]), len(owned)
    if not len(publisher):
        if private and named and reading.holdout is None:
            raise InputError(
                "training.dataset has no rows that are the publisher's. Scaling, validation and pilots need some, "
                f"and no ε covers them. Give them the owner {PUBLISHER!r} (in a folder, {PUBLISHER}.csv), or set "
                f"training.holdout = {HOLDOUT} to make that share of the owners' rows public."
            )
        publisher, owned = _set_aside(owned, strata, reading.holdout or HOLDOUT)
    if not len(test):
        publisher, test = _set_aside(publisher, strata, 0.5)
    if min(len(publisher), len(test)) < 2:
        raise InputError("training.dataset leaves fewer than two rows for the publisher or the test. Add rows.")

    public = np.unique(values[np.concatenate([publisher, test])]).tolist()
    classes = () if reading.task == "regression" else reading.classes or tuple(sorted(public, key=_natural))
    if len(classes) == 1:
        raise InputError(f"The publisher's rows have the one class {classes[0]!r}. Add rows of another.")
    if alike := [
        pair
        for pair in pairwise(sorted(classes, key=str.casefold))
        if len({*map(str.casefold, pair)}) == 1 and not reading.classes
    ]:
        raise InputError(
            f"{reading.label_column} has both {alike[0][0]!r} and {alike[0][1]!r}. Spell them alike, or state "
            "training.classes if they differ."
        )
    columns = _fit_columns(sheets, publisher, reading)
    parts = [_examples(sheet, reading.label_column, columns, classes) for sheet in sheets]
    if len({part.features.shape[1:] for part in parts}) > 1:
        raise InputError("training.dataset has features of several shapes. Give every owner the same.")
    rows = Examples(*(np.concatenate([getattr(part, key) for part in parts]) for key in ("features", "labels")))
    ours = rows.take(publisher)
    standardise = not sheets[0].prepared if reading.standardise is None else reading.standardise
    encoder = Encoder.fit(ours.features, ours.labels, classes, columns=columns, standardise=standardise)
    names, owner_of_row = np.unique(row_owners[owned], return_inverse=True)
    groups = np.split(np.argsort(owner_of_row, kind="stable"), np.cumsum(np.bincount(owner_of_row))[:-1])
    owner_rows = dict(zip(names.tolist(), groups, strict=False)) if named else None
    return Dataset(rows.take(owned), ours, rows.take(test), encoder, owner_rows, before - len(owned) if named else 0)


def load_owner_file(source: Any, label_column: str, encoder: Encoder) -> Examples:
    """One owner's rows, for an encoder that the publisher made."""
    (sheet,) = read_source(source, label_column, "", "owner")
    examples = _examples(sheet, label_column, encoder.columns, encoder.classes)
    if examples.features.shape[1:] != encoder.shape:
        raise InputError(f"{sheet.origin} has features of shape {examples.features.shape[1:]}, not {encoder.shape}.")
    return examples


def _stated_parts(row_owners: NDArray[np.str_]) -> list[Ints]:
    lowered = np.strings.lower(row_owners)
    return [
        np.flatnonzero(rows) for rows in (~np.isin(lowered, [PUBLISHER, TEST]), lowered == PUBLISHER, lowered == TEST)
    ]


def _set_aside(rows: Ints, strata: NDArray[Any], share: float) -> tuple[Ints, Ints]:
    """`share` of each class, rounded up so that a rare one is there, and the rest. No scenario's seed moves it."""
    shuffled = np.random.default_rng(0).permutation(rows)
    groups = [shuffled[strata[shuffled] == stratum] for stratum in np.unique(strata[rows])]
    chosen = np.sort(np.concatenate([group[: math.ceil(share * len(group))] for group in groups] or [rows]))
    return chosen, np.setdiff1d(rows, chosen)


def _label_values(sheet: SourceRows, column: str, task: str) -> NDArray[Any]:
    """Numbers for regression, and else text in which 1 and 1.0 are one class."""
    labels = sheet.labels
    numeric = task == "regression" or all(is_missing(label) or mostly_numbers([label]) for label in set(labels))
    for row, label in enumerate(labels):
        if label == "" or (numeric and is_missing(label)):
            raise InputError(f"{sheet.where(row)} has no {column}. Give one, or remove the row.")
    if isinstance(sheet.body, Table) and numeric:
        padded = task != "regression" and any(str(label)[:1] == "0" and str(label)[1:2].isdigit() for label in labels)
        labels = labels if padded else list(sheet.body.numbers([column])[column])
    if task == "regression" and not all(isinstance(label, float) for label in labels):
        raise InputError(f"{sheet.origin} has labels that are not numbers. Leave training.task out to classify.")
    return np.array(labels if task == "regression" else list(map(as_text, labels)))


def _refuse_measurements(values: NDArray[np.str_], column: str) -> None:
    distinct = np.unique(values).tolist()
    if len(distinct) > _MOST_CLASSES or (len(distinct) > max(20, len(values) / 5) and mostly_numbers(distinct)):
        raise InputError(
            f'{column} has {len(distinct):,} different values, too many for classes. Set training.task = "regression", '
            "or name another training.label_column."
        )


def _natural(text: str) -> tuple[int, str]:
    return len(text) if text.isdigit() else 0, text


def _fit_columns(sheets: Sequence[SourceRows], publisher: Ints, reading: Reading) -> list[Column] | None:
    tables = [sheet.body for sheet in sheets if isinstance(sheet.body, Table)]
    if not tables:
        return None
    if len(tables) < len(sheets):
        raise InputError("training.dataset mixes tables and arrays. Use one kind.")
    ends = pairwise(np.cumsum([0, *(len(table.rows) for table in tables)]))
    picks = [publisher[(low <= publisher) & (publisher < high)] - low for low, high in ends]
    ours = [table.take(rows) for table, rows in zip(tables, picks, strict=True) if len(rows)]
    for name in reading.ignore_columns:
        if not any(column_key(name) in table.keys for table in tables):
            raise InputError(
                f"training.ignore_columns has {name!r}, which the data lacks. {suggest(name, tables[0].keys)}"
            )
    skipped = {*map(column_key, (reading.label_column, reading.owner_column, *reading.ignore_columns)), "", "index"}
    names = sorted(key for key in ours[0].keys if key not in skipped and not key.startswith("unnamed:"))
    if len(set(names)) < len(names):
        raise InputError(f"{ours[0].path} has two columns named {max(names, key=names.count)!r}. Rename one.")
    cells = {name: [cell for table in ours if name in table.keys for cell in table.cells(name)] for name in names}
    columns = [column for name in names if (column := Column.fit(name, cells[name])).categories != ()]
    if not columns:
        raise InputError(f"{ours[0].path} has no column to learn from. Add some beside {reading.label_column}.")
    return columns


def _examples(sheet: SourceRows, label: str, columns: Sequence[Column] | None, classes: Sequence[str]) -> Examples:
    if isinstance(sheet.body, Table) != (columns is not None):
        raise InputError(
            f"{sheet.origin} is not of the kind that the model takes. Give {'a table' if columns else 'arrays'}."
        )
    features = tabulate(sheet.body, columns or ()) if isinstance(sheet.body, Table) else sheet.body
    values = _label_values(sheet, label, "classification" if classes else "regression")
    if not classes:
        return Examples(features, values)
    number = {name: index for index, name in enumerate(classes)}
    labels = np.array([number.get(value, -1) for value in values.tolist()], dtype=np.int64)
    if labels.min() < 0:
        raise InputError(
            f"{sheet.where(int(labels.argmin()))} has the class {str(values[labels.argmin()])!r}, which the publisher "
            "does not know. The list of classes is public, so state it as training.classes, or mend the label."
        )
    return Examples(features, labels)
