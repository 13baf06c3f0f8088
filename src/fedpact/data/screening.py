"""Hold a schema's columns against the public rows: find their codes for gaps, and those not to be learned from."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedpact.arrays import Floats
from fedpact.data.columns import Column
from fedpact.data.ids import why_an_id
from fedpact.data.leaks import Leak, leak_of_classes, leak_of_numbers
from fedpact.data.reading import Reading
from fedpact.data.schema import Schema
from fedpact.data.sources import SourceRows
from fedpact.errors import InputError
from fedpact.tables import Faults, Table, as_text, column_key
from fedpact.tables.gaps import Gaps, written
from fedpact.tables.wild import wild
from fedpact.targets import Number

_MOST_ROWS, _MOST_FOR_A_LEAK = 20_000, 2000
_MOST_CLASSES = 100
_WILD_LABEL = 100  # times as far out as all others
_AN_OUTCOME = "label|target|outcome"


@dataclass(frozen=True)
class Screened:
    """The `schema` that remains, why each other column is `left_out`, and `findings` for the user."""

    schema: Schema
    left_out: dict[str, str]
    findings: list[str]


def screen(schema: Schema, publisher: Sequence[SourceRows], test: Sequence[SourceRows], reading: Reading) -> Screened:
    """The `publisher`'s rows settle the codes. The `test` rows help to show an ID or a copy of the label."""
    publisher, test = _thinned(publisher), _thinned(test)
    parts, columns = [*publisher, *test], schema.columns or ()
    tables = [schema.applied_to(part.body) for part in parts if isinstance(part.body, Table)]
    if not all(table.has(column.name) for table in tables for column in columns):
        return Screened(schema, {}, [])  # reading will say what is lacking
    schema = _with_label_codes(schema, parts, reading)
    labels = _Labels(schema, parts, reading.label_column)
    numeric, stated = [c.name for c in columns if c.is_numeric], {column_key(name) for name, _ in reading.read_as}
    kept, ids, leaks, said = [], dict[str, str](), dict[str, Leak](), dict[str, list[str]]()
    for column in columns:
        if column.text:
            kept.append(column)
            continue
        if column.categories is not None:
            values = [column.places(table).astype(float) for table in tables]
        else:
            values = [column.amounts(table, numeric, Faults(refuses=False)) for table in tables]
            ours, dates = np.concatenate(values[: len(publisher)]), bool(column.date)
            known = column.gaps or Gaps()
            if not (reading.states_codes_of(column.name) or column.duration):
                column = column.with_gaps(known.with_found(ours, dates=dates), ours)
            gaps = column.gaps or known
            values = [np.where(gaps.among(part, dates=dates), np.nan, part) for part in values]
            said[column.name] = list(_of_numbers(column, ours, known))
        kept.append(column)
        if column.name in stated:
            continue
        if column.is_numeric and (why := why_an_id(column.name, _header(tables[0], column.name), values)):
            ids[column.name] = why
        elif leak := labels.leak_in(column, np.concatenate(values)):
            leaks[column.name] = leak
    copies = {name: f"it is a copy of the label: {leak.seen}" for name, leak in leaks.items() if leak.is_copy}
    left_out, findings = dict[str, str](), list[str]()
    for unfit in (ids, copies):
        if len(left_out) + len(unfit) < len(kept):
            left_out |= unfit
    for column in kept:
        findings += _of_its_use(column, ids | copies, left_out, leaks.get(column.name))
        findings += [] if column.name in left_out else said.get(column.name, [])
    remaining = tuple(column for column in kept if column.name not in left_out)
    return Screened(replace(schema, columns=remaining or None), left_out, findings)


def _thinned(parts: Sequence[SourceRows]) -> list[SourceRows]:
    """Rows from all over, each part's in their order."""
    share, rng = _MOST_ROWS / max(1, sum(len(part.labels) for part in parts)), np.random.default_rng(0)
    return [part.take(np.flatnonzero(rng.random(len(part.labels)) < share)) if share < 1 else part for part in parts]


def _header(table: Table, name: str) -> str:
    return table.headers[table.keys.index(name)]


