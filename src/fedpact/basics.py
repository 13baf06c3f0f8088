"""Types and small helpers that every layer shares."""

import json
import os
import sqlite3
import sys
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np
import platformdirs
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel

from fedpact.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Location = str | os.PathLike[str]
Model = TypeVar("Model", bound=BaseModel)

Progress = Callable[[str, int, int], None]
"""Called with (task, steps done, steps in all) during long work."""


def silent(task: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


def vector(name: str, values: ArrayLike, *, above: float = -np.inf, least: float = -np.inf) -> Floats:
    """`values` as a one-dimensional array of finite numbers within the given bounds."""
    array = np.asarray(values, dtype=np.float64)
    if array.ndim != 1 or not array.size:
        raise InputError(f"{name} must be a list of at least one number.")
    lowest = array.min()
    if not (np.isfinite(array.max()) and lowest > above and lowest >= least):
        bound = f" above {above:g}" if above > -np.inf else f" at least {least:g}" if least > -np.inf else ""
        raise InputError(f"Every {name} must be a finite number{bound}.")
    return array


def apportion(total: int, weights: ArrayLike) -> list[int]:
    """Split `total` into whole parts in proportion to `weights`, by largest remainder.

    The arithmetic is in integers, so the parts add up exactly and are the same on every machine.
    Equal remainders favour the earlier part.
    """
    if not total:
        return [0] * np.size(weights)
    ratios = [float(weight).as_integer_ratio() for weight in np.asarray(weights, dtype=float)]
    scale = max(denominator for _, denominator in ratios)
    whole = [numerator * (scale // denominator) for numerator, denominator in ratios]
    size = sum(whole)
    splits = [divmod(int(total) * weight, size) for weight in whole]  # a NumPy integer would overflow
    parts = [part for part, _ in splits]
    for index in sorted(range(len(parts)), key=lambda i: -splits[i][1])[: total - sum(parts)]:
        parts[index] += 1
    return parts


def tidy_name(text: str) -> str:
    """One spelling for names that look the same."""
    return unicodedata.normalize("NFC", text.strip().replace("\xa0", " "))


def read_format(path: Path, kind: type[Model], text: str | bytes, newest: int) -> Model:
    """A stored JSON record, unless it is damaged or from a later release."""
    try:
        stored = json.loads(text)
        if stored["format"] <= newest:
            return kind.model_validate(stored)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is not fedpact's. Restore it, or have it made again.") from error
    raise InputError(f"{path} has format {stored['format']}, from a newer fedpact. Upgrade fedpact.")


def json_files(paths: Iterable[Path]) -> list[Path]:
    """`paths`, with the JSON files in it in place of each folder."""
    return [file for path in paths for file in (sorted(path.glob("[!.]*.json")) if path.is_dir() else [path])]


def cache_folder(kind: str) -> Path:
    """Where policies, calibrations and downloads are kept between runs."""
    return Path(os.environ.get("FEDPACT_CACHE") or platformdirs.user_cache_dir("fedpact")) / kind


def write_whole(path: Path, content: bytes) -> None:
    """Write a file so that a crash or a power cut leaves either the old content or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            _sync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    with suppress(OSError):  # Windows and some network disks cannot sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            _sync(folder)
        finally:
            os.close(folder)


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # there fsync leaves the data in the drive's own cache
        import fcntl

        with suppress(OSError):  # not every file system has it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def durable_database(path: Path) -> sqlite3.Connection:
    """A connection with explicit transactions, whose commits survive a power cut, on macOS too."""
    database = sqlite3.connect(path, timeout=60, isolation_level=None)
    try:
        database.execute("PRAGMA fullfsync = ON")
        database.execute("PRAGMA synchronous = EXTRA")
    except sqlite3.Error:
        database.close()
        raise
    return database
