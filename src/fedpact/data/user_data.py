"""Make a data set of the user's own rows: split them, and encode them by the publisher's part alone."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Ints
from fedpact.data.choosing import Reading, choose_columns
from fedpact.data.columns import category_places, unknown_categories
from fedpact.data.dataset import Dataset, Examples, joined
from fedpact.data.encoding import Encoder
from fedpact.data.labels import (
    MOST_CLASSES,
    class_names,
    label_unit,
    label_values,
    natural_order,
    only_in_test,
    refuse_measurements,
    refuse_test_classes,
)
from fedpact.data.private import held_out, private_examples
from fedpact.data.sources import NOT_TAGS, SourceRows, read_source, tags_in
from fedpact.errors import InputError, suggest
from fedpact.tables import (
    FileKeys,
    Table,
    column_key,
)
from fedpact.targets.tags import MOST_TAGS

PUBLISHER, TEST = "publisher", "test"
HOLDOUT = 0.3
_MORE_UNKNOWN = 0.3  # of an owner's rows, beyond the publisher's share
log = logging.getLogger("fedpact")


def load_own(source: Any, reading: Reading, *, private: bool, rows_apart: bool = True) -> Dataset:
    """With `private`, no row that belongs to an owner is made public unless `holdout` allows it.

    No private row then affects how another is read or split. Runs of format 1 switch `rows_apart` off.
    """
    apart, reading = private and rows_apart, replace(reading, as_released=not rows_apart)
    sources = list(read_source(source, reading.label_column, reading.owner_column, private=apart, keys=reading.file))
    if not sources:
        raise InputError("training.dataset is empty. Give each owner's data.")
    tables = [part.body for part in sources if isinstance(part.body, Table)]
    if 0 < len(tables) < len(sources):
        raise InputError("training.dataset mixes tables and arrays. Use one kind.")
    if unlike := next((part for part in sources if part.several_labels and NOT_TAGS in part.labels), None):
        raise InputError(f"{unlike.origin} has several numbers for each label. Give one label, or zeros and ones.")
    if reading.task != "multilabel" and any(part.several_labels for part in sources):
        raise InputError('training.dataset has several labels for a row. Set training.task = "multilabel".')
    for name in (*reading.ignore_columns, *dict(reading.read_as)) if tables else ():
        if not any(column_key(name) in table.keys for table in tables):
            mend = suggest(name, tables[0].keys)
            raise InputError(
                f"training.{'ignore_columns' if name in reading.ignore_columns else 'read_as'} has {name!r}, "
                f"which the data lacks. {mend}"
            )
    if tables:  # the first release took a lone point for a decimal mark, and a run that it began goes on so
        marks = [reading.file.decimal or (_released_mark(table) if reading.as_released else None) for table in tables]
        sources = [
            replace(part, body=replace(table, decimal=mark, section=reading.file.section))
            for part, table, mark in zip(sources, tables, marks, strict=True)
        ]
    row_owners = owners_of(sources)
    owned, publisher, _ = _stated_parts(row_owners)
    named = bool(len(owned) and row_owners[owned[0]])
    if private and named and not len(publisher) and reading.holdout is None:
        raise InputError(
            "training.dataset has no rows that are the publisher's. Scaling, validation and pilots need some, "
            f"and no ε covers them. Give them the owner {PUBLISHER!r} (in a folder, {PUBLISHER}.csv), or set "
            f"training.holdout = {HOLDOUT} to make that share of the owners' rows public. To make none public, state "
            "training.columns."
        )
    data = _read_apart(sources, row_owners, reading) if apart and named else _read_together(sources, reading)
    taken = {column.name for column in data.encoder.columns or ()} | {
        column_key(reading.label_column),
        column_key(reading.owner_column),
    }
    unshared = (key for table in tables for key in table.keys if key and key not in taken and key not in data.left_out)
    left_out = {**data.left_out, **dict.fromkeys(unshared, "the publisher's rows lack it")}
    notes = dict.fromkeys(note for part in sources for note in part.reading_notes())
    _warn_of_unknown_categories(data)
    encoder = data.encoder.model_copy(update={"decimal": reading.file.decimal, "encoding": reading.file.encoding})
    return replace(data, encoder=encoder, left_out=left_out, notes=tuple(notes))


def _warn_of_unknown_categories(data: Dataset) -> None:
    """It depends on owners' rows, so it is told to whoever holds them all, and kept in no plan."""
    columns = data.encoder.columns or ()
    parts = (unknown_categories(part.features, columns) for part in (data.publisher, data.test, data.owners))
    for (column, ours), (_, test), (_, theirs) in zip(*parts, strict=True):
        groups = {"the test": test} | {name: theirs[rows] for name, rows in (data.owner_rows or {}).items()}
        if unlike := [name for name, unknown in groups.items() if unknown.mean() > ours.mean() + _MORE_UNKNOWN]:
            log.warning(
                "In the column %s, many rows of %s have a value that the publisher's rows lack. The model learns "
                "nothing from those. Spell them as the publisher does: %s.",
                *(column.name, ", ".join(unlike[:10]), ", ".join(map(repr, (column.categories or ())[:12]))),
            )


