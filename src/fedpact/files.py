"""Where files are kept, and how they are written so that a crash loses nothing."""

import os
import secrets
import sqlite3
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs

Location = str | os.PathLike[str]


def json_files(paths: Iterable[Path]) -> list[Path]:
    """`paths`, with the JSON files in it in place of each folder."""
    return [file for path in paths for file in (sorted(path.glob("[!.]*.json")) if path.is_dir() else [path])]


def cache_folder(kind: str) -> Path:
    """Where policies, calibrations and downloads are kept between runs."""
    return Path(os.environ.get("FEDPACT_CACHE") or platformdirs.user_cache_dir("fedpact")) / kind


def write_whole(path: Path, content: bytes) -> None:
    """Write a file so that a crash or a power cut leaves either the old content or the new."""
    with writing_whole(path) as file:
        file.write(content)


@contextmanager
def writing_whole(path: Path) -> Iterator[BinaryIO]:
    """`write_whole` for content that comes bit by bit. If the block raises, `path` stays as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Nobody can guess the name, so a link that came with a received folder cannot lead the writing elsewhere.
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        with partial.open("xb") as file:
            yield file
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
