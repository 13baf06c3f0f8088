"""Make a data set of the user's rows: split them, infer a schema from the public ones, and read all by that."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fedpact import events
from fedpact.data.columns import unknown_categories
from fedpact.data.dataset import Dataset, Examples, joined
from fedpact.data.encoder import Encoder
from fedpact.data.inference import infer_schema
from fedpact.data.persons import NOBODY
from fedpact.data.public_rows import PublicRows
from fedpact.data.reading import Reading
from fedpact.data.repeated_ids import repeated_ids
from fedpact.data.schema import Schema
from fedpact.data.screening import Screened, screen
from fedpact.data.sources import NOT_TAGS, SourceRows, read_source
from fedpact.data.spellings import currencies_in
from fedpact.data.splitting import (
    HOLDOUT,
    PUBLISHER,
    Names,
    Split,
    held_out,
    owners_of,
    persons_in,
    rows_by_owner,
    taken,
)
from fedpact.errors import InputError, suggest
from fedpact.tables import Faults, FileKeys, Table, column_key
from fedpact.tables.delimited import rows_not_in_utf8
from fedpact.tables.text import WESTERN
from fedpact.tables.units import currencies_among
from fedpact.targets import Number, Survival

_MANY_GAPS = 0.05  # of the owners' rows
_MORE_UNKNOWN = 0.3  # of an owner's rows, beyond the publisher's share


def load_user_data(source: Any, reading: Reading, *, private: bool) -> Dataset:
    """The data set in `source`, which is any value of `training.dataset` but a name. A bad row is refused.

    With `private`, no row of a named owner is made public unless `holdout` allows it, and none that stays private
    affects how another is read or split.
    """
    sources = read_sources(source, reading, private=private)
    tables = [part.body for part in sources if isinstance(part.body, Table)]
    _refuse_unfit(sources, tables, reading)
    row_owners = owners_of(sources)
    if reading.holdout == 1:
        row_owners[row_owners == ""] = PUBLISHER
        if not len(Split.stated(row_owners).publisher):
            raise InputError("training.holdout = 1 is for rows with no owner, and these have owners. Lower it.")
    owned = Split.stated(row_owners).owners
    if private and len(owned) and row_owners[owned[0]]:
        data = _with_private_rows(sources, row_owners, reading)
    else:
        data = _of_open_rows(sources, row_owners, reading)
    refuse_two_currencies(sources, data.encoder, reading)
    used = {column.name for column in data.encoder.columns or ()}
    used |= {column_key(reading.label_column), column_key(reading.owner_column), *data.left_out}
    unshared = (key for table in tables for key in table.keys if key and key not in used)
    left_out = {**data.left_out, **dict.fromkeys(unshared, "the publisher's rows lack it")}
    notes = dict.fromkeys(note for part in sources for note in part.reading_notes())
    _warn_of_unknown_categories(data)
    _warn_of_unmarked_gaps(data)
    unexplained = unexplained_ids(sources, reading) if private else ()
    return replace(data, left_out=left_out, notes=tuple(notes), repeated_ids=unexplained)


def read_sources(source: Any, reading: Reading, *, private: bool) -> list[SourceRows]:
    """The parts of `source`. With a person column, each has its persons."""
    label, owner, person = reading.label_column, reading.owner_column, reading.person_column
    parts = list(read_source(source, label, owner, person=person, private=private, keys=reading.file))
    parts = [
        replace(part, body=replace(part.body, section=reading.file.section)) if isinstance(part.body, Table) else part
        for part in parts  # a data frame's messages may name the scenario's keys too
    ]
    return parts if person is None else list(_with_persons(parts, person))


def _with_persons(parts: Sequence[SourceRows], column: str) -> Iterator[SourceRows]:
    """A public row needs no ID, as no ε is about it. Without one it is a person to itself."""
    first = 1
    for part in parts:
        owned = Split.stated(owners_of([part])).owners
        if len(owned):
            part.refuse_unless_it_has_persons(column)
        persons = np.full(len(part.labels), NOBODY, np.uint64) if part.persons is None else part.persons.copy()
        unnamed = np.setdiff1d(np.flatnonzero(persons == NOBODY), owned)
        persons[unnamed] = first + np.arange(len(unnamed))
        first += len(unnamed)
        notes = [f"{len(unnamed):,} public rows have no {column}, and each counts as one person."] * bool(len(unnamed))
        yield replace(part, persons=persons, notes=(*part.notes, *notes))


def unexplained_ids(sources: Sequence[SourceRows], reading: Reading, inputs: Iterable[str] = ()) -> tuple[str, ...]:
    """For `Dataset.repeated_ids`. `inputs` are the columns that the scenario states."""
    found = () if reading.person_column else repeated_ids(sources, [*reading.explained, *inputs])
    return tuple(
        f"{repeated} Say what it is:\n"
        f'  if it tells whose row each is, set training.person_column = "{repeated.column}"\n'
        f'  if it is no person\'s ID, add "{repeated.column}" to training.ignore_columns\n'
        "  if it is an input, "
        + (
            "state it in training.columns"
            if inputs
            else f'set training.read_as."{repeated.column}" = "category" or "number"'
        )
        for repeated in found
    )


def _refuse_unfit(sources: Sequence[SourceRows], tables: Sequence[Table], reading: Reading) -> None:
    if not sources:
        raise InputError("training.dataset is empty. Give each owner's data.")
    if 0 < len(tables) < len(sources):
        raise InputError("training.dataset mixes tables and arrays. Use one kind.")
    if unlike := next((part for part in sources if part.several_labels and NOT_TAGS in part.labels), None):
        raise InputError(f"{unlike.origin} has several numbers for each label. Give one label, or zeros and ones.")
    if reading.target_kind.one_per_row and any(part.several_labels for part in sources):
        raise InputError('training.dataset has several labels for a row. Set training.task = "multilabel".')
    named = dict.fromkeys(dict(reading.missing_by_column), "missing") | dict.fromkeys(dict(reading.read_as), "read_as")
    for name, key in (named | dict.fromkeys(reading.ignore_columns, "ignore_columns")).items() if tables else ():
        if not any(column_key(name) in table.keys for table in tables):
            raise InputError(f"training.{key} has {name!r}, which the data lacks. {suggest(name, tables[0].keys)}")


def refuse_two_currencies(sources: Sequence[SourceRows], encoder: Encoder, reading: Reading) -> None:
    """Raise `InputError` if files differ in the currency of a column for which the schema has none."""
    tables = [part.body for part in sources if isinstance(part.body, Table)]
    names = [column.name for column in encoder.columns or () if column.is_numeric and not column.unit]
    names += (
        [reading.label_column]
        if encoder.has_label and isinstance(encoder.target, Number) and not encoder.label_unit
        else []
    )
    for name in names if len(tables) > 1 else ():
        signs = currencies_among(sign for table in tables if table.has(name) for sign in currencies_in(table, name))
        if len(signs) > 1:
            raise InputError(
                f"The column {name} has amounts in {signs[0]} and in {signs[1]}. Convert them to one currency."
            )


def _of_open_rows(sources: Sequence[SourceRows], row_owners: Names, reading: Reading) -> Dataset:
    """For rows of which none is private."""
    kind, stated = reading.target_kind, Split.stated(row_owners)
    labels = [label for part in sources for label in part.labels]
    kind.refuse_unfit(labels, reading.label_column)
    classes = {label: kind.class_of(label) for label in set(labels)}
    split = stated.completed([classes[label] for label in labels], reading.holdout or HOLDOUT, persons_in(sources))
    publisher, test = ([part for part in taken(sources, rows) if part.labels] for rows in (split.publisher, split.test))
    schema, left_out = infer_schema(publisher, test, reading, test_is_stated=len(stated.test) > 0)
    screened = screen(schema, publisher, test, reading) if reading.screen else Screened(schema, {}, [])
    earlier = reading.earlier if reading.earlier and _is_of_its_kind(screened.schema, reading.earlier) else None
    schema = replace(Schema.of(earlier), shape=None) if earlier else screened.schema

    parts = [_open_examples(part, schema, reading) for part in sources]
    if len({part.features.shape[1:] for part in parts}) > 1:
        raise InputError("training.dataset has features of several shapes. Give every owner the same.")
    rows = joined(parts)
    parts.clear()
    ours, test_rows = rows.take(split.publisher), rows.take(split.test)
    # A table's numbers are ours to overwrite.
    theirs = rows.shrink_to(split.owners) if schema.columns else rows.take(split.owners)

    is_raw = not sources[0].prepared or bool(schema.extractor)
    standardise = is_raw if reading.standardise is None else reading.standardise
    encoder = schema.encoder().fitted(ours.features, ours.labels, standardise=standardise, robust=reading.screen)
    if earlier and earlier.shape == encoder.shape:
        encoder = earlier.model_copy(update={"whitening": None})
    encoder = encoder.model_copy(update={"encoding": reading.file.encoding})
    named = not len(stated.owners) or bool(row_owners[stated.owners[0]])
    owner_rows = rows_by_owner(row_owners[split.owners]) if named else None
    made_public = len(stated.owners) - len(split.owners) if named else 0
    data = Dataset(theirs, ours, test_rows, encoder, owner_rows, made_public, left_out | screened.left_out)
    if reading.keeps_public_rows and schema.columns:
        data = replace(
            data, public_rows=PublicRows(*([part.as_given() for part in some] for some in (publisher, test)))
        )
    return replace(data, findings=tuple(screened.findings), screened_out=tuple(screened.left_out))


def _is_of_its_kind(schema: Schema, earlier: Encoder) -> bool:
    """With the same columns and label. Other rows may bring other categories and gaps, but no new code for one."""

    def kind(one: Schema) -> tuple[Any, ...]:
        columns = {
            column.name: (column.categories is None, column.text, bool(column.date), column.unit)
            for column in one.columns or ()
        }
        label = one.target.follow_up.model_dump(exclude={"share"}) if isinstance(one.target, Survival) else None
        return columns, one.extractor, one.target.task, one.target.names, label

    def codes(one: Schema) -> set[tuple[str, object]]:
        return {(c.name, code) for c in one.columns or () if c.gaps for code in (*c.gaps.codes, *c.gaps.words)}

    return kind(schema) == kind(then := Schema.of(earlier)) and codes(schema) <= codes(then)


def _open_examples(part: SourceRows, schema: Schema, reading: Reading) -> Examples:
    examples, _ = schema.read(part, reading.label_column, faults := Faults())
    for words in faults.guesses.values():
        raise InputError(words)
    _warn_of_other_codes(part, schema, faults)
    return examples


def _with_private_rows(sources: Sequence[SourceRows], row_owners: Names, reading: Reading) -> Dataset:
    stated = Split.stated(row_owners)
    is_private = np.isin(np.arange(len(row_owners)), stated.owners)
    given_up = np.zeros_like(is_private)
    if not len(stated.publisher):
        if reading.holdout is None:
            raise InputError(
                "training.dataset has no rows that are the publisher's. Scaling, validation and pilots need some, "
                f"and no ε covers them. Give them the owner {PUBLISHER!r} (in a folder, {PUBLISHER}.csv), or set "
                f"training.holdout = {HOLDOUT} to make that share of the owners' rows public. To make none public, "
                "state training.columns."
            )
        given_up = held_out(sources, is_private, reading.holdout, reading.target_kind)
    is_private &= ~given_up
    if is_private.all():
        raise InputError("training.dataset leaves no rows for the publisher. Add rows, or raise training.holdout.")
    public, private = taken(sources, np.flatnonzero(~is_private)), taken(sources, np.flatnonzero(is_private))
    for part in private:
        refuse_private_encoding(part, reading.file)
    names = np.where(given_up, PUBLISHER, row_owners)[~is_private]
    data = _of_open_rows([part for part in public if part.labels], names, reading)
    parts = [part.as_private(shown) for part, shown in zip(private, public, strict=True)]
    owners = joined([simulated_examples(part, Schema.of(data.encoder), reading) for part in parts])
    return replace(data, owners=owners, owner_rows=rows_by_owner(row_owners[is_private]), held_out=int(given_up.sum()))


def refuse_private_encoding(private: SourceRows, keys: FileKeys) -> None:
    """Raise `InputError` if it is only for these rows that their file was taken for Windows-1252."""
    table = private.body
    if isinstance(table, Table) and table.encoding == WESTERN and not keys.encoding:
        showing = rows_not_in_utf8(table.path, table.delimiter)
        if np.isin(showing, table.row_numbers).all():
            raise InputError(
                f"{table.path}, row {showing[0]} is not text in UTF-8, and no private row may decide how a file is "
                f'read. State the encoding, as {keys.section}.encoding = "cp1252" for Western Windows, or save the '
                "file as UTF-8."
            )


def simulated_examples(private: SourceRows, schema: Schema, reading: Reading) -> Examples:
    """Private rows, read as their real owner would. Whoever simulates holds them all, so a bad one is refused."""
    examples, _ = schema.read(private, reading.label_column, faults := Faults())
    for words in faults.misreads.values():
        raise InputError(words)
    for words in list(faults.guesses.values())[:1]:
        events.warn(words)
    _warn_of_other_codes(private, schema, faults)
    examples.labels[[cell == 0 for cell in private.labels]] += 0  # a run's fingerprint has a typed −0 as 0
    return examples


def _warn_of_other_codes(part: SourceRows, schema: Schema, faults: Faults) -> None:
    """Of those in a column for which none was stated or found."""
    for column in schema.columns or ():
        if column.name in faults.codes and column.gaps and not column.gaps.codes:
            events.warn(f"{part.origin}, {faults.codes[column.name]} See training.missing.")


def _warn_of_unmarked_gaps(data: Dataset) -> None:
    """It depends on owners' rows, so it is told to whoever holds them all, and kept in no plan."""
    start, names = 0, []
    for column in data.encoder.columns or ():
        if column.categories is None and not (column.text or column.marks_missing):
            gaps = np.isnan(data.owners.features[:, start]).sum()
            names += [column.name] if gaps > _MANY_GAPS * len(data.owners) else []
        start += column.width
    if names:
        events.warn(
            f"Many of the owners' rows have a gap in {', '.join(names[:10])}, and none of the publisher's has. The "
            "model takes each for the mean. To let it tell them apart, set training.mark_gaps = true."
        )


def _warn_of_unknown_categories(data: Dataset) -> None:
    """It depends on owners' rows, so it is told to whoever holds them all, and kept in no plan."""
    columns = data.encoder.columns or ()
    parts = (unknown_categories(part.features, columns) for part in (data.publisher, data.test, data.owners))
    for (column, ours), (_, test), (_, theirs) in zip(*parts, strict=True):
        groups = {"the test": test} | {name: theirs[rows] for name, rows in (data.owner_rows or {}).items()}
        if unlike := [name for name, unknown in groups.items() if unknown.mean() > ours.mean() + _MORE_UNKNOWN]:
            events.warn(
                f"In the column {column.name}, many rows of {', '.join(unlike[:10])} have a value that the publisher's "
                "rows lack. The model learns nothing from those. Spell them as the publisher does: "
                f"{', '.join(map(repr, (column.categories or ())[:12]))}."
            )
