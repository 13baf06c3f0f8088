"""Hold an owner's file against the data dictionary. It all stays on the owner's machine."""

import difflib
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from fedpact.arrays import Floats
from fedpact.data.comparison import Difference, differences, number_differences
from fedpact.data.dataset import Examples
from fedpact.data.dictionary import Dictionary, array_sample
from fedpact.data.label_trends import Trend
from fedpact.data.owner_file import OwnerRows, OwnerSource
from fedpact.data.persons import Persons, is_roughly, rough
from fedpact.data.repeated_ids import repeated_ids
from fedpact.data.study_values import unplaced_values
from fedpact.errors import InputError
from fedpact.owner.findings import FileFinding, Severity, doubt_if_several, persons_in
from fedpact.owner.label_check import label_findings
from fedpact.owner.proposals import proposals, with_proposed
from fedpact.tables import Faults, FileKeys, Table, column_key
from fedpact.tables.stray_rows import stray_rows
from fedpact.tables.text import UNDECODED

_MOST_NAMED = 5
_NEVER_EXACT = "That number is public, and an exact one would tell whether one person is in the file."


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
    trends: Sequence[Trend] = (),
    as_proposed: bool = False,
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
        trends: How the publisher's labels go with its inputs.
        as_proposed: Whether to read it as if all that is proposed were confirmed. Such rows must not be used.
    """
    keys = keys or FileKeys(decimal=dictionary.decimal)
    findings: list[FileFinding] = []
    opened = cache(
        partial(OwnerSource.open, path, dictionary.label_column, private=private, person_column=person_column)
    )
    try:
        for found in proposals(path, dictionary, keys, opened):  # one by one, as a later one may raise
            findings.append(found)
        source = opened(with_proposed(keys, findings) if as_proposed else keys)
        if isinstance(table := source.rows.body, Table) and dictionary.encoder.columns:
            findings += _header_findings(table, dictionary)
            if any(finding.severity == "error" for finding in findings):
                unlike = differences(table, dictionary.encoder, dictionary.entries)
                return None, [*findings, *(_of_difference(each, source.rows.persons) for each in unlike)]
        rows = source.read(dictionary.encoder, faults := Faults(refuses=False))
    except InputError as error:
        return None, [*findings, FileFinding(severity="error", kind="file", message=str(error))]
    findings += _reading_findings(faults, dictionary)
    if isinstance(table, Table):
        features = None if faults.by_row else rows.examples.features
        for each in _differences(table, dictionary, features):
            if not faults.by_row.keys() >= set(each.rows.tolist()):  # or they are named as bad rows
                findings.append(_of_difference(each, source.rows.persons))
        findings += _total_findings(table, faults)
    elif not dictionary.encoder.extractor:
        findings += _array_findings(rows.examples, dictionary)
    if private and person_column is None:
        findings += _id_findings(source, [*ignore_columns, dictionary.encoder.target.time_column or ""])
    affected = len(source.faults) + persons_in(faults.by_row, source.rows.persons)
    findings += (bad := list(_bad_row_findings(rows, affected, private=private)))
    if any(finding.severity != "note" for finding in bad):  # to judge the rest would lead away from the mend
        return rows, findings
    findings += label_findings(rows.examples, dictionary, trends)
    if private and person_column:
        findings += _person_count_findings(path, rows.examples.person_count, declared, rows_per_person)
    elif declared:
        findings += _row_count_findings(path, len(rows.examples), declared, private=private)
    return rows, findings


def _differences(table: Table, dictionary: Dictionary, features: Floats | None) -> list[Difference]:
    found = differences(table, dictionary.encoder, dictionary.entries, features=features)
    if dictionary.encoder.has_label:
        return found
    found = [each for each in found if each.kind != "unknown-categories"]
    told = {(each.column, each.kind) for each in found}
    return found + [each for each in unplaced_values(table, dictionary.encoder) if (each.column, each.kind) not in told]


def _id_findings(source: OwnerSource, explained: Sequence[str]) -> Iterator[FileFinding]:
    for repeated in repeated_ids([source.rows], [source.label_column, *explained]):
        words = (
            f"{repeated} If it tells whose row each is, give `person_column=` {repeated.column} for an ε by person. "
            f"If it does not, give `ignore_columns=` {repeated.column}."
        )
        yield FileFinding(severity="doubt", kind="persons", column=repeated.column, message=words)


def _header_findings(table: Table, dictionary: Dictionary) -> Iterator[FileFinding]:
    yield from (FileFinding(severity="note", kind="file", message=note) for note in table.notes)
    spare = sorted(set(table.keys) - {column_key(entry.name) for entry in dictionary.entries})
    for entry in dictionary.entries:
        if not table.has(entry.name):
            close = difflib.get_close_matches(column_key(entry.name), spare, 1)
            mend = f"Rename {close[0]!r} if it is that one, or add it." if close else "Add it."
            mend = "Its header is in another encoding." if close and UNDECODED in close[0] else mend
            words = f"{table.path} has no column {entry.name!r}. {mend}"
            yield FileFinding(severity="error", kind="missing-column", column=entry.name, message=words)


def _of_difference(found: Difference, persons: Persons | None) -> FileFinding:
    severity = "note" if found.weight == "note" else doubt_if_several(found.rows.tolist(), persons)
    return FileFinding(severity=severity, kind=found.kind, column=found.column, message=found.message)


def _array_findings(examples: Examples, dictionary: Dictionary) -> Iterator[FileFinding]:
    for entry, values in zip(dictionary.entries, (array_sample(examples.features), examples.labels), strict=False):
        yield from (_of_difference(found, None) for found in number_differences(entry, values))


def _reading_findings(faults: Faults, dictionary: Dictionary) -> Iterator[FileFinding]:
    """What was assumed as it was read. `proposals` has told of a table's numbers and dates that could be two."""
    columns = dictionary.encoder.columns
    dates = {column.name for column in columns or () if column.date}
    for name, words in (faults.guesses | faults.misreads).items():
        if not (columns and (name in dates or "could mean two numbers" in words)):
            severity: Severity = "note" if name in faults.lone else "doubt"
            yield FileFinding(severity=severity, kind="units", column=name, message=words)
    for name, words in faults.codes.items():
        yield FileFinding(severity="note", kind="gap-code", column=name, message=words)


