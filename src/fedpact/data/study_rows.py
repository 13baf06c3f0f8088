"""A study's data set. Only the columns that it names are read, and no owner's row has a say in how."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np

from fedpact.arrays import Floats
from fedpact.data.column_kinds import infer_column, is_prose
from fedpact.data.columns import MOST_CATEGORIES, Column
from fedpact.data.dataset import Dataset, Examples, joined
from fedpact.data.encoder import Encoder
from fedpact.data.inference import shown_marks, with_stated_gaps, without_codes
from fedpact.data.reading import Reading
from fedpact.data.schema import Schema
from fedpact.data.sources import SourceRows
from fedpact.data.splitting import Split, owners_of, rows_by_owner, taken
from fedpact.data.stated import Stated, stated_column
from fedpact.data.study_values import is_a_gap, unplaced_values
from fedpact.data.user_data import (
    read_sources,
    refuse_private_encoding,
    refuse_two_currencies,
    simulated_examples,
    unexplained_ids,
)
from fedpact.errors import SettingError, suggest
from fedpact.events import warn
from fedpact.tables import Faults, Table, as_text, column_key
from fedpact.tables.gaps import Gaps, written
from fedpact.tables.wild import wild
from fedpact.targets import Unlabelled

_FEW_WHOLES = 10
_Ends = tuple[float, float]


def ask_for_columns(names: Sequence[str]) -> str:
    """The mend for columns of which nothing is public."""
    key = names[0] if re.fullmatch(r"[\w-]+", names[0], re.ASCII) else f'"{names[0]}"'
    return (
        f"Under [training.columns], state the range or the categories of {', '.join(names)}. Write each as {key} = "
        f'[0, 120] or as {key} = ["no", "yes"]. Or give training.dataset some rows whose owner is "publisher".'
    )


def load_study(
    source: Any, names: Sequence[str], grouping: Collection[str], stated: Stated, reading: Reading
) -> Dataset:
    """All public rows are the publisher's, and none is kept for a test.

    Args:
        source: The rows, or None for a publisher who has none and simulates nothing.
        names: The columns to read.
        grouping: Those among them whose whole numbers serve as categories.
        stated: Ranges and categories. Those of other columns come from the public rows.
        reading: What the scenario states of the files.
    """
    # A table's header is found by its label. A study has none, so the first of its columns by name serves.
    reading = replace(reading, label_column=min(map(column_key, names)))
    parts = [] if source is None else read_sources(source, reading, private=True)
    _refuse_unfit(parts, names, stated, reading)
    row_owners = owners_of(parts)
    owned = Split.stated(row_owners).owners
    public, private = taken(parts, np.setdiff1d(np.arange(len(row_owners)), owned)), taken(parts, owned)
    for part in private:
        refuse_private_encoding(part, reading.file)
    private = [part.as_private(shown) for part, shown in zip(private, public, strict=True) if part.labels]
    public = [part for part in public if part.labels]
    encoder, findings = _encoder(_tables(public), names, set(map(column_key, grouping)), stated, reading)
    refuse_two_currencies(parts, encoder, reading)
    none = Examples(
        np.zeros((0, *encoder.shape)), np.zeros(0), persons=np.zeros(0, np.uint64) if reading.person_column else None
    )
    theirs, ours = (
        joined([_examples(part, encoder, reading) for part in some] or [none]) for some in (private, public)
    )
    holders = set(row_owners[owned])
    if "" in holders and len(holders) > 1:
        raise SettingError("training.dataset names the owners of some rows alone. Name each row's.")
    return Dataset(
        theirs,
        ours,
        none,
        encoder,
        None if "" in holders else rows_by_owner(row_owners[owned]),
        notes=tuple(dict.fromkeys(note for part in parts for note in part.reading_notes())),
        repeated_ids=unexplained_ids(parts, reading, [*names, *stated]),
        findings=findings,
    )


def _tables(parts: Sequence[SourceRows]) -> list[Table]:
    return [part.body for part in parts if isinstance(part.body, Table)]


def _refuse_unfit(parts: Sequence[SourceRows], names: Sequence[str], stated: Stated, reading: Reading) -> None:
    if len(tables := _tables(parts)) < len(parts):
        raise SettingError("training.dataset holds arrays or images, and a study needs tables. Give those.")
    if len(set(map(column_key, stated))) < len(stated):
        raise SettingError("training.columns names a column twice. Mend it.")
    for table, name in ((table, name) for table in tables for name in names):
        if not table.has(name):
            raise SettingError(f"the study names {name!r}, which {table.path} lacks. {suggest(name, table.headers)}")
        if table.keys.count(column_key(name)) > 1:
            raise SettingError(f"{table.path} has two columns named {name!r}. Rename one.")
    known = {*map(column_key, [*names, *stated]), *(key for table in tables for key in table.keys)}
    for key, pairs in (("missing", reading.missing_by_column), ("read_as", reading.read_as)):
        for name in (name for name, _ in pairs if column_key(name) not in known):
            raise SettingError(f"training.{key} has {name!r}, which is no column. {suggest(name, names)}")


def _encoder(
    public: Sequence[Table], names: Sequence[str], grouping: Collection[str], stated: Stated, reading: Reading
) -> tuple[Encoder, tuple[str, ...]]:
    """It takes each range to −1 to 1. With it comes what the public rows showed of codes and wild values."""
    given = {column_key(name): values for name, values in stated.items()}
    if not public and (lacking := [name for name in names if column_key(name) not in given]):
        raise SettingError(f"no owner's row is made public for a study. {ask_for_columns(lacking)}")
    columns = [
        stated_column(key, given[key], reading) if key in given else _inferred(key, public, reading)
        for key in sorted(map(column_key, names))
    ]
    marks = {} if reading.file.decimal else shown_marks(public, columns)
    schema = Schema(Unlabelled(), None, None, reading.file.decimal, marks)
    numeric, findings, ends = [column.name for column in columns if column.is_numeric], list[str](), list[_Ends]()
    for place, column in enumerate(columns):
        if column.categories is not None:
            ends += [(-1, 1)] * column.width
            continue
        if column.name in given:
            ends.append((given[column.name][0], given[column.name][1]))
        else:
            amounts = np.concatenate([column.amounts(schema.applied_to(table), numeric, Faults()) for table in public])
            column, usual = _screened(column, amounts, reading, findings)
            ends.append(_range_of(column, usual, is_grouping=column.name in grouping))
        columns[place] = column.model_copy(update={"marks_missing": False})
    centre, scale = [(low + high) / 2 for low, high in ends], [(high - low) / 2 for low, high in ends]
    blank = replace(schema, columns=tuple(columns), shape=(len(ends),)).encoder()
    return Encoder(**dict(blank) | {"centre": centre, "scale": scale}), tuple(findings)


def _inferred(name: str, public: Sequence[Table], reading: Reading) -> Column:
    """Even a category that occurs once is kept, or its rows would pass for gaps."""
    cells = without_codes([cell for table in public for cell in table.cells(name)], name, reading)
    kind = {column_key(column): kind for column, kind in reading.read_as}.get(name)
    column = infer_column(name, cells, kind, reading.file.date_order)
    if column.categories is not None:
        values = [cell for cell in cells if not is_a_gap(as_text(cell))]
        categories = infer_column(name, values, "category").categories or ()
        if len(categories) < 2:
            raise _untold(name, "fewer than two values")
        if len(categories) >= MOST_CATEGORIES or (kind is None and is_prose(cells)):
            raise _untold(name, "free text, or too many categories")
        column = Column(name=name, categories=categories)
    return with_stated_gaps(column, reading)


def _untold(name: str, what: str) -> SettingError:
    return SettingError(
        f"the publisher's rows have {what} in the column {name}. State its range or its categories in "
        "training.columns, or leave it out of the study."
    )


def _screened(column: Column, amounts: Floats, reading: Reading, findings: list[str]) -> tuple[Column, Floats]:
    """`column` with the codes for a gap that its public `amounts` show, and the amounts that make its range."""
    stated, dates = column.gaps or Gaps(), bool(column.date)
    if reading.screen and not reading.states_codes_of(column.name):
        gaps = stated.with_found(amounts, dates=dates)
        if found := [code for code in gaps.codes if code not in stated.codes]:
            findings.append(
                f"The column {column.name} has {written(found, dates=dates)} in the public rows, which is read as a "
                "gap. If it is a true value, give that column an empty list in training.missing."
            )
        column = column.model_copy(update={"gaps": gaps})
        amounts = np.where(gaps.among(amounts, dates=dates), np.nan, amounts)
    if reading.screen and (far := wild(amounts)).any():
        findings.append(
            f"The column {column.name} has values far beyond all others in {far.sum():,} public rows. They do not "
            "count for its range. If they stand for a gap, list them in training.missing."
        )
        amounts = amounts[~far]
    return column, amounts[np.isfinite(amounts)]


def _range_of(column: Column, amounts: Floats, *, is_grouping: bool) -> _Ends:
    """Round ends beyond all `amounts`, which show none of them. A few whole numbers keep their own ends."""
    if len(amounts) and np.isin(amounts, (0, 1)).all():
        return 0, 1
    if len(np.unique(amounts)) < 2:
        raise _untold(column.name, "fewer than two values")
    low, high = float(amounts.min()), float(amounts.max())
    if not (amounts % 1).any() and high - low < (MOST_CATEGORIES if is_grouping else _FEW_WHOLES):
        return low, high
    step = Decimal(10) ** math.floor(math.log10((high - low) / 2))
    below, above = math.ceil(Decimal(repr(low)) / step) - 1, math.floor(Decimal(repr(high)) / step) + 1
    return float((max(below, 0) if low >= 0 else below) * step), float(above * step)


def _examples(part: SourceRows, encoder: Encoder, reading: Reading) -> Examples:
    """What is odd about an owner's rows is told to whoever holds them all, and kept in no plan."""
    examples = simulated_examples(part, Schema.of(encoder), reading)
    assert isinstance(part.body, Table)
    for found in unplaced_values(part.body, encoder):
        warn(f"{part.origin}, {found.message}")
    return examples
