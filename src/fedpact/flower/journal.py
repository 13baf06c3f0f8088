"""The attempts of the round in progress. They are on the disk before they leave, so a crash forgets none."""

from collections.abc import Iterable
from pathlib import Path

from fedpact.files import write_whole
from fedpact.formats.reading import read_format
from fedpact.ledger.records import Attempt
from fedpact.records import Record

FORMAT = 1
FILE = "attempts.json"


class Journal(Record):
    """What was asked in round `number`. A finished round's attempts are in the ledger."""

    format: int = FORMAT
    number: int
    attempts: tuple[Attempt, ...] = ()


def attempts_in(folder: Path, number: int) -> list[Attempt]:
    """Those that the run's `folder` has for round `number`."""
    path = folder / FILE
    if not path.exists():
        return []
    journal = read_format(path, Journal, path.read_bytes(), FORMAT)
    return list(journal.attempts) if journal.number == number else []


def note_attempts(folder: Path, number: int, first: int, attempts: Iterable[Attempt]) -> None:
    """Write the round's `attempts` from the place `first` on."""
    journal = Journal(number=number, attempts=[*attempts_in(folder, number)[:first], *attempts])
    write_whole(folder / FILE, journal.model_dump_json().encode())