def _with_label_codes(schema: Schema, parts: Sequence[SourceRows], reading: Reading) -> Schema:
    """A wild label is refused, as its square would outweigh all others in every fit and every score."""
    target, column = schema.target, reading.label_column
    if not isinstance(target, Number) or reading.states_codes_of(column):
        return schema
    labels = np.concatenate([schema.labels(part, column, Faults(refuses=False)) for part in parts])
    gaps = (target.gaps or Gaps()).with_found(labels)
    coded = gaps.among(labels) & ~np.isin(labels, target.gaps.codes if target.gaps else ())
    for place in np.flatnonzero(coded | wild(np.where(gaps.among(labels), np.nan, labels), _WILD_LABEL))[:1].tolist():
        fault = "looks like a code for a gap" if coded[place] else "would outweigh all others"
        part, row = [(part, row) for part in parts for row in range(len(part.labels))][place]
        raise InputError(
            f"{part.where(row)} has the {column} {as_text(float(labels[place]))}, which {fault}. Mend it, or "
            f"remove such rows. If it is true, set {_key('missing', column)} = []."
        )
    return replace(schema, target=replace(target, gaps=gaps))


class _Labels:
    """Some of the public labels, in each form in which a column could copy them."""

    def __init__(self, schema: Schema, parts: Sequence[SourceRows], column: str) -> None:
        faults = [Faults(refuses=False) for _ in parts]
        read = [schema.labels(part, column, bad) for part, bad in zip(parts, faults, strict=True)]
        good = [~np.isin(np.arange(len(some)), list(bad.by_row)) for some, bad in zip(read, faults, strict=True)]
        rows = np.flatnonzero(np.concatenate(good))
        self._rows = np.random.default_rng(0).permutation(rows)[:_MOST_FOR_A_LEAK]
        labels, target = np.concatenate(read)[self._rows], schema.target
        self._name = re.compile(rf"(\b|_)({re.escape(column_key(column))}|{_AN_OUTCOME})(\b|_)")
        self._amounts = target.times(labels) if target.time_column else target.amounts(labels)
        forms = [target.outcomes(labels)] if target.one_per_row else list(target.encode(labels).T)
        places = (np.unique(form, return_inverse=True)[1] for form in forms if len(form))
        self._classes = [classes for classes in places if 0 < classes.max() < _MOST_CLASSES]

    def leak_in(self, column: Column, values: Floats) -> Leak | None:
        """The surest sign that `values`, one for each public row, give the label away."""
        values, ordered, alike = values[self._rows], column.categories is None, bool(self._name.search(column.name))
        found = [leak_of_classes(values, classes, ordered=ordered, named_alike=alike) for classes in self._classes]
        if ordered and self._amounts is not None:
            found.append(leak_of_numbers(values, self._amounts))
        elif (
            ordered and any(found) and 2 * len(np.unique(values)) > min(len(values), _MOST_CLASSES)
        ):  # a class's number with a little noise
            found += [leak_of_numbers(values, classes.astype(float)) for classes in self._classes]
        return max(filter(None, found), key=lambda leak: leak.is_copy, default=None)


def _of_numbers(column: Column, ours: Floats, stated: Gaps) -> Iterator[str]:
    name, gaps, dates = column.name, column.gaps or stated, bool(column.date)
    coded = gaps.among(ours, dates=dates)
    if found := [code for code in gaps.codes if code not in stated.codes]:
        yield (
            f"The column {name} has {written(found, dates=dates)} in {coded.sum():,} of {len(ours):,} public rows, "
            f"which is read as a gap. If it is a true value, set {_key('missing', name)} = []."
        )
    if len(far := ours[wild(np.where(coded, np.nan, ours))]):
        yield (
            f"The column {name} has values far beyond all others, such as {written(far[:1].tolist(), dates=dates)}, in "
            f"{len(far):,} of {len(ours):,} public rows. They do not count for its scaling. If they stand for a gap, "
            f"list them in {_key('missing', name)}."
        )


def _of_its_use(column: Column, unfit: dict[str, str], left_out: dict[str, str], leak: Leak | None) -> Iterator[str]:
    name = column.name
    kind = "category" if column.categories is not None else "date" if column.date else "number"
    overrule = f'{_key("read_as", name)} = "{kind}"'
    if name in left_out:
        yield f"The column {name} is left out, as {left_out[name]}. To learn from it anyway, set {overrule}."
    elif name in unfit:
        yield (
            f"Scores may not hold for new rows: the column {name} is all there is to learn from, and {unfit[name]}. "
            f"Add other columns. If it is a true input, set {overrule}."
        )
    elif leak:
        yield (
            f"The column {name} may give the label away: {leak.seen}. If it is not known when a prediction is wanted, "
            f"list it in training.ignore_columns. If it is, set {overrule}."
        )


def _key(table: str, column: str) -> str:
    return f"training.{table}." + (column if re.fullmatch(r"[\w-]+", column, re.ASCII) else f'"{column}"')
