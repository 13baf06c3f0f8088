"""Hold an owner's file against the data dictionary. It all stays on the owner's machine."""

import difflib
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from fedpact.arrays import Floats
from fedpact.data.columns import category_places
from fedpact.data.dictionary import Dictionary, DictionaryEntry
from fedpact.data.private import OwnerRows, read_owner_file
from fedpact.errors import InputError
from fedpact.owner.files import OwnerFile
from fedpact.records import Record, Tabular
from fedpact.tables import FileKeys, Table, column_key, read_rows_apart

_OTHER_UNIT = 8  # times as large or as small
_FAR_BELOW_A_RANGE = 50
_ENOUGH_ROWS = 0.9  # of those declared
_MOST_NAMED = 5

Severity = Literal["error", "doubt", "note"]


class FileFinding(Record):
    """An "error" must be mended. A "doubt" stops `bid` and `join` unless it is overruled, and a "note" never."""

    severity: Severity
    kind: Literal["file", "missing-column", "unknown-categories", "units", "empty", "bad-rows", "few-rows", "account"]
    column: str | None = None
    message: str


class FileCheck(Tabular):
    """What `check` found. It is true if nothing would stop a bid."""

    format: int = 1
    ok: bool
    rows: int
    """Those that can be used."""
    findings: tuple[FileFinding, ...]
    tiers: dict[str, float]
    """The ε of each tier on offer that the privacy account has room for."""

    def __bool__(self) -> bool:
        return self.ok

    def _rows(self) -> Sequence[Record]:
        return self.findings

    def refuse_unless_fit(self, *, anyway: bool) -> None:
        """Raise for any error, and for any doubt unless the owner goes on `anyway`."""
        stops = [f for f in self.findings if f.severity == "error" or (f.severity == "doubt" and not anyway)]
        if stops:
            overrule = "\nIf the file is right as it is, add --anyway." * all(f.severity == "doubt" for f in stops)
            raise InputError("\n".join(["Nothing was sent.", *(f.message for f in stops)]) + overrule)


def check_file(
    path: Path, dictionary: Dictionary, declared: int | None, own: OwnerFile | None
) -> tuple[OwnerRows | None, list[FileFinding]]:
    """The file's usable rows, if it can be read, and what is wrong with it. `declared` is its public size.

    Once the owner has its `own` settings, the file is read by them, as training will read it.
    """
    findings: list[FileFinding] = []
    keys = own.file_keys if own else FileKeys()
    if own:
        dictionary = dictionary.model_copy(update={"label_column": own.label_column, "decimal": own.decimal})
    try:
        if dictionary.encoder.columns and path.suffix.lower() != ".npz" and not path.is_dir():
            findings += _table_findings(read_rows_apart(path, dictionary.label_column, [], keys), dictionary)
        if any(finding.severity == "error" for finding in findings):
            return None, findings
        rows = read_owner_file(path, dictionary.label_column, dictionary.encoder, dictionary.decimal, keys)
    except InputError as error:
        return None, [*findings, FileFinding(severity="error", kind="file", message=str(error))]
    if not (dictionary.encoder.columns or dictionary.encoder.extractor):
        arrays = rows.examples.features[:200].ravel(), rows.examples.labels
        findings += [found for pair in zip(dictionary.entries, arrays, strict=False) for found in _unit_findings(*pair)]
    return rows, [*findings, *_row_findings(path, rows, declared)]


def _table_findings(table: Table, dictionary: Dictionary) -> Iterator[FileFinding]:
    apart = replace(table, decimal=dictionary.decimal, cells_apart=True, by_custom=True)
    yield from (FileFinding(severity="note", kind="file", message=note) for note in table.notes)
    spare = sorted(set(table.keys) - {column_key(entry.name) for entry in dictionary.entries})
    for entry in dictionary.entries:
        if column_key(entry.name) not in table.keys:
            close = difflib.get_close_matches(column_key(entry.name), spare, 1)
            mend = f"Rename {close[0]!r} if it is that one, or add it." if close else "Add it."
            words = f"{table.path} has no column {entry.name!r}. {mend}"
            yield FileFinding(severity="error", kind="missing-column", column=entry.name, message=words)
        elif entry.categories is not None:
            yield from _category_findings(entry, table.texts(entry.name))
        elif entry.kind == "number":
            numbers = apart.column_numbers(entry.name, (), unit_fault=lambda _: None, faults={})
            yield from _unit_findings(entry, numbers)
            yield from _mark_findings(table, dictionary, entry.name, numbers)


