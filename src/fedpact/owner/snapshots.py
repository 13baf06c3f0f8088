"""A data set's rows as they are now. A job bids and trains on these, whatever becomes of the data set."""

import os
import shutil
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from fedpact.data.sources import image_files
from fedpact.errors import InputError
from fedpact.files import write_whole, writing_whole
from fedpact.owner.data_sets import DataSet
from fedpact.owner.queries import query_table
from fedpact.tables.layouts import SNAPSHOT
from fedpact.tables.snapshot_file import write_snapshot

_WHOLE, _PARTIAL = "rows", ".partial"
_PLACES = "exports.txt"


def snapshot(data_set: DataSet, folder: Path, label: str | None = None) -> Path:
    """Take one in `folder`, which only this user can then open, or give the one that is there.

    It is whole or not there. A `label` tells the header of an export from a title.
    """
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    whole, partial = folder / _WHOLE, folder / _PARTIAL
    with FileLock(folder / ".lock"):
        if not whole.exists():
            shutil.rmtree(partial, ignore_errors=True)  # a kill may have left it
            try:
                _take(data_set, partial, label)
                partial.rename(whole)
            except OSError as error:
                raise InputError(
                    f"No snapshot of {data_set.name} was taken: {error.strerror} ({error.filename or folder}). Check "
                    "that it can be read, and that the disk has room."
                ) from error
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return next(whole.iterdir())


def _take(data_set: DataSet, folder: Path, label: str | None) -> None:
    kind, path = data_set.kind, data_set.path or Path()
    if kind == "images":
        for image in image_files(path):
            _copy(image, folder / data_set.name / image.relative_to(path))
    elif kind in ("table", "arrays"):
        _copy(path, folder / path.name)
    else:
        table, faults, places = (
            (query_table(data_set.sql, data_set.name), [], []) if data_set.sql else data_set.joined(label)
        )
        with writing_whole(folder / f"{data_set.name}{SNAPSHOT}") as file:
            write_snapshot(file, table, faults)
        if places:
            write_whole(folder.with_name(_PLACES), "".join(f"{line}\n" for line in places).encode(errors="replace"))


def _copy(source: Path, copy: Path) -> None:
    with source.open("rb") as original, writing_whole(copy) as file:
        before = _stamp(original)
        shutil.copyfileobj(original, file)
        if _stamp(original) != before:
            raise InputError(f"{source} was being written while it was read. Try again once it is whole.")


def _stamp(file: BinaryIO) -> tuple[int, int]:
    found = os.fstat(file.fileno())
    return found.st_size, found.st_mtime_ns
