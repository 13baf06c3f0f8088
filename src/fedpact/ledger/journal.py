"""The round in progress. Its attempts are on the disk before they leave, so a crash forgets none."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from fedpact.files import write_whole
from fedpact.formats.reading import read_format
from fedpact.ledger.records import Attempt, Round
from fedpact.records import Record, omitted_if

FORMAT = 1
FILE = "attempts.json"


class Journal(Record):
    """What was asked in round `number`. A finished round's attempts are in the ledger."""

    format: int = FORMAT
    number: int
    attempts: tuple[Attempt, ...] = ()
    absent: dict[int, str] = omitted_if({})
    """Those for want of whom it had no quorum, with the reason."""


def _journal(folder: Path, number: int) -> Journal:
    path = folder / FILE
    found = read_format(path, Journal, path.read_bytes(), FORMAT) if path.exists() else None
    return found if found and found.number == number else Journal(number=number)


def attempts_in(folder: Path, number: int) -> list[Attempt]:
    """Those that the run's `folder` has for round `number`."""
    return list(_journal(folder, number).attempts)


def note_attempts(folder: Path, number: int, first: int, attempts: Iterable[Attempt]) -> None:
    """Write the round's `attempts` from the place `first` on."""
    journal = Journal(number=number, attempts=[*attempts_in(folder, number)[:first], *attempts])
    write_whole(folder / FILE, journal.model_dump_json().encode())


def note_absences(folder: Path, number: int, absent: Mapping[int, str]) -> None:
    """Write who left the round without a quorum."""
    journal = _journal(folder, number).model_copy(update={"absent": dict(absent)})
    write_whole(folder / FILE, journal.model_dump_json().encode())


def unfinished_round(folder: Path, number: int) -> Round:
    """Round `number` as far as it got, for a run that is closed in it."""
    journal = _journal(folder, number)
    asked = sorted({owner for attempt in journal.attempts for owner in attempt.cohort} | set(journal.absent))
    return Round(number=number, asked=asked, dropped=journal.absent, attempts=journal.attempts)