def _mark_findings(table: Table, dictionary: Dictionary, name: str, read: Floats) -> Iterator[FileFinding]:
    """Training reads each cell by itself. Here the whole file may be looked at, to see whether that is right."""
    if dictionary.decimal:
        return
    numeric = [entry.name for entry in dictionary.entries if entry.usual and table.has(entry.name)]
    unsettled: dict[int, str] = {}
    whole = table.column_numbers(name, numeric, unit_fault=lambda _: None, faults=unsettled)
    if rows := sorted(
        {*np.flatnonzero(np.abs(whole - read) > 0).tolist(), *(row for row in unsettled if np.isfinite(read[row]))}
    ):
        words = (
            f"{table.where(rows[0], name)} could mean two numbers, and would be read as {read[rows[0]]:g}. "
            "Write numbers without thousands separators, and with other than three decimals."
        )
        yield FileFinding(severity="doubt", kind="units", column=name, message=words)


def _category_findings(entry: DictionaryEntry, texts: list[str]) -> Iterator[FileFinding]:
    known = {category.casefold(): category for category in entry.categories or ()}
    places = category_places(texts, entry.categories or ())
    unknown = Counter(text for text, place in zip(texts, places, strict=True) if place < 0)
    if not unknown:
        return
    share, named = unknown.total() / len(texts), []
    for text, _ in unknown.most_common(_MOST_NAMED):
        close = difflib.get_close_matches(text.casefold(), known, 1, 0.7)
        named.append(repr(text[:40]) + (f" (write {known[close[0]]!r})" if close else ""))
    words = (
        f"{entry.name}: {unknown.total():,} of {len(texts):,} rows have a category that the model does not know, "
        f"such as {', '.join(named)}. It learns nothing from those. Use: "
        f"{', '.join(map(repr, list(known.values())[:12]))}."
    )
    severity: Severity = "doubt" if share > entry.others + 0.3 else "note"
    yield FileFinding(severity=severity, kind="unknown-categories", column=entry.name, message=words)


def _unit_findings(entry: DictionaryEntry, values: Floats) -> Iterator[FileFinding]:
    known = values[np.isfinite(values)].astype(float)
    if len(values) and 1 - len(known) / len(values) > entry.missing + 0.5:
        words = f"{entry.name}: only {len(known):,} of {len(values):,} rows have a number. Fill it with plain numbers."
        yield FileFinding(severity="doubt", kind="empty", column=entry.name, message=words)
    if entry.usual is None or not len(known):
        return
    low, high = entry.usual
    outside = float(((known < low) | (known > high)).mean())
    size = float(np.median(np.abs(known[known != 0]))) if known.any() else 0.0
    ratio = size / (entry.size or max(-low, high) / 2 or 1.0)
    limit = _FAR_BELOW_A_RANGE if entry.size is None and ratio < 1 else _OTHER_UNIT
    seen = (
        f"{entry.name}: your numbers are around {size:,.6g}, and the publisher's lie from {low:,.10g} to {high:,.10g}."
    )
    if ratio and not 1 / limit < ratio < limit:
        factor = 10 ** abs(round(math.log10(ratio)))
        words = f"{seen} If the unit differs, {'divide' if ratio > 1 else 'multiply'} yours by {factor:,}."
        yield FileFinding(severity="doubt", kind="units", column=entry.name, message=words)
    elif outside > 0.3:
        words = f"{seen} {outside:.0%} of yours are outside that. Check the unit."
        yield FileFinding(severity="doubt" if outside > 0.8 else "note", kind="units", column=entry.name, message=words)


def _row_findings(path: Path, rows: OwnerRows, declared: int | None) -> Iterator[FileFinding]:
    usable = len(rows.examples)
    if rows.faults:
        words = "\n  ".join(
            [f"{len(rows.faults):,} rows cannot be used, and are left out:", *rows.faults[:_MOST_NAMED]]
        )
        yield FileFinding(
            severity="doubt" if len(rows.faults) > max(1, usable / 10) else "note", kind="bad-rows", message=words
        )
    if declared and usable != declared:
        words = (
            f"{path} has {usable:,} usable rows, and is declared to have {declared:,}. "
            f"{'Add rows, or bid' if usable < declared else 'Bid'} with --rows and the number that you make public."
        )
        yield FileFinding(
            severity="doubt" if usable < _ENOUGH_ROWS * declared else "note", kind="few-rows", message=words
        )
