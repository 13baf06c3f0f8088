"""Checks of the files and folders that public functions are asked to write."""

from pathlib import Path

from fedpact.errors import InputError
from fedpact.files import Location
from fedpact.ledger.database import Ledger
from fedpact.publisher.run_folder import REPORT, make_folder
from fedpact.tables import read_bytes


def check_report(path: Location | None) -> None:
    """Refuse, before any work, a `path` at which a report would replace anything but a page."""
    if path is not None:
        file = Path(path)
        if file.is_dir() or (file.exists() and not read_bytes(file).startswith(b"<!doctype html>")):
            raise InputError(f"{file} exists, and is not a report. Name another file, such as report.html.")
        make_folder(file.parent)


def experiment_folder(path: Location) -> Path:
    """`path`, if the tables and the report of many plans can go there without harm to a run."""
    folder = Path(path)
    if Ledger(folder).path.exists():
        raise InputError(f"{folder} holds a run. Choose another folder.")
    check_report(folder / REPORT)
    return folder