def _total_findings(table: Table, faults: Faults) -> Iterator[FileFinding]:
    """A total that its own cells do not betray is not left out, since other rows would decide that."""
    for stray in stray_rows(table):
        if stray.adds_up and stray.row not in faults.by_row:
            yield FileFinding(severity="doubt", kind="bad-rows", message=stray.message)


def _bad_row_findings(rows: OwnerRows, affected: int, *, private: bool) -> Iterator[FileFinding]:
    """`affected` counts the persons who have a bad row, so that no single one makes a doubt."""
    if rows.faults:
        fate = "will be left out" if private else "with no noise that is refused. Mend this"
        count = "1 row" if len(rows.faults) == 1 else f"{len(rows.faults):,} rows"
        words = "\n  ".join([f"{count} cannot be used, and {fate}:", *rows.faults[:_MOST_NAMED]])
        severity: Severity = "doubt" if affected > max(1, rows.examples.person_count / 10) else "note"
        yield FileFinding(severity=severity if private else "error", kind="bad-rows", message=words)


def _row_count_findings(path: Path, usable: int, declared: int, *, private: bool) -> Iterator[FileFinding]:
    """Without noise, all rows that are promised must be there, and no ε is about their number."""
    seen = f"{path} has {usable:,} usable rows, and is declared to have {declared:,}."
    if not usable:
        yield FileFinding(severity="doubt", kind="few-rows", message=f"{seen} Add rows, or name another file.")
    elif not is_roughly(usable, declared) or (usable < declared and not private):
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