def _released_mark(table: Table) -> str | None:
    return "." if table.delimiter != ";" and not table.decimal_marks(table.keys) else None


def _read_apart(sources: Sequence[SourceRows], row_owners: NDArray[np.object_], reading: Reading) -> Dataset:
    """Settle all that can be learned from the public rows, and then read each private row by that alone."""
    owned, publisher, _ = _stated_parts(row_owners)
    is_private = np.isin(np.arange(len(row_owners)), owned)
    given_up = np.zeros_like(is_private)
    if not len(publisher):
        given_up = held_out(sources, is_private, reading.holdout or HOLDOUT, reading.task == "classification")
    is_private &= ~given_up
    public, private = [], []
    for part, (low, high) in zip(sources, pairwise(np.cumsum([0, *(len(p.labels) for p in sources)])), strict=True):
        names = np.where(given_up[low:high], PUBLISHER, row_owners[low:high]).tolist()
        if not is_private[low:high].all():
            public.append(replace(part, row_owners=names).take(np.flatnonzero(~is_private[low:high])))
        private.append(part.take(np.flatnonzero(is_private[low:high])))
    if not public:
        raise InputError("training.dataset leaves no rows for the publisher. Add rows, or raise training.holdout.")
    data = _read_together(public, reading)
    parts = [
        private_examples(
            part, reading.label_column, data.encoder, reading.file.decimal or _public_mark(part, public, data)
        )
        for part in private
    ]
    owner_rows = rows_by_owner(row_owners[is_private])
    return replace(data, owners=joined(parts), owner_rows=owner_rows, held_out=int(given_up.sum()))


def _public_mark(part: SourceRows, public: Sequence[SourceRows], data: Dataset) -> str | None:
    """The one decimal mark that the public rows show, in files with the separator of `part`."""
    numeric = [column.name for column in data.encoder.columns or () if column.is_numeric]
    marks: set[str] = set()
    for other in public:
        if (
            isinstance(part.body, Table)
            and isinstance(other.body, Table)
            and other.body.delimiter == part.body.delimiter
        ):
            marks |= other.body.decimal_marks(numeric)
    return marks.pop() if len(marks) == 1 else None


def owners_of(sources: Sequence[SourceRows]) -> NDArray[np.object_]:
    """Each row's owner. An array of fixed width would give every row the room of the longest name."""
    return np.array([name for part in sources for name in part.row_owners], dtype=object)


def rows_by_owner(row_owners: NDArray[np.object_]) -> dict[str, Ints]:
    """The places of each owner's rows."""
    places = {name: place for place, name in enumerate(sorted(set(row_owners)))}
    owner_of_row = np.fromiter(map(places.__getitem__, row_owners), np.int32, len(row_owners))
    groups = np.split(np.argsort(owner_of_row, kind="stable"), np.cumsum(np.bincount(owner_of_row))[:-1])
    return dict(zip(places, groups, strict=False))


