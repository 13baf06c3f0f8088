"""Hold an owner's file against the data dictionary. It all stays on the owner's machine."""

import difflib
import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from fedpact.arrays import Floats
from fedpact.data.dictionary import Dictionary, DictionaryEntry
from fedpact.data.owner_file import OwnerRows, OwnerSource
from fedpact.data.persons import NOBODY, Persons, is_roughly, rough
from fedpact.data.repeated_ids import repeated_ids
from fedpact.data.schema import Schema
from fedpact.errors import InputError
from fedpact.owner.encoding_check import encoding_advice
from fedpact.records import Record, Tabular
from fedpact.tables import Faults, FileKeys, Table, category_places, column_key
from fedpact.tables.text import UNDECODED

_OTHER_UNIT = 8  # times as large or as small
_FAR_BELOW_A_RANGE = 50
_MOST_NAMED = 5
_FEWEST_TO_JUDGE = 3  # numbers, so that no single one is their median
_YOURS_TO_DECIDE = (
    "\nThis is yours to decide, and the publisher is not told of it. If the file is right as it is, give `anyway=True`."
)
_NEVER_EXACT = "That number is public, and an exact one would tell whether one person is in the file."

Severity = Literal["error", "doubt", "note"]


class FileFinding(Record):
    """An "error" must be mended. A "doubt" stops `bid` and `join` unless it is overruled, and a "note" never."""

    severity: Severity
    kind: Literal[
        "file",
        "missing-column",
        "unknown-categories",
        "units",
        "empty",
        "bad-rows",
        "few-rows",
        "persons",
        "account",
        "terms",
    ]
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
            overrule = _YOURS_TO_DECIDE * all(f.severity == "doubt" for f in stops)
            raise InputError("\n".join(["Nothing was sent.", *(f.message for f in stops)]) + overrule)


def check_file(
    path: Path,
    dictionary: Dictionary,
    declared: int | None,
    keys: FileKeys | None = None,
    *,
    private: bool,
    person_column: str | None = None,
    ignore_columns: Sequence[str] = (),
    rows_per_person: float | None = None,
) -> tuple[OwnerRows | None, list[FileFinding]]:
    """The file's usable rows, if it can be read, and what is wrong with it. It is read as training will read it.

    Args:
        path: The owner's file.
        dictionary: What the publisher's data looks like.
        declared: The file's public size, if it has one.
        keys: What the owner states about the file. By default, the publisher's decimal mark.
        private: Whether the owner adds noise. Without it a bad row is an error, since training would refuse it.
        person_column: The column that tells whose row each is, by the contract or by the owner's own choice.
        ignore_columns: Those of which the owner says that they are no person's ID.
        rows_per_person: How many rows a person counts as, if the contract is for persons.
    """
    keys = keys or FileKeys(decimal=dictionary.decimal)
    findings: list[FileFinding] = []
    try:
        source = OwnerSource.open(path, dictionary.label_column, keys, private=private, person_column=person_column)
        if isinstance(table := source.rows.body, Table) and dictionary.encoder.columns:
            findings += _encoding_findings(table, dictionary, source.rows.persons)
            findings += _table_findings(table, dictionary)
        if any(finding.severity == "error" for finding in findings):
            return None, findings
        rows = source.read(dictionary.encoder, faults := Faults(refuses=False))
    except InputError as error:
        return None, [*findings, FileFinding(severity="error", kind="file", message=str(error))]
    for column, words in (faults.guesses | faults.misreads).items():
        severity: Severity = "note" if column in faults.lone else "doubt"
        findings.append(FileFinding(severity=severity, kind="units", column=column, message=words))
    if not (dictionary.encoder.columns or dictionary.encoder.extractor):
        arrays = rows.examples.features[:200].ravel(), rows.examples.labels
        findings += [found for pair in zip(dictionary.entries, arrays, strict=False) for found in _unit_findings(*pair)]
    if private and person_column is None:
        findings += _id_findings(source, ignore_columns)
    affected = len(source.faults) + _persons_in(faults.by_row, source.rows.persons)
    findings += _bad_row_findings(rows, affected, private=private)
    if private and person_column:
        findings += _person_count_findings(path, rows.examples.person_count, declared, rows_per_person)
    elif declared:
        findings += _row_count_findings(path, len(rows.examples), declared, private=private)
    return rows, findings


def _id_findings(source: OwnerSource, explained: Sequence[str]) -> Iterator[FileFinding]:
    for repeated in repeated_ids([source.rows], [source.label_column, *explained]):
        words = (
            f"{repeated} If it tells whose row each is, give `person_column=` {repeated.column} for an ε by person. "
            f"If it does not, give `ignore_columns=` {repeated.column}."
        )
        yield FileFinding(severity="doubt", kind="persons", column=repeated.column, message=words)


def _persons_in(rows: Collection[int], persons: Persons | None) -> int:
    """How many persons these rows are of. A row that names none counts for itself."""
    if persons is None:
        return len(rows)
    theirs = persons[list(rows)]
    return len(set(theirs[theirs != NOBODY])) + int((theirs == NOBODY).sum())


def _encoding_findings(table: Table, dictionary: Dictionary, persons: Persons | None) -> Iterator[FileFinding]:
    """A doubt if it reaches more than one person in the columns that are read, and else a note."""
    categories = (name for entry in dictionary.entries for name in entry.categories or ())
    if advice := encoding_advice(table, {*categories, *dictionary.encoder.target.names}):
        columns = {dictionary.label_column, *(entry.name for entry in dictionary.entries if table.has(entry.name))}
        reached = {row for column in columns for row, text in enumerate(table.texts(column)) if not text.isascii()}
        if table.encoding and table.encoding.lower().startswith("utf"):  # what could be decoded is right
            reached = {row for row, _ in table.undecoded(columns)}
        effect = f"That spoils {len(reached):,} of {len(table):,} rows." if reached else "No column in use is affected."
        severity: Severity = "doubt" if _persons_in(reached, persons) > 1 else "note"
        yield FileFinding(severity=severity, kind="file", message=f"{advice} {effect}")


def _table_findings(table: Table, dictionary: Dictionary) -> Iterator[FileFinding]:
    table = Schema.of(dictionary.encoder).applied_to(table)
    yield from (FileFinding(severity="note", kind="file", message=note) for note in table.notes)
    spare = sorted(set(table.keys) - {column_key(entry.name) for entry in dictionary.entries})
    numeric = [entry.name for entry in dictionary.entries if entry.usual and table.has(entry.name)]
    for entry in dictionary.entries:
        if not table.has(entry.name):
            close = difflib.get_close_matches(column_key(entry.name), spare, 1)
            mend = f"Rename {close[0]!r} if it is that one, or add it." if close else "Add it."
            mend = "Its header is in another encoding." if close and UNDECODED in close[0] else mend
            words = f"{table.path} has no column {entry.name!r}. {mend}"
            yield FileFinding(severity="error", kind="missing-column", column=entry.name, message=words)
        elif entry.categories is not None:
            yield from _category_findings(entry, [text for text in table.texts(entry.name) if UNDECODED not in text])
        elif entry.kind == "number":
            numbers = table.column_numbers(entry.name, numeric, unit_fault=lambda _: None, faults=Faults(refuses=False))
            yield from _unit_findings(entry, numbers)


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
    if entry.usual is None or len(known) < _FEWEST_TO_JUDGE:
        return
    low, high = entry.usual
    outside = float(((known < low) | (known > high)).mean())
    sizes = np.sort(np.abs(known[known != 0]))
    size = float(sizes[len(sizes) // 2]) if len(sizes) >= _FEWEST_TO_JUDGE else 0.0
    ratio = min(abs(size / (entry.size or max(-low, high) / 2 or 1.0)), 1e300)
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


def _bad_row_findings(rows: OwnerRows, affected: int, *, private: bool) -> Iterator[FileFinding]:
    """`affected` counts the persons who have a bad row, so that no single one makes a doubt."""
    if rows.faults:
        fate = "are left out" if private else "with no noise that is refused. Mend them"
        words = "\n  ".join([f"{len(rows.faults):,} rows cannot be used, and {fate}:", *rows.faults[:_MOST_NAMED]])
        severity: Severity = "doubt" if affected > max(1, rows.examples.person_count / 10) else "note"
        yield FileFinding(severity=severity if private else "error", kind="bad-rows", message=words)


def _row_count_findings(path: Path, usable: int, declared: int, *, private: bool) -> Iterator[FileFinding]:
    """Without noise, all rows that are promised must be there, and no ε is about their number."""
    seen = f"{path} has {usable:,} usable rows, and is declared to have {declared:,}."
    if not is_roughly(usable, declared) or (usable < declared and not private):
        number = f"{rough(usable)}, or another round number. {_NEVER_EXACT}" if private else f"{usable} at most."
        words = f"{seen} {'Add rows, or bid' if usable < declared else 'Bid'} with `rows=` {number}"
        yield FileFinding(severity="doubt" if usable < declared else "note", kind="few-rows", message=words)
    elif private and usable == declared and int(float(f"{declared:.2g}")) != declared:
        words = f"{seen} {_NEVER_EXACT} If it is not public yet, bid with `rows=` {rough(usable)}."
        yield FileFinding(severity="note", kind="few-rows", message=words)


def _person_count_findings(
    path: Path, persons: int, declared: int | None, rows_per_person: float | None
) -> Iterator[FileFinding]:
    """An update is as long as the persons make it. Audits allow for a short one only if the contract is for persons."""
    worth = persons * (rows_per_person or 1)
    if is_roughly(worth, declared) if declared else rows_per_person:
        return
    each = "one row" if (rows_per_person or 1) == 1 else f"{rows_per_person:g} rows"
    against = f", and is declared to have {declared:,} rows" if declared else ""
    words = (
        f"{path} has {persons:,} persons{against}. Under this offer a person counts as {each}, however many it has. "
        f"Bid with `rows=` {rough(worth)}, or another round number. {_NEVER_EXACT}"
    )
    is_doubt = rows_per_person is None and worth < (declared or 0)
    yield FileFinding(severity="doubt" if is_doubt else "note", kind="few-rows", message=words)