def _read_together(sources: Sequence[SourceRows], reading: Reading) -> Dataset:
    """For rows that may all be looked at: one cell may settle how others are read."""
    row_owners = owners_of(sources)
    unit = label_unit(sources) if reading.task == "regression" and not reading.as_released else None
    values = np.concatenate([label_values(part, reading.label_column, reading.task, unit) for part in sources])
    if reading.task == "classification":
        refuse_measurements(values, reading.label_column)
    strata = np.unique(values, return_inverse=True)[1] if reading.task == "classification" else np.zeros(len(values))

    owned, publisher, test = _stated_parts(row_owners)
    named, before = bool(len(owned) == 0 or row_owners[owned[0]]), len(owned)
    if not len(publisher):
        publisher, owned = _set_aside(owned, strata, reading.holdout or HOLDOUT)
    if not len(test):
        publisher, test = _set_aside(publisher, strata, 0.5)
    if min(len(publisher), len(test)) < 2:
        raise InputError("training.dataset leaves fewer than two rows for the publisher or the test. Add rows.")

    public = np.unique(values[np.concatenate([publisher, test])]).tolist()
    classes = () if reading.task == "regression" else reading.classes or class_names(public)
    tags: tuple[str, ...] = ()
    if reading.task == "multilabel":
        classes, tags = (), reading.classes or tuple(sorted(set().union(*map(tags_in, public)), key=natural_order))
        if not 2 <= len(tags) <= MOST_TAGS:
            raise InputError(f"The publisher's rows have {len(tags):,} different labels. Give 2 to {MOST_TAGS}.")
    if len(classes) > MOST_CLASSES:
        raise InputError(f"training.classes has {len(classes):,}, and the limit is {MOST_CLASSES:,}. Merge some.")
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
    if classes and not reading.classes and not reading.as_released:
        refuse_test_classes(values[publisher], values[test], classes, stated=len(_stated_parts(row_owners)[2]) > 0)
    if tags and not reading.classes and len(_stated_parts(row_owners)[2]):
        known = set().union(*map(tags_in, values[publisher]))
        if strangers := [tag for tag in tags if tag not in known]:
            raise only_in_test(strangers, sorted(known))
    reader, left_out = _reader(sources, publisher, reading)
    reader, columns, extractor = (
        reader.model_copy(update={"classes": classes, "tags": tags, "label_unit": unit}),
        reader.columns,
        reader.extractor,
    )
    parts = [_examples(part, reading.label_column, reader) for part in sources]
    if len({part.features.shape[1:] for part in parts}) > 1:
        raise InputError("training.dataset has features of several shapes. Give every owner the same.")
    rows = joined(parts)
    parts.clear()
    ours = rows.take(publisher)
    standardise = not sources[0].prepared or bool(extractor) if reading.standardise is None else reading.standardise
    encoder = Encoder.fit(
        ours.features, ours.labels, classes, columns=columns, standardise=standardise, extractor=extractor, tags=tags
    ).model_copy(update={"label_unit": unit})
    owner_rows = rows_by_owner(row_owners[owned]) if named else None
    test_rows = rows.take(test)
    theirs = rows.shrink_to(owned) if columns else rows.take(owned)  # a table's numbers are ours to overwrite
    return Dataset(theirs, ours, test_rows, encoder, owner_rows, before - len(owned) if named else 0, left_out)


def load_owner_file(source: Any, label_column: str, encoder: Encoder, keys: FileKeys) -> Examples:
    """The rows of an owner who adds no noise, for an encoder that the publisher made. A bad row is refused."""
    (part,) = read_source(source, label_column, "", "owner", keys=keys)
    examples = _examples(part, label_column, encoder)
    if examples.features.shape[1:] != encoder.shape:
        raise InputError(f"{part.origin} has features of shape {examples.features.shape[1:]}, not {encoder.shape}.")
    return examples


def _stated_parts(row_owners: NDArray[np.object_]) -> list[Ints]:
    """The rows of the owners, of the publisher and of the test."""
    places = {name: {PUBLISHER: 1, TEST: 2}.get(name.lower(), 0) for name in set(row_owners)}
    part_of_row = np.fromiter(map(places.__getitem__, row_owners), np.int8, len(row_owners))
    return [np.flatnonzero(part_of_row == part) for part in range(3)]


def _set_aside(rows: Ints, strata: NDArray[Any], share: float) -> tuple[Ints, Ints]:
    """`share` of each class, rounded up so that a rare one is there, and the rest. No scenario's seed moves it."""
    shuffled = np.random.default_rng(0).permutation(rows)
    groups = [shuffled[strata[shuffled] == stratum] for stratum in np.unique(strata[rows])]
    chosen = np.sort(np.concatenate([group[: math.ceil(share * len(group))] for group in groups] or [rows]))
    return chosen, np.setdiff1d(rows, chosen)


def _reader(sources: Sequence[SourceRows], publisher: Ints, reading: Reading) -> tuple[Encoder, dict[str, str]]:
    """How the inputs are read, as the `publisher`'s rows show it, and why each other column is left out."""
    ends = pairwise(np.cumsum([0, *(len(part.labels) for part in sources)]))
    picks = [publisher[(low <= publisher) & (publisher < high)] - low for low, high in ends]
    bodies = [part.take(rows).body for part, rows in zip(sources, picks, strict=True) if len(rows)]
    if not isinstance(bodies[0], Table):
        return Encoder(shape=(), extractor=reading.features.for_images(bodies[0])), {}
    columns, extractor, left_out = choose_columns([body for body in bodies if isinstance(body, Table)], reading)
    return Encoder(shape=(), columns=columns, extractor=extractor), left_out


def _examples(part: SourceRows, label: str, encoder: Encoder) -> Examples:
    features, keys = part.numbers(encoder), part.keys(encoder)
    if encoder.tags:
        return Examples(features, np.array([part.tag_bits(row, encoder.tags) for row in range(len(features))]), keys)
    values = label_values(part, label, "classification" if encoder.classes else "regression", encoder.label_unit)
    if not encoder.classes:
        return Examples(features, values, keys)
    labels = category_places(values.tolist(), encoder.classes)
    if len(labels) and labels.min() < 0:
        raise part.unknown_class(int(labels.argmin()), str(values[labels.argmin()]))
    return Examples(features, labels, keys)
